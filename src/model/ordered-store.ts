/** From `from` up to, but not including, `to`. */
export interface KeyRange {
  readonly from: string;
  readonly to: string;
}

/** Texts in the order of their ASCII keys, shared by a fleet and kept until removed. Every method rejects while the store is down. */
export interface OrderedStore {
  read(key: string): Promise<string | undefined>;
  /** The last keys first. */
  list(range: KeyRange, limit: number): Promise<[key: string, text: string][]>;
  /** All or none. `undefined` removes a key. */
  write(changes: Readonly<Record<string, string | undefined>>): Promise<void>;
  /** Adds to the number under a key in one step, and resolves to the sum. */
  add(key: string, amount: number): Promise<number>;
}

export const keysUnder = (prefix: string): KeyRange => ({ from: prefix, to: `${prefix}\x7f` });
