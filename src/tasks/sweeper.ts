import type { AgentSettings } from '../config/settings.js';
import { type Logger, messageOf } from '../model/logger.js';
import type { Desk } from './desk.js';
import type { Folio } from './folio.js';
import { FollowUps } from './follow-up.js';
import { patience, type Timing } from './schedule.js';
import { sweep } from './sweep.js';
import type { AskAgent } from './types.js';

const MAX_SWEEPS = 16;
/** A gateway hears of its own writes at once. It looks this often for those of a gateway that has died. */
const POLL_MS = { min: 250, max: 30_000 };
const RETRY_MS = 1_000;
const LEFTOVERS_MS = 3_600_000;
const DAY_MS = 86_400_000;
/** For the records of agents that have left the config. */
const DEFAULT_TIMING: Timing = {
  followUp: 0,
  stuckAfter: DAY_MS,
  retention: 7 * DAY_MS,
  contextRetention: 30 * DAY_MS,
};

/** Decides when each agent's records are swept. */
export class Sweeper {
  readonly #wakeAt = new Map<string, number>();
  readonly #running = new Map<string, Promise<void>>();
  readonly #followUps: FollowUps;
  /** Agents with follow-ups that found no room. */
  readonly #waiting = new Set<string>();
  /** None of `#seenAgents` is due sooner, so most ticks need not look at every agent. */
  #firstWakeAt = 0;
  #seenAgents: ReadonlyMap<string, AgentSettings> | undefined;
  #leftoversAt = 0;
  #stopped = false;

  constructor(
    private readonly desk: Desk,
    private readonly agents: () => ReadonlyMap<string, AgentSettings>,
    ask: AskAgent,
    private readonly log: Logger,
    private readonly maxOwnerRecords: number,
  ) {
    this.#followUps = new FollowUps(desk, ask, log, () => {
      const name = this.#followUps.leastServed(this.#waiting);
      if (name === undefined) return;
      this.#waiting.delete(name);
      const settings = agents().get(name);
      if (settings) this.#start(settings);
    });
  }

  wakeBy(agent: string, at: number): void {
    const planned = this.#wakeAt.get(agent) ?? 0;
    // Never in the past, where an agent with an old backlog would always be first in line.
    if (at < planned) this.#plan(agent, Math.min(planned, Math.max(at, Date.now())));
  }

  tick(now: number): void {
    const agents = this.agents();
    if (now >= this.#firstWakeAt || agents !== this.#seenAgents) this.#startDue(agents, now);
    if (now < this.#leftoversAt || this.#running.has('')) return;
    this.#leftoversAt = now + LEFTOVERS_MS;
    for (const name of this.#wakeAt.keys()) if (!agents.has(name)) this.#wakeAt.delete(name);
    this.#run('', () => this.#sweepLeftovers());
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    this.#followUps.stop();
    await Promise.all(this.#running.values());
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
    const poll = Math.min(Math.max(Math.min(patience(tasks), tasks.retention), POLL_MS.min), POLL_MS.max);
    this.#plan(name, Date.now() + poll);
    this.#waiting.delete(name);
    const followUp = (folio: Folio) => {
      const room = this.#followUps.hasRoom(name);
      if (room) void this.#followUps.start(agent, folio);
      else this.#waiting.add(name);
      return room;
    };
    this.#run(name, async () => {
      this.wakeBy(
        name,
        await sweep({
          book: this.desk.book,
          agent,
          followUp,
          maxOwnerRecords: this.maxOwnerRecords,
          stopped: () => this.#stopped,
        }),
      );
    });
  }

  #run(name: string, work: () => Promise<void>): void {
    const failed = (error: unknown) => {
      if (name) this.#plan(name, Date.now() + RETRY_MS);
      this.desk.monitor.storeError('read');
      this.log.debug({ agent: name, error: messageOf(error) }, 'tasks could not be swept');
    };
    const done = work().catch(failed);
    this.#running.set(name, done);
    void done.then(() => this.#running.delete(name));
  }

  async #sweepLeftovers(): Promise<void> {
    const { book } = this.desk;
    for (const name of book.store.agents()) {
      if (this.agents().has(name) || this.#stopped) continue;
      await sweep({
        book,
        agent: { name, tasks: DEFAULT_TIMING },
        maxOwnerRecords: this.maxOwnerRecords,
        stopped: () => this.#stopped,
      });
    }
  }
}
