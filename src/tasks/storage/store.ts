/** A record's text, or undefined when there is no such record. */
export type RecordText = string | undefined;

/** One member of an index. An index is a set of ASCII strings in byte order. */
export interface Entry {
  readonly index: string;
  readonly member: string;
  /** The index is kept whatever `keepMs` says. */
  readonly permanent?: boolean;
}

export interface RecordWrite {
  readonly name: string;
  readonly expected: RecordText;
  /** Undefined deletes the record. */
  readonly text: RecordText;
  /** The record is kept whatever `keepMs` says. */
  readonly permanent?: boolean;
}

/** Drops the index's members below `from`, and refuses the commit if `limit` or more remain. */
export interface Cap {
  readonly index: string;
  readonly from: string;
  readonly limit: number;
}

export interface Commit {
  readonly writes: readonly RecordWrite[];
  /** Applied before `join`. */
  readonly leave: readonly Entry[];
  /** Members that are not in their index, or that `leave` lists. */
  readonly join: readonly Entry[];
  readonly cap?: Cap;
  /** How long the store must keep what the commit touches. The ledger deletes it sooner. */
  readonly keepMs: number;
  /** The commit makes room, so a full store takes it. */
  readonly frees?: boolean;
}

/** A list is the current text of each record in `writes`, one of which was not as expected. */
export type CommitResult = 'done' | 'full' | readonly RecordText[];

export interface Range {
  /** Inclusive. */
  readonly from?: string;
  /** Exclusive. */
  readonly below?: string;
  readonly limit: number;
  readonly descending?: boolean;
}

/**
 * Named text records and sorted indexes, kept apart by agent. A store knows nothing of tasks. Every method throws or
 * rejects while the store is down, and a commit that rejects may still have been applied.
 */
export interface TaskStore {
  /** With no names, it only proves that the store is up. A full store still reads records. */
  read(agent: string, names: readonly string[]): Promise<readonly RecordText[]>;
  /** All or nothing. Once it resolves, the change survives this process. */
  commit(agent: string, commit: Commit): Promise<CommitResult>;
  range(agent: string, indexes: readonly string[], range: Range): Promise<string[][]>;
  /** The number of members at or above `from` in each index. */
  count(agent: string, indexes: readonly string[], from?: string): Promise<number[]>;
  /** The members at these ascending positions, as far as the index has them. */
  membersAt(agent: string, index: string, positions: readonly number[]): Promise<string[]>;
  /** Takes or renews, for `ms`, the right to sweep an agent, unless another holder has it. 0 gives it back. */
  lockSweep(agent: string, holder: string, ms: number): Promise<boolean>;
  /** The agents that have data which will not expire by itself. */
  agents(): readonly string[];
}
