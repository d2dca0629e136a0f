import { hash, randomUUID } from 'node:crypto';
import { keysUnder, type OrderedStore } from '../../model/ordered-store.js';
import type { Block, Drain } from '../api/schemas/action.js';

/** Of each kind. */
export const MAX_OVERRIDES = 1_000;
/** Of one canceled tree. Each gateway holds them all in memory. */
const MAX_STOPPED_SENDS = 200;
const REVISION = 'revision';

/** `callerId` is the stored id, which outlasts the renaming of an issuer. */
type StoredBlock = Block & { readonly callerId: string };

const keyOf = (kind: string, ...names: string[]) => `${kind}/${hash('sha256', JSON.stringify(names))}`;

/** Blocks, drains and stopped trees: what operators have put over the config. The store holds them, and each gateway a copy. */
export class Overrides {
  blocks: readonly StoredBlock[] = [];
  drains: readonly Drain[] = [];
  /** The nodes at the top of the latest canceled trees, and the sends that were open in each. */
  stops: readonly { readonly node: string; readonly at: number; readonly sends?: readonly string[] }[] = [];
  /** Unset until the store has been read. */
  #revision: string | undefined;
  #refreshed: Promise<unknown> = Promise.resolve();
  #next: Promise<void> | undefined;
  readonly #store: OrderedStore;
  readonly #onChange: () => void;

  constructor(store: OrderedStore, onChange: () => void) {
    this.#store = store;
    this.#onChange = onChange;
  }

  get isKnown(): boolean {
    return this.#revision !== undefined;
  }

  /** Reads take turns, so that an older one never replaces a newer. Those who ask meanwhile share the next. */
  refresh(): Promise<void> {
    this.#next ??= this.#refreshed.then(() => {
      this.#next = undefined;
      return this.#read();
    });
    this.#refreshed = this.#next.catch(() => {});
    return this.#next;
  }

  setBlock(callerId: string, block: Block | undefined): Promise<void> {
    return this.#set(keyOf('block', callerId), block && { ...block, callerId });
  }

  setDrain(agent: string, replica: string, drain: Drain | undefined): Promise<void> {
    return this.#set(keyOf('drain', agent, replica), drain);
  }

  /** The oldest stops make room, since their trees have long ended. */
  stop(node: string, added: readonly string[] = []): Promise<void> {
    const others = this.stops.filter((it) => it.node !== node);
    const oldest = others.slice(MAX_OVERRIDES - 1).map((it) => [keyOf('stop', it.node), undefined]);
    const known = this.stops.find((it) => it.node === node)?.sends ?? [];
    const sends = [...new Set([...known, ...added])].slice(-MAX_STOPPED_SENDS);
    return this.#set(keyOf('stop', node), { node, at: Date.now(), sends }, Object.fromEntries(oldest));
  }

  async #set(key: string, value: object | undefined, removals?: Record<string, undefined>): Promise<void> {
    await this.#store.write({ ...removals, [key]: value && JSON.stringify(value), [REVISION]: randomUUID() });
    await this.refresh();
  }

  async #read(): Promise<void> {
    const revision = (await this.#store.read(REVISION)) ?? '';
    if (revision === this.#revision) return;
    [this.blocks, this.drains, this.stops] = await Promise.all([
      this.#all<StoredBlock>('block'),
      this.#all<Drain>('drain'),
      this.#all<Overrides['stops'][number]>('stop'),
    ]);
    this.#revision = revision;
    this.#onChange();
  }

  async #all<Item extends { at: number }>(kind: string): Promise<Item[]> {
    // Operators who act at the same moment can pass the limit by a few.
    const entries = await this.#store.list(keysUnder(`${kind}/`), 2 * MAX_OVERRIDES);
    return entries.map(([, text]): Item => JSON.parse(text)).sort((a, b) => b.at - a.at);
  }
}
