import { setTimeout as sleep } from 'node:timers/promises';
import type { PushConfig } from '../a2a/json/push-config.js';
import { causeOf } from '../model/refusal.js';
import { connectionLimits } from './concurrency.js';
import { deliverNext } from './delivery.js';
import { type PushRuntime, shareOf } from './deps.js';
import type { Revocation } from './revocation.js';
import { Sender } from './sender.js';
import { configIdOf, configOf, dueAt, type Webhook } from './webhook.js';

const POLL_MS = 1_000;
const SHUTDOWN_GRACE_MS = 2_000;
const FAILURE_LOG_MS = 60_000;

/** Queues that this gateway works on at once. The others stay due in the store. */
const MAX_ACTIVE = 20_000;
const MAX_NEW_PER_POLL = 1_000;

interface ActiveQueue {
  done?: Promise<void>;
  /** Set when the queue is woken during a step, whose read may then be stale. */
  again: boolean;
}

/** Works through the queues that are due, whichever gateway filled them, and removes expired webhooks. */
export class DeliveryWorker {
  readonly #runtime: PushRuntime;
  readonly #revocation: Revocation;
  readonly #sender = new Sender();
  readonly #active = new Map<string, ActiveQueue>();
  readonly #sending = new Set<{ webhook: Webhook; controller: AbortController }>();
  // Separate, so that failing webhooks cannot crowd out the ones that work.
  readonly #firstAttempts = connectionLimits();
  readonly #retries = connectionLimits();
  readonly #stopping = new AbortController();
  #polling: Promise<void> | undefined;
  /** When a failure was last logged. In an outage every queue fails, and again at every poll. */
  #loggedAt = Number.NEGATIVE_INFINITY;

  constructor(runtime: PushRuntime, revocation: Revocation) {
    this.#runtime = runtime;
    this.#revocation = revocation;
  }

  start(): void {
    this.#polling ??= this.#poll();
  }

