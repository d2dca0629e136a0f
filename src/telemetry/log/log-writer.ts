import type { Writable } from 'node:stream';
import { setTimeout as delay } from 'node:timers/promises';

const BATCH_LENGTH = 32 * 1024;
const BATCH_MS = 25;
const MAX_BACKLOG = 8 * 1024 * 1024;
const FLUSH_MS = 1_000;

/**
 * Writes lines in batches, and drops them while the reader is too far behind. pino's own destination measures its
 * whole buffer at every line, and at exit waits for a blocked reader forever.
 */
export class LogWriter {
  readonly #output: Writable;
  #batch = '';
  #lines = 0;
  #dropped = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(output: Writable) {
    this.#output = output;
    // A closed pipe or a full disk ends the log, not the traffic.
    output.on('error', () => {});
  }

  write(line: string): void {
    this.#batch += line;
    this.#lines++;
    if (this.#batch.length >= BATCH_LENGTH) this.writePending();
    else this.#timer ??= setTimeout(() => this.writePending(), BATCH_MS).unref();
  }

  writePending(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#output.writableLength > MAX_BACKLOG) {
      this.#dropped += this.#lines;
    } else if (this.#batch !== '' || this.#dropped > 0) {
      this.#output.write(this.#dropped > 0 ? droppedNotice(this.#dropped) + this.#batch : this.#batch);
      this.#dropped = 0;
    }
    this.#batch = '';
    this.#lines = 0;
  }

  async flush(): Promise<void> {
    this.writePending();
    if (this.#output.writableLength === 0) return;
    const written = new Promise((resolve) => this.#output.write('', resolve));
    await Promise.race([written, delay(FLUSH_MS, undefined, { ref: false })]);
  }
}

function droppedNotice(lines: number): string {
  const msg = 'log lines were dropped, because standard output was not being read';
  return `${JSON.stringify({ level: 'warn', time: new Date().toISOString(), lines, msg })}\n`;
}
