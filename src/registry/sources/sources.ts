import { hash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { ConsumerSettings, Settings, SourceContent } from '../../config/settings.js';
import { keysOf } from '../../model/api-key.js';
import type { KeyValueStore } from '../../model/key-value-store.js';
import type { SourceStatus } from '../../model/source-status.js';
import { type Logger, messageOf } from '../../util/logger.js';
import { claimsOf, MAIN_FILE } from './claims.js';

const MAX_PROBLEMS = 20;
const MAX_PROBLEM_LENGTH = 500;
const KEEP_HOLDER_MS = 400 * 86_400_000;

/** One version of a source. It is run again whenever the main file changes, and may throw. */
export type Compile = (main: Settings) => SourceContent;
export type Served = Pick<SourceContent, 'agents' | 'consumers'>;

export const NOTHING: Served = { agents: {}, consumers: {} };

interface Source {
  readonly id: string;
  latest: Compile;
  lastGood?: Compile;
  served: Served;
  claims: Iterable<string>;
  /** It wants something that another source holds. */
  isBlocked: boolean;
  problems: readonly string[];
  warnings: readonly string[];
  brokenSince?: number;
  maintainer?: string;
}

/** Every source but the main file: what each one serves, what is wrong with it, and who holds which name. */
export class Sources {
  readonly #sources = new Map<string, Source>();
  readonly #holders = new Map<string, string>();
  /** The claims that two sources have wanted, and whose holder the store therefore remembers. */
  readonly #disputed = new Set<string>();
  readonly #awaited = new Set<Promise<void>>();
  #main: Settings | undefined;

  readonly #keyValues: KeyValueStore;
  readonly #log: Logger;
  readonly #apply: (id: string, before: Served, after: Served) => void;

  /** `apply` serves one source's change, or throws and changes nothing. */
  constructor(keyValues: KeyValueStore, log: Logger, apply: (id: string, before: Served, after: Served) => void) {
    this.#keyValues = keyValues;
    this.#log = log;
    this.#apply = apply;
  }

  /**
   * Adds or changes a source. If this version has a mistake, the last one that had none is run again and served. So a
   * version that reads live state, such as a Service's endpoints, goes on following it.
   */
  set(id: string, latest: Compile): void {
    const source = this.#sources.get(id) ?? {
      id,
      latest,
      served: NOTHING,
      claims: [],
      isBlocked: false,
      problems: [],
      warnings: [],
    };
    source.latest = latest;
    this.#sources.set(id, source);
    if (this.#update(source)) this.#retryBlocked();
  }

  delete(id: string): void {
    const source = this.#sources.get(id);
    if (!source) return;
    this.#apply(id, source.served, NOTHING);
    this.#sources.delete(id);
    if (this.#hold(source, NOTHING)) this.#retryBlocked();
  }

  /** Keeps a starting gateway from being ready until the returned function is called, after a first list. */
  expect(): () => void {
    let done = () => {};
    const awaited: Promise<void> = new Promise<void>((resolve) => {
      done = resolve;
    }).then(() => void this.#awaited.delete(awaited));
    this.#awaited.add(awaited);
    return done;
  }

  async listed(): Promise<void> {
    while (this.#awaited.size > 0) await Promise.all(this.#awaited);
  }

  /** Compiles every source against a new main file, whose own names come first. The caller serves the result. */
  rebase(main: Settings): Served[] {
    this.#main = main;
    const ofMain = claimsOf(main);
    for (const [claim, holder] of this.#holders) if (holder === MAIN_FILE) this.#holders.delete(claim);
    for (const claim of ofMain.keys()) this.#holders.set(claim, MAIN_FILE);
    for (const source of this.#sources.values()) this.#update(source, () => {});
    this.#retryBlocked(() => {});
    return Array.from(this.#sources.values(), ({ served }) => served);
  }

  /** Whether this would be the name of a consumer of a file that has a mistake. */
  maySuspend(consumer: string): boolean {
    const prefix = consumer.slice(0, Math.max(0, consumer.lastIndexOf('/')));
    if (prefix === '') return false;
    return ['', '.yaml', '.yml', '.json'].some((suffix) => this.#sources.get(prefix + suffix)?.problems.length);
  }

  statuses(): SourceStatus[] {
    return Array.from(this.#sources.values(), ({ id, served, problems, warnings, brokenSince, maintainer }) => ({
      id,
      agents: Object.keys(served.agents),
      consumers: Object.keys(served.consumers).length,
      maintainer,
      problems,
      warnings,
      brokenSince,
    }));
  }

  /** Returns whether the source gave up something that another may want. */
  #update(source: Source, apply = this.#apply): boolean {
    const main = this.#main;
    if (!main) return false;
    const content = attempt(source.latest, main);
    const conflicts = this.#conflicts(source.id, content);
    const problems = [...content.problems, ...conflicts];
    let next = problems.length === 0 ? content : this.#lastGood(source, content, main);
    try {
      apply(source.id, source.served, next);
    } catch (error) {
      problems.push(`${source.id}: ${messageOf(error)}`);
      next = { agents: source.served.agents, consumers: stillStated(source.served.consumers, content.consumers) };
      apply(source.id, source.served, next);
    }
    if (problems.length === 0) source.lastGood = source.latest;
    source.isBlocked = conflicts.length > 0;
    source.maintainer = Object.values(next.agents).find((agent) => agent.maintainer)?.maintainer;
    this.#report(source, bounded(problems), bounded(content.warnings));
    return this.#hold(source, next);
  }

  /** What the main file now forbids or has taken is not served, however good it once was. */
  #lastGood({ id, lastGood }: Source, latest: SourceContent, main: Settings): Served {
    if (!lastGood) return NOTHING;
    const good = attempt(lastGood, main);
    const isFree = (part: Partial<Served>) =>
      [...claimsOf({ ...NOTHING, ...part }).keys()].every((claim) => (this.#holders.get(claim) ?? id) === id);
    const agents = Object.entries(good.problems.length > 0 ? {} : good.agents);
    const consumers = Object.entries(stillStated(good.consumers, latest.consumers));
    return {
      agents: Object.fromEntries(agents.filter(([name, agent]) => isFree({ agents: { [name]: agent } }))),
      consumers: Object.fromEntries(consumers.filter(([name, it]) => isFree({ consumers: { [name]: it } }))),
    };
  }

  #conflicts(id: string, content: Served): string[] {
    return [...claimsOf(content)].flatMap(([claim, subject]) => {
      const holder = this.#holders.get(claim) ?? id;
      if (holder === id) return [];
      if (holder !== MAIN_FILE && !this.#disputed.has(claim)) void this.#settle(claim, holder, id);
      return `${id}: ${subject} belongs to ${holder}; choose another`;
    });
  }

  /** After a restart, the source that is read first need not be the one that had the name first. */
  async #settle(claim: string, holder: string, challenger: string): Promise<void> {
    this.#disputed.add(claim);
    const done = this.expect();
    try {
      const remembered = await this.#keyValues.read(holderKey(claim));
      const [loser, winner] = [this.#sources.get(holder), this.#sources.get(challenger)];
      if (this.#holders.get(claim) !== holder) return;
      if (remembered !== challenger || !loser || !winner) {
        return await this.#keyValues.write(holderKey(claim), holder, KEEP_HOLDER_MS);
      }
      this.#holders.set(claim, challenger);
      loser.lastGood = undefined;
      this.#update(loser);
      winner.claims = [...winner.claims, claim];
      this.#update(winner);
      this.#retryBlocked();
    } catch (error) {
      this.#disputed.delete(claim);
      this.#log.warn({ sources: [holder, challenger], problem: messageOf(error) }, 'cannot tell who had a name first');
    } finally {
      done();
    }
  }

  #hold(source: Source, served: Served): boolean {
    const claims = claimsOf(served);
    const released = [...source.claims].filter((it) => !claims.has(it) && this.#holders.get(it) === source.id);
    for (const claim of released) {
      this.#holders.delete(claim);
      // The store reports its own outage.
      if (this.#disputed.delete(claim)) this.#keyValues.write(holderKey(claim), '-', 1000).catch(() => {});
    }
    for (const claim of claims.keys()) this.#holders.set(claim, source.id);
    Object.assign(source, { served, claims: [...claims.keys()] });
    return released.length > 0;
  }

  #retryBlocked(apply = this.#apply): void {
    const blocked = [...this.#sources.values()].filter(({ isBlocked }) => isBlocked);
    if (blocked.map((source) => this.#update(source, apply)).includes(true)) this.#retryBlocked(apply);
  }

  #report(source: Source, problems: readonly string[], warnings: readonly string[]): void {
    const { id } = source;
    if (problems.length > 0 && !isDeepStrictEqual(problems, source.problems)) {
      const serving = source.lastGood ? 'its last good state' : 'nothing from it';
      this.#log.error({ source: id, problems, serving }, 'a source has a mistake');
    }
    if (problems.length === 0 && source.problems.length > 0) this.#log.info({ source: id }, 'a source is mended');
    for (const problem of warnings.filter((it) => !source.warnings.includes(it)))
      this.#log.warn({ source: id, problem }, 'a source has a warning');
    Object.assign(source, { problems, warnings });
    source.brokenSince = problems.length > 0 ? (source.brokenSince ?? Date.now()) : undefined;
  }
}

const holderKey = (claim: string) => `source-holder:${hash('sha256', claim)}`;

function attempt(compile: Compile, main: Settings): SourceContent {
  try {
    return compile(main);
  } catch (error) {
    return { ...NOTHING, problems: messageOf(error).split('\n'), warnings: [] };
  }
}

function bounded(lines: readonly string[]): string[] {
  const shown = lines.slice(0, MAX_PROBLEMS).map((line) => line.slice(0, MAX_PROBLEM_LENGTH));
  return lines.length > MAX_PROBLEMS ? [...shown, `and ${lines.length - MAX_PROBLEMS} more`] : shown;
}

/** A file with a mistake adds no key, and keeps only those that it still clearly states. */
function stillStated(good: Served['consumers'], stated: Served['consumers']): Served['consumers'] {
  const kept = Object.entries(good).flatMap(([name, before]): [string, ConsumerSettings][] => {
    const now = stated[name];
    if (!now) return [];
    const known = new Set(keysOf(before).map(({ digest }) => digest));
    const isKnown = keysOf(now).map(({ digest }) => known.has(digest));
    return [[name, { ...now, apiKeys: now.apiKeys.filter((_, index) => isKnown[index]) }]];
  });
  return Object.fromEntries(kept);
}
