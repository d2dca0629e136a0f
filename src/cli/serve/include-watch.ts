import type { Settings } from '../../config/settings.js';
import type { Compiled } from '../../config/sources/compile.js';
import { includedFiles, readIncludedFile } from '../../config/sources/included-file.js';
import type { Sources } from '../../registry/sources/sources.js';
import { versionOf } from './file-watch.js';

const MIN_GAP_MS = 250;
const MAX_GAP_MS = 2000;
/** Looking takes at most about 2% of the time, however many files there are. */
const GAP_PER_MS_LOOKING = 50;

/** Keeps one source for each file that `include` matches. It polls, for the reasons that `FileWatch` does. */
export class IncludeWatch {
  readonly #sources: Sources;
  readonly #applied = new Map<string, { version?: string; last?: Compiled }>();
  #lastSeen = new Map<string, string>();
  #timer: NodeJS.Timeout | undefined;

  constructor(sources: Sources) {
    this.#sources = sources;
  }

  /** Applies these settings' files at once, and every later change to them. */
  follow(settings: Settings, waitsForQuiet = false): void {
    this.stop();
    const began = performance.now();
    const files = includedFiles(settings);
    const seen = new Map(Array.from(files, ([id, path]) => [id, versionOf(path)]));
    const gap = Math.min(Math.max(MIN_GAP_MS, (performance.now() - began) * GAP_PER_MS_LOOKING), MAX_GAP_MS);
    if (settings.include.length > 0) this.#timer = setTimeout(() => this.follow(settings, true), gap).unref();
    const before = this.#lastSeen;
    this.#lastSeen = seen;

    // Waiting for one quiet interval skips a half-written file, and one that is gone only while it is replaced.
    const isDue = (id: string) =>
      seen.get(id) !== this.#applied.get(id)?.version && (!waitsForQuiet || seen.get(id) === before.get(id));
    for (const id of this.#applied.keys()) {
      if (files.has(id) || !isDue(id)) continue;
      this.#applied.delete(id);
      this.#sources.delete(id);
    }
    for (const [id, path] of files) {
      if (!isDue(id)) continue;
      const file = Object.assign(this.#applied.get(id) ?? {}, { version: seen.get(id) });
      this.#applied.set(id, file);
      this.#sources.set(id, readIncludedFile(id, path, file));
    }
  }

  stop(): void {
    clearTimeout(this.#timer);
  }
}
