import type { AgentSettings } from '../config/settings.js';
import { type Logger, messageOf } from '../model/logger.js';
import type { MetricsSink } from '../model/metrics-sink.js';
import { Refusal } from '../model/refusal.js';
import { type PushConfig, readPushConfig } from '../protocol/push-config.js';
import { keyedLimit } from './keyed-limit.js';
import type { Notification, PushStore } from './store.js';
import { settled, type Webhook } from './webhook.js';

const MAX_COMMIT_TRIES = 50;

/** Reads and changes stored webhooks. A store failure is counted, and thrown as a Refusal. */
export class Webhooks {
  readonly #oneAtATime = keyedLimit(1);

  constructor(
    private readonly store: PushStore,
    private readonly monitor: MetricsSink,
    private readonly log: Logger,
    private readonly worker: () => { interrupt(id: string): void; wake(id: string): void },
  ) {}

  read(id: string): Promise<Webhook | undefined> {
    return this.guard('read', this.store.read(id));
  }

  /** Oldest first. */
  async ofTask(agent: string, taskId: string): Promise<Webhook[]> {
    const webhooks = await this.guard('read', this.store.ofTask(agent, taskId));
    return webhooks.sort((a, b) => a.createdAt - b.createdAt || a.id.localeCompare(b.id));
  }

  head(webhook: Webhook): Promise<Notification | undefined> {
    return this.guard('read', this.store.notification(webhook.id, webhook.first));
  }

  backlog(agent: string): Promise<number> {
    return this.guard('read', this.store.backlog(agent));
  }

  async create(webhook: Webhook): Promise<void> {
    await this.guard('write', this.store.commit({ id: webhook.id, after: webhook }));
  }

  /** Removes a webhook unless it has changed since it was read. With none, clears what an expired one left behind. */
  async remove(id: string, before: Webhook | undefined): Promise<void> {
    await this.guard('write', this.store.commit({ id, before }));
  }

  /**
   * Applies `change` to the latest record, again if another gateway wrote first. Resolves to what it wrote: nothing if
   * the webhook is gone or `change` returned nothing.
   */
  update(id: string, change: (webhook: Webhook) => Webhook | undefined, added?: Notification) {
    return this.#oneAtATime(id, async (): Promise<Webhook | undefined> => {
      for (let tries = 0; tries < MAX_COMMIT_TRIES; tries++) {
        const before = await this.read(id);
        const changed = before && change(before);
        if (!changed) return undefined;
        const after = { ...changed, revision: before.revision + 1 };
        if (await this.guard('write', this.store.commit({ id, before, after, added }))) return after;
      }
      throw unavailable('other gateways kept changing the webhook');
    });
  }

  /** Drops the notifications that wait, along with another change. Resolves to the webhook as it was. */
  async cancel(id: string, change: Partial<Webhook>, problem?: string): Promise<Webhook | undefined> {
    let before: Webhook | undefined;
    const after = await this.update(id, (webhook) => {
      before = webhook;
      const dropped = settled({ ...webhook, problem: problem ?? webhook.problem }, 'canceled', Date.now());
      return { ...dropped, ...change };
    });
    if (!after) return undefined;
    for (const _ of before?.waiting ?? []) this.monitor.pushNotification(after.agent, 'canceled');
    return before;
  }

  /** Erases a webhook's config and stops its deliveries. Resolves to the webhook as it was, unless it had ended. */
  async end({ id, agent, taskId }: Webhook, problem?: string): Promise<Webhook | undefined> {
    // First, so that it stops even if the store is down; and last, for an attempt that began in between.
    this.worker().interrupt(id);
    const before = await this.cancel(id, { withheld: undefined }, problem);
    this.worker().interrupt(id);
    // Another webhook with the same URL may be waiting for this one's queue to empty.
    if (taskId !== undefined && before?.waiting.length) {
      for (const other of await this.ofTask(agent, taskId)) if (other.waiting.length > 0) this.worker().wake(other.id);
    }
    return before?.withheld === undefined ? undefined : before;
  }

  /** For bookkeeping that must not cost a caller the reply that the agent has already given. */
  async tolerate(work: Promise<unknown>): Promise<void> {
    try {
      await work;
    } catch (error) {
      this.log.warn({ problem: problemOf(error) }, 'a webhook record could not be updated');
    }
  }

  async guard<T>(operation: 'read' | 'write', work: Promise<T>): Promise<T> {
    try {
      return await work;
    } catch (error) {
      this.monitor.storeError(operation);
      throw unavailable(messageOf(error));
    }
  }
}

/** The caller's own config. A deleted webhook has none. */
export function configOf({ withheld }: Webhook): PushConfig | undefined {
  return withheld === undefined ? undefined : readPushConfig(JSON.parse(withheld));
}

/** The expiry of a webhook that was used just now. */
export function renewedExpiry({ tasks, push }: AgentSettings): number {
  return Date.now() + Math.max(tasks.retention, push.giveUpAfter);
}

/** An error as the operator should read it. */
export function problemOf(error: unknown): string {
  return (error instanceof Refusal && error.detail) || messageOf(error);
}

function unavailable(detail: string): Refusal {
  return new Refusal('STORE_UNAVAILABLE', "The gateway's store of push notifications is unavailable. Try again.", {
    headers: { 'retry-after': '1' },
    detail,
  });
}
