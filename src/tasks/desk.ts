import type { MetricsSink } from '../model/metrics-sink.js';
import type { Slab } from '../model/slab.js';
import type { Book } from './book.js';
import type { Recorder } from './recorder.js';
import type { LocalSlots } from './slots.js';

/** The parts of the ledger that all calls share. */
export interface Desk {
  readonly book: Book;
  readonly recorder: Recorder;
  readonly localSlots: LocalSlots;
  readonly monitor: MetricsSink;
  /** Calls that hold a slot or a stream, and must say now and then that they still do. */
  readonly lasting: Set<{ keepAlive(now: number): void }>;
  /** Writes that no call waits for. */
  readonly writing: Slab<Promise<unknown>>;
}
