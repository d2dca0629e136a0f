import type { RecordText } from '../../tasks/storage/store.js';

/** The members that were added (true) or taken out (false). */
export type IndexChanges = Map<string, boolean>;

/** Changes that are not in LMDB yet. Reads lay them over what is. */
export class Overlay {
  readonly records = new Map<string, RecordText>();
  /** By the prefix of each index's keys. */
  readonly indexes = new Map<string, IndexChanges>();

  get isEmpty(): boolean {
    return this.records.size === 0 && this.indexes.size === 0;
  }

  /** The member's presence must really change. Then a change and its undoing cancel out, and neither is written. */
  toggle(index: string, member: string, present: boolean): void {
    const members = this.indexes.get(index);
    if (!members) this.indexes.set(index, new Map<string, boolean>().set(member, present));
    else if (!members.delete(member)) members.set(member, present);
  }
}
