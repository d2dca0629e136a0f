import { type TaskLineage, treeOf } from '../../model/lineage.js';
import type { MetricsSink } from '../../model/metrics-sink.js';
import { isOpen } from '../lifecycle/records.js';
import { isNewerFormat, readTask } from '../storage/format.js';
import { DUE_OPEN, nameOf } from '../storage/keys.js';
import type { TaskStore } from '../storage/store.js';
import { KeptLinks } from './kept-links.js';
import type { Joined, Link, LinkStore } from './store.js';

/** How long the link of a send in flight outlives a gateway that died. */
const LEASE_MS = 60_000;
const RESTORE_BATCH = 500;

interface Tree {
  sends: number;
}

/** A link as the gateway that made it holds it. */
export interface LocalLink extends Link {
  /** Unset until a send joins. */
  tree: Tree | undefined;
  /** Its task ended while its send was still in flight. */
  hasEnded: boolean;
}

export interface Parentage extends Joined {
  readonly tree?: Tree;
}

/**
 * The sends and tasks that may have children now. With the embedded store they are only in memory, so a send stores
 * nothing for them. With a shared store, memory serves only while that is down.
 */
export class Links {
  readonly #shared: LinkStore | undefined;
  readonly #metrics: MetricsSink;
  readonly #inFlight = new Map<string, LocalLink>();
  readonly #kept = new KeptLinks<LocalLink>();
  #restoring: Promise<void> | undefined;
  #renewAt = 0;

  constructor(shared: LinkStore | undefined, metrics: MetricsSink) {
    this.#shared = shared;
    this.#metrics = metrics;
  }

  /** Another gateway may give a link children without this one hearing of it. */
  get isShared(): boolean {
    return this.#shared !== undefined;
  }

  isLocal(id: string): boolean {
    return this.#find(id) !== undefined;
  }

  /** The count that a send which continues the task of this one shares. */
  treeOfSend(id: string): Tree | undefined {
    const link = this.#find(id);
    if (link) link.tree ??= { sends: 0 };
    return link?.tree;
  }

  /** Counts a send under the first of `ids` that is open. Never rejects. */
  async join(ids: readonly string[], maxDepth: number): Promise<Parentage | undefined> {
    if (this.#restoring) await this.#restoring;
    const joined = await this.#shared?.join(ids, maxDepth).catch(() => this.#metrics.storeError('read'));
    if (joined) return joined;
    // A store that is down or full may also have missed the link.
    const parent = ids.map((id) => (this.#shared ? this.#inFlight.get(id) : this.#find(id))).find(Boolean);
    if (!parent) return undefined;
    parent.tree ??= { sends: 0 };
    if (parent.ancestors.length < maxDepth) parent.tree.sends++;
    return { parent, sends: parent.tree.sends, tree: parent.tree };
  }

  open(id: string, link: LocalLink): void {
    this.#inFlight.set(id, link);
    this.#shared?.put(id, link, LEASE_MS);
  }

  /** The send is over. `keepMs` is given when it leaves its task open. */
  close(id: string, link: LocalLink, keepMs?: number): void {
    this.#inFlight.delete(id);
    if (keepMs === undefined || link.hasEnded) this.#shared?.remove(id);
    else if (this.#shared) this.#shared.renew(id, keepMs);
    else this.#kept.add(id, link, link.root.id ?? '', Date.now() + keepMs);
  }

  /** These sends no longer stand for an open task. */
  end(ids: readonly string[]): void {
    for (const id of ids) {
      const inFlight = this.#inFlight.get(id);
      if (inFlight) inFlight.hasEnded = true;
      else if (this.#shared) this.#shared.remove(id);
      else this.#kept.remove(id);
    }
  }

  tick(now: number): void {
    if (now < this.#renewAt) return;
    this.#renewAt = now + LEASE_MS / 3;
    this.#kept.removeExpired(now);
    if (this.#shared) for (const [id, link] of this.#inFlight) this.#shared.put(id, link, LEASE_MS);
  }

  /** After a restart, the embedded store's open tasks get their links back. */
  restore(store: TaskStore, keepMs: (agent: string) => number): Promise<void> {
    this.#restoring = this.#restore(store, keepMs)
      .catch(() => this.#metrics.storeError('read'))
      .finally(() => {
        this.#restoring = undefined;
      });
    return this.#restoring;
  }

  async #restore(store: TaskStore, keepMs: (agent: string) => number): Promise<void> {
    const trees = new Map<string, Tree>();
    for (const agent of this.#shared ? [] : store.agents()) {
      for (let from: string | undefined = ''; from !== undefined; ) {
        const [members = []]: string[][] = await store.range(agent, [DUE_OPEN], { from, limit: RESTORE_BATCH });
        for (const text of await store.read(agent, members.map(nameOf))) {
          const task = isNewerFormat(text) ? undefined : readTask(text);
          if (!task?.lineage || task.unnamed || !isOpen(task.lifecycle)) continue;
          const { node, ancestors, root } = task.lineage;
          const tree = trees.get(treeOf(task.lineage)) ?? { sends: 0 };
          trees.set(treeOf(task.lineage), tree);
          if (ancestors.length > 0) tree.sends++;
          const link = { agent, node, ancestors, root, tree, hasEnded: false };
          for (const id of sendsOf(task.lineage)) this.#kept.add(id, link, root.id ?? '', task.usedAt + keepMs(agent));
        }
        from = members.length < RESTORE_BATCH ? undefined : `${members.at(-1)} `;
      }
    }
  }

  #find(id: string): LocalLink | undefined {
    return this.#inFlight.get(id) ?? this.#kept.get(id);
  }
}

export function sendsOf({ node, laterSends = [] }: TaskLineage): string[] {
  return [node, ...laterSends];
}
