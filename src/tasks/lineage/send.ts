import type { Caller } from '../../model/caller.js';
import type { Ancestor, Position, RootCaller, TaskLineage } from '../../model/lineage.js';
import { Refusal } from '../../model/refusal.js';
import { isOpen, type TaskRecord } from '../lifecycle/records.js';
import type { Links, LocalLink, Parentage } from './links.js';

const MAX_LATER_SENDS = 8;
const NO_ANCESTORS: readonly Ancestor[] = [];
const ANONYMOUS_ROOT: RootCaller = {};

export interface Delegation {
  readonly maxDepth: number;
  readonly maxCalls: number;
}

/** One send's place in a tree: the parent that it names, and the link that it offers to the agent's own calls. */
export class SendLineage {
  /** Set by the task filter: the call's task as it was stored, if it names one. */
  task: TaskRecord | undefined;
  readonly #links: Links;
  readonly #agent: string;
  readonly #caller: Caller | undefined;
  readonly #limits: Delegation;
  readonly #parentIds: readonly string[] | undefined;
  #search: Promise<readonly Ancestor[]> | undefined;
  #parentage: Parentage | undefined;
  #ancestors = NO_ANCESTORS;
  #id: string | undefined;
  #link: LocalLink | undefined;

  constructor(links: Links, agent: string, caller: Caller | undefined, limits: Delegation, parentIds?: string[]) {
    this.#links = links;
    this.#agent = agent;
    this.#caller = caller;
    this.#limits = limits;
    this.#parentIds = parentIds;
  }

  /** Who the send is charged to: the caller itself when it has no parent. Final once the call is admitted. */
  get root(): RootCaller {
    return this.#parentage?.parent.root ?? this.#inherited?.root ?? this.#caller ?? ANONYMOUS_ROOT;
  }

  /** The agent whose work made this send. */
  get parentAgent(): string | undefined {
    return this.#parentage?.parent.agent;
  }

  /** Looks for the parent, once, and never rejects. Undefined for a send with no trace context, which has none. */
  findAncestors(): Promise<readonly Ancestor[]> | undefined {
    if (!this.#parentIds) return undefined;
    this.#search ??= this.#links.join(this.#parentIds, this.#limits.maxDepth).then((found) => {
      this.#parentage = found;
      if (found) this.#ancestors = [...found.parent.ancestors, [found.parent.agent, found.parent.node]];
      return this.#ancestors;
    });
    return this.#search;
  }

  /** The limit that the send is over, once its ancestors are found. */
  get exceeded(): keyof Delegation | undefined {
    if (this.#ancestors.length > this.#limits.maxDepth) return 'maxDepth';
    return (this.#parentage?.sends ?? 0) > this.#limits.maxCalls ? 'maxCalls' : undefined;
  }

  refusal(limit: keyof Delegation): Refusal {
    const chain = [...this.#ancestors.map(([agent]) => agent), this.#agent].join(' -> ');
    const excess = limit === 'maxDepth' ? 'levels below' : 'sends under';
    const message = `More than ${this.#limits[limit]} ${excess} one request: ${chain}. End the loop, or have the operator raise delegation.${limit}`;
    return new Refusal('DELEGATION_LIMIT', message);
  }

  /** From here, a call that shows `id` is this send's child. */
  open(id: string): void {
    if (this.#link) return;
    const inherited = this.#inherited;
    this.#id = id;
    this.#link = {
      agent: this.#agent,
      node: (inherited ?? (this.#parentage && this.task?.lineage))?.node ?? id,
      ancestors: this.#parentage ? this.#ancestors : (inherited?.ancestors ?? NO_ANCESTORS),
      root: this.root,
      tree: this.#parentage?.tree ?? (inherited && this.#links.treeOfSend(inherited.node)),
      hasEnded: false,
    };
    this.#links.open(id, this.#link);
  }

  /** A copy that can be stored. Unset until the send is opened. */
  get position(): Position | undefined {
    if (!this.#link) return undefined;
    const { node, ancestors, root } = this.#link;
    return { node, ancestors, root: { id: root.id, name: root.name, team: root.team } };
  }

  isShownIn(text: string): boolean {
    return this.#id !== undefined && text.includes(this.#id);
  }

  /** The lineage of a task that the send reports. A task keeps the place where it began. */
  applyTo(old: TaskLineage | undefined, isTaskOpen: boolean): TaskLineage | undefined {
    const [id, link] = [this.#id, this.#link];
    if (!link || id === undefined) return old;
    const { node, ancestors, root } = old ?? link;
    const needsIndex = isTaskOpen || ancestors.length > 0 || link.tree !== undefined || this.#links.isShared;
    const isIndexed = old?.isIndexed || needsIndex;
    const isListed = id === node || old?.laterSends?.includes(id) || !isTaskOpen;
    if (old && isListed && isIndexed === Boolean(old.isIndexed)) return old;
    const laterSends = isListed ? old?.laterSends : [...(old?.laterSends ?? []), id].slice(-MAX_LATER_SENDS);
    return { node, ancestors, root, laterSends, isIndexed };
  }

  /** `task` is the send's task as last stored. While that is open, so is the link. */
  close(task: TaskRecord | undefined, keepMs: number): void {
    const [id, link] = [this.#id, this.#link];
    if (!link || id === undefined) return;
    const isKept = isOpen(task?.lifecycle) && (task?.lineage?.node === id || task?.lineage?.laterSends?.includes(id));
    this.#links.close(id, link, isKept ? keepMs : undefined);
  }

  /**
   * A send that continues its caller's own task stands where that task does. Anyone else's starts a tree, and so does
   * one to a child that has ended, or its owner could spend the root's budget for as long as the record is kept.
   */
  get #inherited(): TaskLineage | undefined {
    const { task } = this;
    const callerId = this.#caller?.id;
    if (!task || (task.owner || undefined) !== callerId) return undefined;
    return isOpen(task.lifecycle) || task.lineage?.root.id === callerId ? task.lineage : undefined;
  }
}
