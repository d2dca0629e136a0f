import { messageOf } from '../util/logger.js';

const FAILURES_UNTIL_PROBE = 3;
/** Fewer failures are probed too, unless a call succeeds within this time. */
const LATE_PROBE_MS = 3_000;
const PROBE_GAP_MS = 250;
const CALLERS_UNTIL_EJECTED = 3;
const FIRST_BACK_OFF_MS = 500;
const LONGEST_BACK_OFF_MS = 10_000;
const CALLS_PER_TRIAL = 100;

export interface ProbeFailure {
  readonly problem: string;
  /** `error` is an internal error, which a few healthy agents also give for a task that they do not know. */
  readonly kind: 'silent' | 'unavailable' | 'error';
}

/** Asks a replica something that no caller has a say in. Resolves to nothing when the answer is sound. */
type Probe = () => Promise<ProbeFailure | undefined>;

interface EjectionOptions {
  readonly probe: Probe;
  /** How long calls may go unanswered before a probe. */
  silenceMs(): number;
  onChange(): void;
}

/**
 * Ejects a replica that takes connections but fails or ignores calls. One caller can make a healthy agent fail or take
 * long, so its calls only bring on a probe, and the probe decides. Several callers who all fail need no probe.
 */
export class Ejection {
  problem: string | undefined;
  readonly #options: EjectionOptions;
  /** Whose sends have failed since one last succeeded. */
  readonly #failedSenders = new Set<string>();
  #failures = 0;
  #backOffMs = 0;
  #silentSince: number | undefined;
  #probing = false;
  #probedAt = Number.NEGATIVE_INFINITY;
  #hasPassedProbe = false;
  #hasServed = false;
  #doubtsProbe = false;
  #passedOver = 0;
  #running = false;
  #probeAt = Number.POSITIVE_INFINITY;
  #probeTimer: NodeJS.Timeout | undefined;
  #silenceTimer: NodeJS.Timeout | undefined;

  constructor(options: EjectionOptions) {
    this.#options = options;
  }

  inherit(previous: Ejection): void {
    this.problem = previous.problem;
    this.#hasPassedProbe = previous.#hasPassedProbe;
  }

  start(): void {
    this.#running = true;
    this.probeIfEjected();
  }

  stop(): void {
    this.#running = false;
    clearTimeout(this.#probeTimer);
    clearTimeout(this.#silenceTimer);
  }

  /** A probe is under way, so new work is safer elsewhere. */
  get isSuspect(): boolean {
    return this.#probing;
  }

  /** Its latest call succeeded. */
  get isServing(): boolean {
    return this.#hasServed && this.#failures === 0 && this.problem === undefined;
  }

  /** Whether an ejected replica is due a real call. Without one, an agent that never passes a probe could not return. */
  takesTrial(): boolean {
    return this.#doubtsProbe && ++this.#passedOver % CALLS_PER_TRIAL === 0;
  }

  probeIfEjected(): void {
    if (this.problem !== undefined) this.#probeIn(0);
  }

  requestSent(): void {
    this.#silentSince ??= performance.now();
    this.#silenceTimer ??= setTimeout(this.#checkSilence, this.#options.silenceMs()).unref();
  }

  /** The head of a reply came, whatever it said. */
  answered(): void {
    this.#silentSince = undefined;
  }

  callSucceeded(isSend: boolean): void {
    // Polls may work while every send fails.
    if (!isSend && this.#failedSenders.size > 0) return;
    if (this.#failedSenders.size > 0) this.#failedSenders.clear();
    this.#hasServed = true;
    this.#failures = 0;
    this.#backOffMs = 0;
    this.#set(undefined);
  }

  /** `sender` is set for a send, and tells callers apart only as far as they prove who they are. */
  callFailed(problem: string, sender: string | undefined): void {
    this.#failures++;
    if (this.problem !== undefined) return;
    if (sender !== undefined) this.#failedSenders.add(sender);
    if (this.#failedSenders.size < CALLERS_UNTIL_EJECTED) {
      this.#probeIn(this.#failures < FAILURES_UNTIL_PROBE ? LATE_PROBE_MS : 0);
      return;
    }
    // A probe may well pass, so the replica stays out for the longest time.
    this.#backOffMs = LONGEST_BACK_OFF_MS;
    this.#eject(`calls fail: the sends of ${CALLERS_UNTIL_EJECTED} callers in a row, the last with ${problem}`);
  }

  readonly #checkSilence = (): void => {
    this.#silenceTimer = undefined;
    if (this.#silentSince === undefined || this.problem !== undefined || !this.#running) return;
    const left = this.#silentSince + this.#options.silenceMs() - performance.now();
    if (left > 0) this.#silenceTimer = setTimeout(this.#checkSilence, left).unref();
    else this.#probeIn(0);
  };

  /** Brings the next probe forward, but never puts it off. */
  #probeIn(delayMs: number): void {
    const now = performance.now();
    const at = Math.max(now + delayMs, this.#probedAt + PROBE_GAP_MS);
    if (!this.#running || this.#probing || at >= this.#probeAt) return;
    this.#cancelProbe();
    this.#probeAt = at;
    // Started at once, so that the very next call already goes elsewhere.
    if (at <= now) void this.#probe();
    else this.#probeTimer = setTimeout(() => void this.#probe(), at - now).unref();
  }

  #cancelProbe(): void {
    clearTimeout(this.#probeTimer);
    this.#probeAt = Number.POSITIVE_INFINITY;
  }

  async #probe(): Promise<void> {
    this.#cancelProbe();
    const wasEjected = this.problem !== undefined;
    if (!wasEjected && this.#failures === 0 && this.#silentSince === undefined) return;
    this.#probing = true;
    const failure = await this.#options
      .probe()
      .catch((error): ProbeFailure => ({ kind: 'unavailable', problem: messageOf(error) }));
    this.#probing = false;
    this.#probedAt = performance.now();
    this.#silentSince = undefined;
    if (!this.#running) return;
    this.#hasPassedProbe ||= !failure;
    const isFailing = this.#failures > 0 || this.problem !== undefined;
    if (failure && (failure.kind !== 'error' || isFailing)) {
      this.#eject(failure.problem);
      this.#doubtsProbe = failure.kind === 'error' && !this.#hasPassedProbe && this.#backOffMs === LONGEST_BACK_OFF_MS;
    } else if (wasEjected) {
      this.#failures = 0;
      this.#failedSenders.clear();
      this.#set(undefined);
    } else if (this.problem !== undefined) {
      // Its callers had it ejected while this probe ran.
      this.#probeIn(this.#backOffMs);
    }
  }

  #eject(problem: string): void {
    this.#backOffMs = Math.min(this.#backOffMs * 2 || FIRST_BACK_OFF_MS, LONGEST_BACK_OFF_MS);
    this.#set(problem);
    this.#cancelProbe();
    this.#probeIn(this.#backOffMs);
  }

  #set(problem: string | undefined): void {
    const changed = (problem === undefined) !== (this.problem === undefined);
    this.problem = problem;
    this.#doubtsProbe = false;
    if (changed) this.#options.onChange();
  }
}
