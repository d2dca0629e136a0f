import { isDeepStrictEqual } from 'node:util';
import type { Compile, ConsumerSettings, Settings, SourceContent } from '../../config/settings.js';
import { keysOf } from '../../model/api-key.js';
import type { KeyValueStore } from '../../model/key-value-store.js';
import type { SourceStatus } from '../../model/source-status.js';
import { type Logger, messageOf, runLogged } from '../../util/logger.js';
import { isAddressClaim, isServiceClaim } from './addresses.js';
import { ClaimRecord, claimsOf, Holders, MAIN_FILE } from './claims.js';

const MAX_PROBLEMS = 20;
const MAX_PROBLEM_LENGTH = 500;

export type Served = Pick<SourceContent, 'agents' | 'consumers'>;

const NOTHING: Served = { agents: {}, consumers: {} };

interface Source {
  readonly id: string;
  latest: Compile;
  lastGood?: Compile;
  served: Served;
  claims: readonly string[];
  readonly record: ClaimRecord;
  /** It wants something that another source holds. */
  isBlocked: boolean;
  problems: readonly string[];
  warnings: readonly string[];
  brokenSince?: number;
  maintainer?: string;
}

/** Every source but the main file: what each one serves, what is wrong with it, and who holds which name and address. */
export class Sources {
  readonly #sources = new Map<string, Source>();
  readonly #holders = new Holders();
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
      record: new ClaimRecord(id, this.#keyValues),
      isBlocked: false,
      problems: [],
      warnings: [],
    };
    source.latest = latest;
    this.#sources.set(id, source);
    if (this.#update(source)) this.#retryBlocked();
    if (!source.record.isAsked) void runLogged(this.#log, "restoring a source's names", () => this.#restore(source));
  }

  delete(id: string): void {
    const source = this.#sources.get(id);
    if (!source) return;
    this.#apply(id, source.served, NOTHING);
    this.#sources.delete(id);
    if (this.#hold(source, NOTHING, [], [])) this.#retryBlocked();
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
    this.#holders.deleteAllOf(MAIN_FILE);
    for (const claim of claimsOf(main, main).keys()) this.#holders.set(claim, MAIN_FILE);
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
    const wanted = claimsOf(content, main);
    const conflicts = this.#conflicts(source.id, wanted);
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
    // A mistake gives nothing away, or another source could take a name before it is mended.
    const kept = source.claims.filter((claim) => content.problems.length > 0 || wanted.has(claim));
    const claims = [...(next === content ? wanted : claimsOf(next, main)).keys()];
    const gained = claims.filter((claim) => isServiceClaim(claim) && this.#holders.get(claim) !== source.id);
    const released = this.#hold(source, next, claims, kept);
    // A Service's DNS name is its own, even if a file named it first.
    const displaced = new Set(gained.flatMap((claim) => this.#holders.rivals(claim, source.id).map((it) => it.holder)));
    const others = [...displaced].flatMap((id) => this.#sources.get(id) ?? []);
    return others.map((other) => this.#update(other, apply)).includes(true) || released;
  }

  /** What the main file now forbids or has taken is not served, however good it once was. */
  #lastGood({ id, lastGood }: Source, latest: SourceContent, main: Settings): Served {
    if (!lastGood) return NOTHING;
    const good = attempt(lastGood, main);
    const isFree = (part: Partial<Served>) => this.#conflicts(id, claimsOf({ ...NOTHING, ...part }, main)).length === 0;
    const agents = Object.entries(good.problems.length > 0 ? {} : good.agents);
    const consumers = Object.entries(stillStated(good.consumers, latest.consumers));
    return {
      agents: Object.fromEntries(agents.filter(([name, agent]) => isFree({ agents: { [name]: agent } }))),
      consumers: Object.fromEntries(consumers.filter(([name, it]) => isFree({ consumers: { [name]: it } }))),
    };
  }

  #conflicts(id: string, wanted: ReadonlyMap<string, string>): string[] {
    return [...wanted].flatMap(([claim, subject]) => {
      const [rival] = isServiceClaim(claim) ? [] : this.#holders.rivals(claim, id);
      if (!rival) return [];
      if (!isAddressClaim(claim)) return `${id}: ${subject} belongs to ${rival.holder}; choose another`;
      const remedy = "write the agent's own, or have it added to the main file's sources.allowShared";
      return `${id}: ${subject} is at, above or below one of ${rival.holder}; ${remedy}`;
    });
  }

  /** After a restart, the source that is read first need not be the one that had a name first. */
  async #restore(source: Source): Promise<void> {
    const done = this.expect();
    try {
      const remembered = await source.record.read();
      if (!remembered || this.#sources.get(source.id) !== source) return;
      const losers = new Set<Source>();
      const regained = remembered.filter((claim) => {
        if (this.#holders.get(claim) === source.id || isServiceClaim(claim)) return false;
        const rivals = this.#holders
          .rivals(claim, source.id)
          .map((it) => ({ ...it, by: this.#sources.get(it.holder) }));
        if (rivals.some((it) => !it.by || isServiceClaim(it.claim) || it.by.record.has(it.claim))) return false;
        for (const rival of rivals) {
          this.#holders.delete(rival.claim);
          if (rival.by) losers.add(rival.by);
        }
        this.#holders.set(claim, source.id);
        return true;
      });
      source.claims = [...source.claims, ...regained];
      for (const loser of losers) loser.lastGood = undefined;
      if (regained.length === 0) return this.#remember(source);
      for (const changed of [...losers, source]) this.#update(changed);
      this.#retryBlocked();
    } finally {
      done();
    }
  }

  /** Not before every source has had its say, or a name that was only read first would look as if it had been held. */
  #remember(source: Source): void {
    void this.listed().then(() => source.record.write(source.claims));
  }

  /** `inUse` are the claims of what it serves, and `kept` others that it may go on holding. */
  #hold(source: Source, served: Served, inUse: readonly string[], kept: readonly string[]): boolean {
    const isHeld = (claim: string) => this.#holders.get(claim) === source.id;
    const claims = new Set([...inUse, ...kept.filter(isHeld)]);
    const released = source.claims.filter((claim) => !claims.has(claim) && isHeld(claim));
    for (const claim of released) this.#holders.delete(claim);
    for (const claim of claims) this.#holders.set(claim, source.id);
    Object.assign(source, { served, claims: [...claims] });
    this.#remember(source);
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
