import { type Ancestor, treeOf } from '../../model/lineage.js';
import type { TaskRecord } from '../lifecycle/records.js';
import { summarize, usageOf } from '../queries/reports.js';
import { eachAgent } from '../queries/scan.js';
import { readTask } from '../storage/format.js';
import { nameOf, TREES, treeKey } from '../storage/keys.js';
import type { TaskStore } from '../storage/store.js';
import type { TaskSummary, TaskUsage } from '../types.js';

const MAX_TASKS = 5_000;

type TreeTask = TaskSummary & { readonly usage?: TaskUsage };

export interface TreeNode {
  readonly agent: string;
  /** Unset for a send with no task to show: it was answered with a message, has only just begun, or has expired. */
  readonly task?: TreeTask;
  readonly depth: number;
  /** Its parent's place in the list. Unset for the root. */
  readonly parent?: number;
  /** It failed or was rejected, as its parent did, and nothing below it had. */
  readonly beganFailure?: true;
}

export interface TaskTree {
  /** Each node comes before its descendants, and siblings are in the order in which they began. */
  readonly nodes: readonly TreeNode[];
  /** The place of the task that was asked for. */
  readonly self: number;
  /** There were too many tasks to read them all. */
  readonly isPartial: boolean;
}

interface Branch {
  readonly agent: string;
  readonly tasks: TreeTask[];
  readonly children: Branch[];
  startedAt: number;
}

/** The whole tree that a task is in. */
export async function readTree(store: TaskStore, agents: readonly string[], agent: string, task: TaskRecord) {
  const found = [{ agent, task }];
  let isPartial = false;
  if (task.lineage?.isIndexed) {
    const tree = treeOf(task.lineage);
    const range = { from: treeKey(tree), below: `${treeKey(tree)}\x7f`, limit: MAX_TASKS };
    await eachAgent(agents, async (name) => {
      const [members = []] = await store.range(name, [TREES], range);
      const names = members.slice(0, Math.max(MAX_TASKS - found.length, 0)).map(nameOf);
      isPartial ||= names.length < members.length;
      for (const other of names.length > 0 ? (await store.read(name, names)).map(readTask) : []) {
        const isSelf = name === agent && other?.id === task.id;
        if (other?.lineage && !isSelf && treeOf(other.lineage) === tree) found.push({ agent: name, task: other });
      }
    });
  }
  const nodes = flatten(assemble(found));
  const self = nodes.findIndex((node) => node.agent === agent && node.task?.id === task.id);
  return { nodes, self, isPartial } satisfies TaskTree;
}

/** The task itself and everything below it, parents first. */
export function subtreeOf({ nodes, self }: TaskTree): TreeNode[] {
  const depth = nodes[self]?.depth ?? 0;
  const end = nodes.findIndex((node, nth) => nth > self && node.depth <= depth);
  return nodes.slice(self, end < 0 ? undefined : end);
}

/** Each record names all its ancestors, so a send that left no record still has its place. */
function assemble(found: { agent: string; task: TaskRecord }[]): Branch | undefined {
  const branches = new Map<string, Branch>();
  const depthOf = ({ task }: { task: TaskRecord }) => task.lineage?.ancestors.length ?? 0;
  for (const { agent, task } of found.sort((a, b) => depthOf(a) - depthOf(b))) {
    if (!task.lifecycle) continue;
    const summary = { ...summarize(agent, task, task.lifecycle), usage: usageOf(task) };
    const path: Ancestor[] = [...(task.lineage?.ancestors ?? []), [agent, task.lineage?.node ?? '']];
    let branch: Branch | undefined;
    for (const [name, node] of path) {
      const known = branches.get(node);
      const next: Branch = known ?? { agent: name, tasks: [], children: [], startedAt: summary.startedAt };
      if (!known) branch?.children.push(next);
      next.startedAt = Math.min(next.startedAt, summary.startedAt);
      branches.set(node, next);
      branch = next;
    }
    branch?.tasks.push(summary);
  }
  return branches.values().next().value;
}

function flatten(root: Branch | undefined): TreeNode[] {
  const nodes: TreeNode[] = [];
  /** Returns whether the branch ends in a failure. A send with no task passes on what is below it. */
  const visit = ({ agent, tasks, children }: Branch, depth: number, parent?: number, isBelowFailure = false) => {
    const [task, ...others] = tasks.sort((a, b) => Number(a.unnamed ?? false) - Number(b.unnamed ?? false));
    const hasFailed = task?.state === 'failed' || task?.state === 'rejected';
    const place = nodes.push({ agent, task, depth, parent }) - 1;
    let hasCause = false;
    for (const child of children.sort((a, b) => a.startedAt - b.startedAt)) {
      if (visit(child, depth + 1, place, task ? hasFailed : isBelowFailure)) hasCause = true;
    }
    if (hasFailed && isBelowFailure && !hasCause) nodes[place] = { agent, task, depth, parent, beganFailure: true };
    // One send can report several tasks, and for a moment both a task and the record that stood for it.
    for (const other of others) nodes.push({ agent, task: other, depth, parent });
    return task ? hasFailed : hasCause;
  };
  if (root) visit(root, 0);
  return nodes;
}
