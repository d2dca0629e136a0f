import type { Downstream } from '../pipeline/downstream.js';
import type { BufferLease } from '../shares/buffers.js';
import type { Share } from '../shares/shares.js';
import { overloaded } from '../shares/shortages.js';

/** How long a whole reply may sit unread while it counts against the buffer budget. */
export const STALLED_READER_MS = 60_000;

/** For the bytes of a reply that the caller has yet to take. Once written, only `reset` can take them back. */
export function leaseUnsent(share: Share, downstream: Downstream, reset: () => void): BufferLease {
  return share.lease({
    evict() {
      const why = 'the caller was not reading, and others needed the room in overload.maxBufferedBytes';
      downstream.abort(overloaded(why));
      reset();
    },
  });
}
