import type { Settings } from '../config/settings.js';
import { NO_AGENT } from '../model/call-report.js';
import type { Caller } from '../model/caller.js';
import { addressKey, clientKey } from '../model/client-key.js';
import type { MetricsSink, ShortResource } from '../model/metrics-sink.js';
import type { Logger } from '../util/logger.js';
import { BufferBudget, BufferLease, HELD_PER_FREE } from './buffers.js';
import { CallSlots } from './call-slots.js';
import { Connections } from './connections.js';
import { connectionLimits } from './descriptors.js';
import { Pressure } from './pressure.js';
import { RequestCost } from './request-cost.js';
import { describeLoad, isMainCaller, LONG_STEP_MS, Scheduler } from './scheduler.js';
import { overloaded, Shortages } from './shortages.js';
import { type LeaseOptions, type Usage, UsageTable, type User } from './usage.js';

/** The `consumer` of work that the gateway does for itself. */
const GATEWAY = '_GATEWAY';
const SAMPLE_INTERVAL_MS = 500;
/** About what moving a byte costs. */
const BYTE_MS = 4 / 2 ** 20;
/** Moving this much at once is bulk work: most of its cost, in copies and garbage collection, comes later. */
const BULK_BYTES = 16 * 1024;
/** Of the calls that filled the heap: the part from which heavy users are refused, and from which everyone is. */
const HEAP_SHEDS_HEAVY = 0.9;
const HEAP_SHEDS_ALL = 1.05;
/** How many cancels a caller who is being shed may have in flight. */
const MAX_SPARED = 8;

/** Accounts what the process shares to agents and callers, so that under shortage the heaviest goes without first. */
export class Shares {
  readonly table = new UsageTable();
  readonly requestCost = new RequestCost();
  readonly shortages: Shortages;
  readonly buffers: BufferBudget;
  readonly scheduler: Scheduler;
  readonly slots: CallSlots;
  /** Those of every listener that callers reach. */
  readonly connections: Connections;
  /** Counted apart, so that probes and metrics always find room. */
  readonly adminConnections: Connections;
  /** Calls in flight. */
  calls = 0;
  readonly #limits: () => Settings['overload'];
  readonly #pressure = new Pressure(() => this.calls);
  readonly #sampler = setInterval(() => {
    this.table.sample(performance.now());
    this.requestCost.sample();
  }, SAMPLE_INTERVAL_MS).unref();

  constructor(limits: () => Settings['overload'], metrics: Pick<MetricsSink, 'shortage'>, log: Logger) {
    this.#limits = limits;
    this.shortages = new Shortages(metrics, log);
    this.buffers = new BufferBudget(() => limits().maxBufferedBytes, this.table, this.shortages);
    this.scheduler = new Scheduler(this.shortages);
    this.slots = new CallSlots(this.shortages);
    const userAt = (address: string) => this.of(NO_AGENT, undefined, address).user;
    const { admin } = connectionLimits();
    this.connections = new Connections(() => this.maxConnections, userAt, this.shortages);
    this.adminConnections = new Connections(() => admin, userAt, this.shortages);
  }

  /** A caller's share at an agent. An anonymous caller is known by its address. */
  of(agent: string, caller: Caller | undefined, address: string): Share {
    const name = caller?.name ?? addressKey(address);
    return new Share(this, { agent, key: clientKey(caller, address), name, account: caller?.account });
  }

  /** The share of what the gateway does for an agent by itself, such as follow-ups. */
  own(agent: string): Share {
    return new Share(this, { agent, key: `*${GATEWAY} ${agent}`, name: 'the gateway', account: GATEWAY });
  }

  /** What is short and why, if this user is among those who take the most of it. */
  shortFor(usage: Usage): [ShortResource, string] | undefined {
    return this.#shortOfTime(usage) ?? this.#shortOfRoom(usage);
  }

  stop(): void {
    clearInterval(this.#sampler);
    this.#pressure.stop();
  }

  #shortOfTime(usage: Usage): [ShortResource, string] | undefined {
    const { maxEventLoopDelay } = this.#limits();
    const waitedMs = this.scheduler.waitedMs(usage);
    const behindMs = Math.max(this.#pressure.backlogMs, waitedMs);
    if (maxEventLoopDelay === 0 || behindMs <= maxEventLoopDelay) return undefined;
    const now = performance.now();
    const heavy = this.table.top.load / 4;
    const isHeavy = usage.caller.load(now) >= heavy || (usage.agent.load(now) >= heavy && isMainCaller(usage, now));
    if (!isHeavy && waitedMs <= maxEventLoopDelay) return undefined;
    const behind = `work is ${Math.round(behindMs)} ms behind, past overload.maxEventLoopDelay`;
    return ['time', `${behind}: ${describeLoad(usage, now)}; add gateways`];
  }

  #shortOfRoom(usage: Usage): [ShortResource, string] | undefined {
    const { caller, agent } = usage;
    const full = this.#pressure.callsAtFullHeap;
    const isHeapShort = this.calls > full * HEAP_SHEDS_HEAVY;
    const free = Math.max(this.maxConnections - this.calls, 0);
    if (!isHeapShort && this.calls <= free * HELD_PER_FREE) return undefined;

    const agentsPart = usage.calls * 2 * agent.users >= agent.calls ? agent.calls : 0;
    const held = `the caller has ${caller.calls} calls in flight, and the agent ${agent.calls}`;
    const isHeavy = Math.max(caller.calls, agentsPart) * 4 >= this.table.top.calls;
    if (isHeapShort && (isHeavy || this.calls > full * HEAP_SHEDS_ALL + 1)) {
      return ['heap', `the heap is nearly full: ${held}; raise --max-old-space-size or add gateways`];
    }
    if (Math.max(caller.calls, agentsPart) <= (free + 1) * HELD_PER_FREE) return undefined;
    return ['connections', `${held}, of ${this.maxConnections} in overload.maxConnections`];
  }

  get maxConnections(): number {
    return this.#limits().maxConnections ?? connectionLimits().data;
  }
}

