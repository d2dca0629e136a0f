import { setTimeout as sleep } from 'node:timers/promises';
import { causeOf } from '../model/refusal.js';
import type { PushRuntime } from './deps.js';
import type { Webhook } from './webhook.js';

/** How long another gateway may be ahead of this one with a new config or card. */
const ROLLOUT_MS = 300_000;
const FIRST_RETRY_MS = 1_000;
const MAX_RETRY_MS = 300_000;

/** While it is `unknown`, nothing is delivered and nothing is dropped. */
type Access = 'admitted' | 'revoked' | 'unknown';
type End = (webhook: Webhook, problem: string) => Promise<Webhook | undefined>;

/** Ends the webhooks of callers who may no longer use their agent. */
export class Revocation {
  readonly #runtime: PushRuntime;
  readonly #end: End;
  #changedAt = Date.now();
  #reviewing: Promise<void> | undefined;
  #isReviewDue = false;
  #pause = new AbortController();
  #closed = false;

  constructor(runtime: PushRuntime, end: End) {
    this.#runtime = runtime;
    this.#end = end;
  }

  /** Ends the webhook if its caller is revoked, and rejects only if the store cannot record that. */
  async enforce(webhook: Webhook): Promise<Access> {
    const access = await this.#accessOf(webhook);
    if (access !== 'revoked') return access;
    const before = await this.#end(webhook, 'its caller may no longer use the agent');
    if (before) {
      const { agent, taskId, origin, registration, queue } = before;
      const fields = { agent, taskId, caller: registration.caller?.name, webhook: origin, dropped: queue.length };
      this.#runtime.log[queue.length > 0 ? 'warn' : 'info'](fields, 'ended the webhook of a revoked caller');
    }
    return access;
  }

  /**
   * Checks every stored webhook in the background, and `urgent` ones at once. Idle ones count too: they hold secrets,
   * and would work again if their caller's name came back.
   */
  review(urgent: Webhook[]): void {
    this.#changedAt = Date.now();
    // After a failure, the pass over the store tries again.
    for (const webhook of urgent) this.enforce(webhook).catch(() => {});
    this.#isReviewDue = true;
    this.#pause.abort();
    if (!this.#closed) this.#reviewing ??= this.#reviewUntilDone();
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#pause.abort();
    await this.#reviewing;
  }

  async #accessOf({ agent, registration, createdAt }: Webhook): Promise<Access> {
    const { caller, tenant, access = { callerId: caller?.id, tenant } } = registration;
    try {
      if (await this.#runtime.stillAdmitted(agent, access)) return 'admitted';
    } catch (error) {
      this.#runtime.log.debug({ agent, problem: causeOf(error) }, "a webhook's caller could not be checked");
      return 'unknown';
    }
    // A gateway with newer rules than this one's may have admitted the caller.
    return createdAt > this.#changedAt && Date.now() < createdAt + ROLLOUT_MS ? 'unknown' : 'revoked';
  }

  async #reviewUntilDone(): Promise<void> {
    for (let delay = FIRST_RETRY_MS; this.#isReviewDue && !this.#closed; delay = Math.min(delay * 2, MAX_RETRY_MS)) {
      this.#isReviewDue = false;
      this.#pause = new AbortController();
      // The store reports its own outage.
      if (await this.#reviewAll().catch(() => false)) continue;
      this.#isReviewDue = true;
      await sleep(delay, undefined, { signal: this.#pause.signal, ref: false }).catch(() => {});
    }
    this.#reviewing = undefined;
  }

  /** Resolves to whether every webhook was decided. */
  async #reviewAll(): Promise<boolean> {
    let decided = true;
    const reviewOne = async (id: string) => {
      const webhook = await this.#runtime.webhooks.read(id);
      return webhook?.withheld === undefined ? undefined : this.enforce(webhook);
    };
    for await (const ids of this.#runtime.store.ids()) {
      const results = await Promise.all(ids.map((id) => reviewOne(id).catch(() => 'unknown')));
      if (results.includes('unknown')) decided = false;
      // The embedded store reads without yielding, and calls must get their turn.
      await sleep(1);
      if (this.#closed) break;
    }
    return decided;
  }
}
