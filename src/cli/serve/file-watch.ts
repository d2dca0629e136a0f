import { statSync } from 'node:fs';

const POLL_MS = 200;
const MIN_RETRY_GAP_MS = 1000;
const GAP_PER_MS_RETRYING = 100;

/**
 * Notices when any of some files changes. It polls their status, following links, because change events miss
 * Kubernetes' link swaps, bind mounts and network file systems.
 */
export class FileWatch {
  #applied = new Map<string, string>();
  #lastSeen = '';
  #retry: { attempt: () => unknown; at: number } | undefined;
  #timer: NodeJS.Timeout | undefined;

  /** Call before reading the files, so that a change made meanwhile is noticed. */
  mark(files: Iterable<string> = this.#applied.keys()): void {
    this.#applied = new Map(Array.from(files, (file) => [file, versionOf(file)]));
    this.#retry = undefined;
  }

  /** Until the next mark, retries `attempt` and counts its success as a change. It may need a file that is not watched. */
  keepTrying(attempt: () => unknown, gapMs = MIN_RETRY_GAP_MS): void {
    this.#retry = { attempt, at: performance.now() + gapMs };
  }

  /** Changes the set of files, keeping the marks of those that stay. */
  follow(files: Iterable<string>): void {
    this.#applied = new Map(Array.from(files, (file) => [file, this.#applied.get(file) ?? versionOf(file)]));
  }

  start(onChange: () => void): void {
    this.#timer = setInterval(() => {
      const seen = Array.from(this.#applied.keys(), versionOf).join();
      // Waiting for one quiet interval skips half-written files, and a certificate whose key is yet to come.
      const isSettled = seen === this.#lastSeen;
      this.#lastSeen = seen;
      if (!isSettled) return;
      if (seen === [...this.#applied.values()].join() && !this.#retrySucceeds()) return;
      this.mark();
      onChange();
    }, POLL_MS).unref();
  }

  stop(): void {
    clearInterval(this.#timer);
  }

  #retrySucceeds(): boolean {
    const began = performance.now();
    if (!this.#retry || began < this.#retry.at) return false;
    try {
      this.#retry.attempt();
      return true;
    } catch {
      const tookMs = performance.now() - began;
      this.keepTrying(this.#retry.attempt, Math.max(MIN_RETRY_GAP_MS, tookMs * GAP_PER_MS_RETRYING));
      return false;
    }
  }
}

export function versionOf(file: string): string {
  try {
    const { ino, size, mtimeMs, ctimeMs } = statSync(file);
    return `${ino} ${size} ${mtimeMs} ${ctimeMs}`;
  } catch {
    return 'unreadable';
  }
}