  wake(id: string): void {
    const known = this.#active.get(id);
    if (known) known.again = true;
    if (known || this.#active.size >= MAX_ACTIVE || this.#stopping.signal.aborted) return;
    const queue: ActiveQueue = { again: false };
    this.#active.set(id, queue);
    queue.done = this.#work(id, queue);
  }

  /** The webhooks that this gateway is sending to. */
  get inFlight(): Webhook[] {
    return Array.from(this.#sending, ({ webhook }) => webhook);
  }

  /** Erases a webhook's config and stops its deliveries. Resolves to the webhook as it was, unless it had ended. */
  async end({ id, agent, taskId }: Webhook, problem?: string): Promise<Webhook | undefined> {
    const { webhooks } = this.#runtime;
    // First, so that it stops even if the store is down; and again, for an attempt that began in between.
    this.#abort(id);
    const before = await webhooks.cancel(id, () => ({ withheld: undefined, held: undefined }), problem);
    this.#abort(id);
    // Another webhook with the same URL may be waiting for this one's queue to empty.
    const others = taskId !== undefined && before?.queue.length ? await webhooks.ofTask(agent, taskId) : [];
    for (const other of others) if (other.queue.length > 0) this.wake(other.id);
    return before?.withheld === undefined ? undefined : before;
  }

  /** An attempt that outlasts a short grace is cut off and left due, for another gateway or the next start. */
  async close(): Promise<void> {
    this.#stopping.abort();
    const timer = setTimeout(() => this.#abort(), SHUTDOWN_GRACE_MS);
    await Promise.all([this.#polling, ...[...this.#active.values()].map(({ done }) => done)]);
    clearTimeout(timer);
    await this.#sender.close();
  }

  /** Aborts this gateway's attempts at one webhook, or at all. */
  #abort(id?: string): void {
    for (const { webhook, controller } of this.#sending) if (id === undefined || webhook.id === id) controller.abort();
  }

  async #poll(): Promise<void> {
    const { signal } = this.#stopping;
    while (!signal.aborted) {
      // Those that wait for a connection are still due, and must not hide the ones behind them.
      const limit = Math.min(this.#active.size + MAX_NEW_PER_POLL, MAX_ACTIVE / 2);
      try {
        for (const id of await this.#runtime.store.due(Date.now(), limit)) if (!this.#active.has(id)) this.wake(id);
      } catch {
        // The store logs its own outage, and the next poll tries again.
      }
      await sleep(POLL_MS, undefined, { signal, ref: false }).catch(() => {});
    }
  }

  async #work(id: string, queue: ActiveQueue): Promise<void> {
    try {
      do queue.again = false;
      while (!this.#stopping.signal.aborted && ((await this.#step(id)) || queue.again));
    } catch (error) {
      if (Date.now() - this.#loggedAt < FAILURE_LOG_MS) return;
      this.#loggedAt = Date.now();
      this.#runtime.log.error({ problem: causeOf(error) }, 'push deliveries are held up');
    } finally {
      this.#active.delete(id);
    }
  }

  /** Resolves to whether there may be more to do at once. */
  async #step(id: string): Promise<boolean> {
    const { webhooks } = this.#runtime;
    const webhook = await webhooks.read(id);
    if (!webhook || (webhook.queue.length === 0 && dueAt(webhook) <= Date.now())) {
      await webhooks.commit({ id, before: webhook });
      return false;
    }
    const own = configOf(webhook);
    if (!own) return false;

    // A client that repeats its config in each turn has several queues for one URL, which are sent oldest first.
    // The others are postponed, and the gateway that is sending goes on to them.
    const all = webhook.taskId === undefined ? [webhook] : await webhooks.ofTask(webhook.agent, webhook.taskId);
    const sameUrl = all.filter((other) => configOf(other)?.url === own.url);
    const next = sameUrl.reduce((a, b) => (headTime(b) < headTime(a) ? b : a), sameUrl[0] ?? webhook);
    if (next.queue.length === 0) return false;
    if (next.holdUntil > Date.now()) {
      const wakeAt = next.holdUntil;
      if (next.id !== id) await webhooks.update(id, (latest) => ({ ...latest, wakeAt }));
      return false;
    }
    // A retry uses the newest credentials that the caller has set for the config.
    const successor = sameUrl.findLast((other) => other.accepted && configIdOf(other) === configIdOf(next));
    const config = configOf((next.problem && successor) || next);
    if (!config) return false;
    if (await this.#send(next, config)) return true;
    // Left due, it would hide other queues from the poll. The jitter lets another gateway get to it first.
    const wakeAt = Date.now() + Math.round(POLL_MS * (1 + 2 * Math.random()));
    await webhooks.update(id, (latest) => ({ ...latest, wakeAt }));
    return false;
  }

  /** Resolves to false if there is no room for the body, or the caller's access is unknown. That is checked last. */
  #send(webhook: Webhook, config: PushConfig): Promise<boolean> {
    const send = async () => {
      if (this.#stopping.signal.aborted) return true;
      const sending = { webhook, controller: new AbortController() };
      this.#sending.add(sending);
      const share = shareOf(this.#runtime, webhook);
      const lease = share.lease({ evict: () => sending.controller.abort() });
      const size = webhook.queue.head?.size ?? 0;
      share.begin();
      try {
        await share.turn(sending.controller.signal);
        if (!lease.resize(size)) return false;
        share.moved(size);
        const access = await this.#revocation.enforce(webhook);
        const job = { webhook, config, signal: sending.controller.signal };
        if (access === 'admitted') await deliverNext(this.#runtime, this.#sender, job);
        return access !== 'unknown';
      } finally {
        this.#sending.delete(sending);
        lease.resize(0);
        share.end();
      }
    };
    return (webhook.problem ? this.#retries : this.#firstAttempts)(config.url, send);
  }
}

function headTime({ queue }: Webhook): number {
  return queue.head?.receivedAt ?? Number.POSITIVE_INFINITY;
}
