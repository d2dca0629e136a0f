import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { AgentSettings } from '../../config/settings.js';
import { messageOf } from '../../util/logger.js';
import { applyDue, type Decision } from '../lifecycle/decisions.js';
import { isOwnerRecord } from '../lifecycle/records.js';
import { silenceTimeout, type Timing } from '../lifecycle/schedule.js';
import { scan } from '../queries/scan.js';
import { isNewerFormat } from '../storage/format.js';
import { DUE_CLOSED, DUE_OPEN, GAUGE_INDEXES, HAS_OWNERS, keyOf, nameOf, timeKey, timeOf } from '../storage/keys.js';
import { boundOwnerRecords } from '../storage/owner-records.js';
import { hasOwner, type StoredAgent } from '../storage/repository.js';
import type { Entry } from '../storage/store.js';
import { type Changes, TaskTransaction } from '../storage/transaction.js';
import { type BackgroundDeps, FollowUps } from './follow-ups.js';
import { repairIndexes } from './repair.js';

const MAX_SWEEPS = 16;
const BATCH = 100;
/** One batch is deleted in each turn of the event loop, and a busy turn adds several hundred records. */
const MAX_DELETIONS = 1_000;
const BATCHES_PER_SWEEP = 50;
/** A gateway knows when its own writes are due. It looks this often for those of a gateway that has died. */
const POLL_MS = { min: 250, max: 30_000 };
const RETRY_MS = 1_000;
/** How long an agent stays with a gateway that died while sweeping it. */
const LOCK_MS = 15_000;
/** While follow-ups wait, sweeps go on from where the last one ended, and start over this often. */
const RESCAN_MS = 300_000;
/** A Redis that evicts loses data all the time. */
const REPAIR_GAP_MS = 30_000;
const REMOVED_AGENTS_MS = 3_600_000;
const DAY = 86_400_000;
/** For the records of agents that have left the config. */
const DEFAULT_TIMING: Timing = { followUp: 0, stuckAfter: DAY, retention: 7 * DAY, contextRetention: 30 * DAY };

/** Starts or queues a follow-up. Unset for an agent that has left the config. */
type FollowUp = ((transaction: TaskTransaction) => void) | undefined;

/** Handles each agent's records when they fall due: follows up silent tasks, and ends what is past its retention. */
export class Sweeper {
  readonly #deps: BackgroundDeps;
  readonly #followUps: FollowUps;
  readonly #wakeAt = new Map<string, number>();
  /** By agent. The sweep of removed agents has the empty name. */
  readonly #running = new Map<string, Promise<unknown>>();
  readonly #id = randomUUID();
  /** The agents that this gateway is sweeping or has follow-ups waiting for, and how far their open tasks were read. */
  readonly #locked = new Map<string, { renewedAt: number; scanBegan: number; from?: string }>();
  #toRepair = new Set<string>();
  #repairAt = Number.POSITIVE_INFINITY;
  #repairedAt = Number.NEGATIVE_INFINITY;
  /** None of `#seenAgents` is due sooner, so most ticks need not look at every agent. */
  #firstWakeAt = 0;
  #seenAgents: ReadonlyMap<string, AgentSettings> | undefined;
  #removedAgentsAt = 0;
  #stopped = false;
  /** The size of a sweep's first batch of deletions. */
  #deletions = BATCH;

  constructor(deps: BackgroundDeps) {
    this.#deps = deps;
    deps.repository.onDue = (agent, at) => this.#wakeBy(agent, at);
    this.#followUps = new FollowUps(deps, (agent) => this.#wakeBy(agent, Date.now()));
  }

