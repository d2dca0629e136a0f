import type { Position } from '../../model/lineage.js';

/** What lets a send become the child of another. It is kept under the span id that only the called agent was given. */
export interface Link extends Position {
  readonly agent: string;
}

export interface Joined {
  readonly parent: Link;
  /** The sends under the root, this one included. */
  readonly sends: number;
}

/** The links of every gateway that shares a store. Writes are in order, and nobody waits for them. */
export interface LinkStore {
  put(id: string, link: Link, keepMs: number): void;
  /** Does nothing once the link is removed. */
  renew(id: string, keepMs: number): void;
  remove(id: string): void;
  /** Finds the first of `ids` that is open, and counts a send under its root unless that send would be too deep. */
  join(ids: readonly string[], maxDepth: number): Promise<Joined | undefined>;
}
