import type { Caller } from '../model/caller.js';
import { Refusal } from '../model/refusal.js';

/** The callers whom an operator has blocked. It is a copy in memory, so a call costs no round trip. */
export class Blocklist {
  ids: ReadonlySet<string> = new Set();
  /** Set until the store has been read once. It reads it, or rejects with a Refusal. */
  load: (() => Promise<void>) | undefined;

  check(caller: Caller): void {
    if (!this.ids.has(caller.id)) return;
    throw new Refusal('CALLER_NOT_ALLOWED', "The gateway's operator has blocked this caller.", {
      detail: `${caller.name} is blocked. An operator can unblock it in the console, under Actions.`,
    });
  }
}