  tick(now: number): void {
    const agents = this.#deps.agents();
    this.#followUps.tick(now);
    if (now >= this.#repairAt) {
      [this.#repairAt, this.#repairedAt, this.#toRepair] = [Infinity, now, new Set(agents.keys())];
      for (const name of agents.keys()) this.#wakeBy(name, now);
    }
    if (now >= this.#firstWakeAt || agents !== this.#seenAgents) this.#startDue(agents, now);
    if (now < this.#removedAgentsAt || this.#running.has('')) return;
    this.#removedAgentsAt = now + REMOVED_AGENTS_MS;
    for (const name of this.#wakeAt.keys()) if (!agents.has(name)) this.#wakeAt.delete(name);
    for (const name of this.#locked.keys()) if (!agents.has(name)) this.#locked.delete(name);
    this.#run('', async () => {
      for (const name of this.#deps.repository.store.agents()) {
        if (!this.#deps.agents().has(name) && !this.#stopped) await this.#sweep({ name, tasks: DEFAULT_TIMING });
      }
    });
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    this.#followUps.stop();
    await Promise.all(this.#running.values());
    await Promise.allSettled([...this.#locked.keys()].map((agent) => this.#unlock(agent)));
  }

  /** The store has lost data, so its indexes may not agree with its records. */
  repair(): void {
    this.#repairAt = this.#repairedAt + REPAIR_GAP_MS;
  }

  #wakeBy(agent: string, at: number): void {
    const planned = this.#wakeAt.get(agent) ?? 0;
    // Never in the past, where an agent with an old backlog would always be first in line.
    if (at < planned) this.#plan(agent, Math.min(planned, Math.max(at, Date.now())));
  }

  #plan(agent: string, at: number): void {
    this.#wakeAt.set(agent, at);
    this.#firstWakeAt = Math.min(this.#firstWakeAt, at);
  }

  #startDue(agents: ReadonlyMap<string, AgentSettings>, now: number): void {
    const all = [...agents.values()];
    const wakeAt = ({ name }: AgentSettings) => this.#wakeAt.get(name) ?? 0;
    const due = all.filter((agent) => wakeAt(agent) <= now);
    for (const agent of due.sort((a, b) => wakeAt(a) - wakeAt(b))) this.#start(agent);
    this.#firstWakeAt = all.reduce((first, agent) => Math.min(first, wakeAt(agent)), Infinity);
    this.#seenAgents = agents;
  }

  #start(agent: AgentSettings): void {
    const { name, tasks } = agent;
    if (this.#stopped || this.#running.has(name) || this.#running.size >= MAX_SWEEPS) return;
    const poll = Math.min(Math.max(Math.min(silenceTimeout(tasks), tasks.retention), POLL_MS.min), POLL_MS.max);
    this.#plan(name, Date.now() + poll);
    const followUp: FollowUp = (transaction) => this.#followUps.add(agent, transaction);
    this.#run(name, async () => this.#wakeBy(name, await this.#sweep(agent, followUp)));
  }

  #run(name: string, work: () => Promise<void>): void {
    const done = work().catch((error) => {
      if (name) this.#plan(name, Date.now() + RETRY_MS);
      this.#deps.repository.metrics.storeError('read');
      this.#deps.log.debug({ agent: name, error: messageOf(error) }, 'tasks could not be swept');
    });
    const forget = () => this.#running.delete(name);
    this.#running.set(name, done.then(forget, forget));
  }

  /** Does what is due for one agent, and returns when something next is. */
  async #sweep(agent: StoredAgent, followUp?: FollowUp): Promise<number> {
    const { store, hasOwners } = this.#deps.repository;
    const heads = await store.range(agent.name, [DUE_OPEN, DUE_CLOSED, HAS_OWNERS.index], { limit: 1 });
    if (!hasOwners.get(agent.name)) hasOwners.set(agent.name, heads[2]?.length === 1);
    const dueAt = (nth: number) => (heads[nth]?.[0] === undefined ? Infinity : timeOf(heads[nth][0]));
    const now = Date.now();
    const next = Math.min(dueAt(0), dueAt(1));
    const needsRepair = this.#toRepair.has(agent.name);
    if (next <= now || needsRepair) {
      if (!(await this.#lock(agent.name))) return now + RETRY_MS;
      try {
        if (dueAt(1) <= now) await this.#sweepIndex(agent, DUE_CLOSED, followUp);
        if (needsRepair) await repairIndexes(this.#deps.repository, agent, () => this.#lock(agent.name));
        if (needsRepair) this.#toRepair.delete(agent.name);
        if (dueAt(0) <= now) await this.#sweepIndex(agent, DUE_OPEN, followUp);
      } catch (error) {
        await this.#unlock(agent.name);
        throw error;
      }
    }
    if (!this.#followUps.has(agent.name)) return this.#unlock(agent.name).then(() => (needsRepair ? now : next));
    this.#followUps.reportWaiting(agent.name);
    return Math.min(dueAt(1), now + RETRY_MS);
  }

  /** Takes or renews the lock that keeps other gateways from sweeping the agent. */
  async #lock(agent: string): Promise<boolean> {
    const held = this.#locked.get(agent);
    const now = performance.now();
    if (this.#stopped) return false;
    if (held && now < held.renewedAt + LOCK_MS / 3) return true;
    if (await this.#deps.repository.store.lockSweep(agent, this.#id, LOCK_MS)) {
      this.#locked.set(agent, Object.assign(held ?? { scanBegan: now }, { renewedAt: now }));
      return true;
    }
    this.#locked.delete(agent);
    this.#followUps.queue.drop(agent);
    return false;
  }

  async #unlock(agent: string): Promise<void> {
    this.#followUps.queue.drop(agent);
    if (this.#locked.delete(agent)) await this.#deps.repository.store.lockSweep(agent, this.#id, 0);
  }

  async #sweepIndex(agent: StoredAgent, index: string, followUp: FollowUp): Promise<void> {
    // A long backlog of deletions is spread over several sweeps, so that follow-ups run in between.
    const batches = index === DUE_CLOSED && followUp ? BATCHES_PER_SWEEP : Infinity;
    const below = timeKey(Date.now() + 1);
    const place: { from?: string; scanBegan: number } = (index === DUE_OPEN && this.#locked.get(agent.name)) || {
      scanBegan: 0,
    };
    if (!this.#followUps.queue.has(agent.name) || performance.now() > place.scanBegan + RESCAN_MS) {
      [place.from, place.scanBegan] = [undefined, performance.now()];
    }
    const first = this.#deletions;
    for (let batch = 0; batch < batches && (await this.#lock(agent.name)); batch++) {
      const limit = index === DUE_CLOSED ? Math.min(first * 2 ** batch, MAX_DELETIONS) : BATCH;
      const [members = []] = await this.#deps.repository.store.range(agent.name, [index], {
        from: place.from,
        below,
        limit,
      });
      if (members.length === 0) return;
      await this.#sweepBatch(agent, index, members, followUp).catch((error) => {
        // A full disk may have room only for a small transaction.
        this.#deletions = 1;
        throw error;
      });
      if (index === DUE_CLOSED) this.#deletions = BATCH;
      place.from = `${members.at(-1)} `;
      if (members.length < limit) return;
      await nextTurn();
    }
  }

  async #sweepBatch(agent: StoredAgent, index: string, members: string[], followUp: FollowUp): Promise<void> {
    const { repository, maxOwnerRecords } = this.#deps;
    const texts = await repository.store.read(agent.name, members.map(nameOf));
    const now = Date.now();
    const changes: Changes = { writes: [], leave: [], join: [], frees: index === DUE_CLOSED };
    const orphans: Entry[] = [];
    const decisions: Decision[] = [];
    for (const [nth, member] of members.entries()) {
      // A record that a newer gateway wrote is left for that gateway to sweep.
      if (isNewerFormat(texts[nth])) continue;
      const transaction = new TaskTransaction().load([nameOf(member)], [texts[nth]]);
      const isOrphan = (transaction.task ?? transaction.context)?.dueAt !== timeOf(member);
      const due = isOrphan ? undefined : applyDue(transaction, agent.tasks, now);
      const decision = (due === 'follow_up' && this.#followUps.overdue(agent, transaction, now)) || due;
      if (!decision) orphans.push({ index, member });
      else if (decision === 'follow_up') followUp?.(transaction);
      else if (followUp || !decision.task || isOwnerRecord(decision.task)) {
        transaction.stage(decision, changes);
        decisions.push(decision);
      }
    }

    if (decisions.length > 0 && (await repository.commit(agent, changes, decisions.some(hasOwner))) === 'done') {
      for (const { metrics } of decisions) if (metrics && followUp) repository.count(agent.name, metrics);
      const kept = decisions.map(({ task, context }) => task ?? context).filter(isOwnerRecord);
      const owners = new Set(kept.map((record) => keyOf(record?.owner ?? '')));
      await boundOwnerRecords(repository, agent.name, [...owners], maxOwnerRecords);
    }
    if (orphans.length > 0) await repository.commit(agent, { writes: [], leave: orphans, join: [], frees: true });
    if (index === DUE_OPEN && texts.includes(undefined)) {
      // Open tasks expired from the store while no gateway ran. A scan drops their entries from the gauges' indexes.
      const everything = { indexes: GAUGE_INDEXES, limit: 1, matches: () => false, budget: Infinity };
      await scan(repository.store, { agents: [agent.name], ...everything });
    }
  }
}
