import { setTimeout as sleep } from 'node:timers/promises';
import type { PushConfig } from '../protocol/push-config.js';
import { attempt } from './attempt.js';
import { connectionLimits } from './connection-limits.js';
import type { RelayParts } from './parts.js';
import type { Revocation } from './revocation.js';
import { Sender } from './sender.js';
import { configIdOf, dueAt, type Webhook } from './webhook.js';
import { configOf, problemOf, type Webhooks } from './webhooks.js';

const POLL_MS = 1_000;
const SHUTDOWN_GRACE_MS = 2_000;
const HELD_UP_LOG_MS = 60_000;

/** Queues that this gateway works on at once. The others stay due in the store. */
const MAX_ACTIVE = 20_000;
const MAX_NEW_PER_POLL = 1_000;

interface Job {
  done?: Promise<void>;
  /** Woken while at work, so what it last read may be stale. */
  again: boolean;
}

/** Works through the queues that are due, whichever gateway filled them, and removes expired webhooks. */
export class Courier {
  readonly #sender = new Sender();
  readonly #active = new Map<string, Job>();
  readonly #sending = new Set<{ webhook: Webhook; controller: AbortController }>();
  // Apart, so that webhooks that are failing cannot crowd out the ones that work.
  readonly #firstAttempts = connectionLimits();
  readonly #retries = connectionLimits();
  readonly #stopping = new AbortController();
  #polling: Promise<void> | undefined;
  /** When a hold-up was last logged. In an outage every queue fails, and again at every poll. */
  #heldUpAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly parts: RelayParts,
    private readonly webhooks: Webhooks,
    private readonly revocation: Revocation,
  ) {}

  start(): void {
    this.#polling ??= this.#poll();
  }

  wake(id: string): void {
    const known = this.#active.get(id);
    if (known) known.again = true;
    if (known || this.#active.size >= MAX_ACTIVE || this.#stopping.signal.aborted) return;
    const job: Job = { again: false };
    this.#active.set(id, job);
    job.done = this.#work(id, job);
  }

  /** The webhooks that this gateway is sending to. */
  get inFlight(): Webhook[] {
    return Array.from(this.#sending, ({ webhook }) => webhook);
  }

  /** Cuts short this gateway's attempt at a webhook. */
  interrupt(id: string): void {
    for (const sending of this.#sending) if (sending.webhook.id === id) sending.controller.abort();
  }

  /** An attempt that outlasts a short grace is cut off and left due, for another gateway or the next start. */
  async close(): Promise<void> {
    this.#stopping.abort();
    const timer = setTimeout(() => {
      for (const { controller } of this.#sending) controller.abort();
    }, SHUTDOWN_GRACE_MS);
    await Promise.all([this.#polling, ...[...this.#active.values()].map(({ done }) => done)]);
    clearTimeout(timer);
    await this.#sender.close();
  }

  async #poll(): Promise<void> {
    const { signal } = this.#stopping;
    while (!signal.aborted) {
      // Those that wait for a connection are still due, and must not hide the ones behind them.
      const limit = Math.min(this.#active.size + MAX_NEW_PER_POLL, MAX_ACTIVE / 2);
      // The connection reports its own outage, and a gateway that relays nothing has nothing to add.
      const due = await this.parts.store.due(Date.now(), limit).catch(() => []);
      for (const id of due) if (!this.#active.has(id)) this.wake(id);
      await sleep(POLL_MS, undefined, { signal, ref: false }).catch(() => {});
    }
  }

  async #work(id: string, job: Job): Promise<void> {
    try {
      do job.again = false;
      while (!this.#stopping.signal.aborted && ((await this.#step(id)) || job.again));
    } catch (error) {
      if (Date.now() - this.#heldUpAt < HELD_UP_LOG_MS) return;
      this.#heldUpAt = Date.now();
      this.parts.log.error({ problem: problemOf(error) }, 'push deliveries are held up');
    } finally {
      this.#active.delete(id);
    }
  }

  /** Resolves to whether there may be more to do at once. */
  async #step(id: string): Promise<boolean> {
    const webhook = await this.webhooks.read(id);
    if (!webhook || (webhook.waiting.length === 0 && dueAt(webhook) <= Date.now())) {
      await this.webhooks.remove(id, webhook);
      return false;
    }
    const own = configOf(webhook);
    if (!own || webhook.taskId === undefined) return false;

    // A client that repeats its config in each turn has several queues for one URL, which go out as one.
    // Whoever empties one goes on to the others, which have stood back for it.
    const all = await this.webhooks.ofTask(webhook.agent, webhook.taskId);
    const twins = all.filter((other) => configOf(other)?.url === own.url);
    const next = twins.reduce((a, b) => (headTime(b) < headTime(a) ? b : a), twins[0] ?? webhook);
    if (next.waiting.length === 0) return false;
    if (next.holdUntil > Date.now()) {
      const wakeAt = next.holdUntil;
      if (next.id !== id) await this.webhooks.update(id, (latest) => ({ ...latest, wakeAt }));
      return false;
    }
    // What has failed once goes out with the credentials that have since replaced its own.
    const successor = twins.findLast((twin) => twin.accepted && configIdOf(twin) === configIdOf(next));
    const config = configOf((next.problem && successor) || next);
    if (!config) return false;
    if (await this.#send(next, config)) return true;
    // Left due, it would hide other queues from the poll. The jitter lets another gateway get to it first.
    const wakeAt = Date.now() + Math.round(POLL_MS * (1 + 2 * Math.random()));
    await this.webhooks.update(id, (latest) => ({ ...latest, wakeAt }));
    return false;
  }

  /** Resolves to false if the caller's access is unknown. That is checked last, after any wait for a connection. */
  #send(webhook: Webhook, config: PushConfig): Promise<boolean> {
    const send = async () => {
      if (this.#stopping.signal.aborted) return true;
      const sending = { webhook, controller: new AbortController() };
      this.#sending.add(sending);
      try {
        const access = await this.revocation.enforce(webhook);
        const job = { webhook, config, signal: sending.controller.signal };
        if (access === 'admitted') await attempt(this.parts, this.webhooks, this.#sender, job);
        return access !== 'unknown';
      } finally {
        this.#sending.delete(sending);
      }
    };
    return (webhook.problem ? this.#retries : this.#firstAttempts)(config.url, send);
  }
}

function headTime({ waiting }: Webhook): number {
  return waiting[0]?.receivedAt ?? Number.POSITIVE_INFINITY;
}