/** What work for one caller at one agent is charged to. It may be kept for any time. */
export class Share {
  readonly #shares: Shares;
  #usage: Usage | undefined;
  #isAdmitted = false;
  #isSpared = false;

  constructor(
    shares: Shares,
    readonly user: User,
  ) {
    this.#shares = shares;
  }

  get usage(): Usage {
    if (!this.#usage || this.#usage.isForgotten) this.#usage = this.#shares.table.of(this.user);
    return this.#usage;
  }

  /** For bytes held in memory. It must be resized to 0 in the end. */
  lease(options: LeaseOptions = {}): BufferLease {
    return new BufferLease(this.#shares.buffers, this, options);
  }

  /** To be awaited just before a costly step. Undefined unless this user is heavy. `signal` only ends the wait. */
  turn(signal?: AbortSignal): Promise<void> | undefined {
    return this.#shares.scheduler.turn(this.usage, this.user.account !== GATEWAY, signal);
  }

  /** The turn at which a call starts. It counts as the whole call, whose other steps wait for no turn. */
  firstTurn(signal: AbortSignal): Promise<void> | undefined {
    return this.#shares.scheduler.turn(this.usage, true, signal, this.#shares.requestCost.ms);
  }

  /** Runs a synchronous step, and charges its time even if it throws. */
  timed<Result>(step: () => Result): Result {
    const began = performance.now();
    try {
      return step();
    } finally {
      const ms = performance.now() - began;
      // A long step over few bytes was held up by a garbage collection or by the machine, which is not the user's doing.
      this.spend(this.usage.bytes < BULK_BYTES ? Math.min(ms, LONG_STEP_MS) : ms);
    }
  }

  /** Charges time on the event loop. */
  spend(ms: number, isBulk?: boolean): void {
    this.#shares.requestCost.timed(ms);
    this.#shares.scheduler.spend(this.usage, ms, isBulk);
  }

  /** Charges the time that it takes to receive or send so many bytes. */
  moved(bytes: number): void {
    this.spend(bytes * BYTE_MS, bytes >= BULK_BYTES);
  }

  /** Charges what any request costs. */
  requested(): void {
    this.#shares.scheduler.spend(this.usage, this.#shares.requestCost.next());
  }

  /** Counts a request of the gateway's own as in flight until `end`. */
  begin(): void {
    this.#count(1);
    this.requested();
  }

  end(): void {
    this.#count(-1);
  }

  /**
   * Counts the caller's call as in flight until `release`, or throws a Refusal if it is to be shed. What is refused
   * never counts, so no flood makes the gateway look full to others. A few calls that may be cancels are spared.
   */
  admit(mayBeCancel = false): void {
    const { usage } = this;
    if (!this.#isAdmitted) this.#count(1);
    this.#isAdmitted = true;
    const shortage = this.#shares.shortFor(usage);
    if (!shortage) return;
    if (mayBeCancel && (this.#isSpared || usage.caller.spared < MAX_SPARED)) {
      if (!this.#isSpared) usage.caller.spared++;
      this.#isSpared = true;
      return;
    }
    this.release();
    const [resource, detail] = shortage;
    this.#shares.shortages.report(usage.user, resource, 'refused', detail);
    throw overloaded(detail);
  }

  release(): void {
    if (this.#isSpared) this.usage.caller.spared--;
    if (this.#isAdmitted) this.#count(-1);
    this.#isAdmitted = this.#isSpared = false;
  }

  #count(calls: number): void {
    this.usage.add('calls', calls);
    this.#shares.calls += calls;
  }
}
