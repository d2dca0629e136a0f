import type { TraceRef } from '../model/call-report.js';
import type { AccessRecord } from '../model/caller.js';
import type { Delivery } from '../model/delivery.js';
import type { MetricsSink } from '../model/metrics-sink.js';
import { causeOf, Refusal } from '../model/refusal.js';
import { type Logger, messageOf } from '../util/logger.js';
import { keyedLimit } from '../util/per-key.js';
import { canceled, deliveryOf, HISTORY_LENGTH, oldestEntry, type QueueEntry, type Webhook } from './webhook.js';

const MAX_COMMIT_TRIES = 50;
const MAX_ACCESS_BYTES = 16 * 1024;

export interface Notification {
  readonly body: Buffer;
  /** The agent's headers that describe the body. */
  readonly headers: Readonly<Record<string, string>>;
  readonly trace?: TraceRef;
  /** Whether guardrails have seen it. */
  readonly isChecked?: boolean;
}

export interface WebhookChange {
  readonly id: string;
  /** Unset: the webhook is new, or was found to be gone. */
  readonly before?: Webhook;
  /** Unset: remove the webhook and its notifications. */
  readonly after?: Webhook;
  /** The body of the last notification in `after`'s queue. */
  readonly added?: Notification;
}

/** Records and indexes with no policy of their own. Every method rejects while the store is down. */
export interface PushStore {
  read(id: string): Promise<Webhook | undefined>;
  ofTask(agent: string, taskId: string): Promise<Webhook[]>;
  /** `count` entries, from the sequence number `from`. */
  entries(id: string, from: number, count: number): Promise<(QueueEntry | undefined)[]>;
  notification(id: string, sequence: number): Promise<Notification | undefined>;
  /**
   * Atomically writes the record, its indexes and its unsaved entries, and drops the bodies before `after.first` and the
   * entries before `oldestEntry(after)`. Does nothing, and answers false, unless the stored revision is still that of
   * `before`. Once it resolves, the change survives this process.
   */
  commit(change: WebhookChange): Promise<boolean>;
  /** The ids of webhooks whose `dueAt` has come, earliest first. */
  due(now: number, limit: number): Promise<string[]>;
  /** Every webhook's id, about a hundred at a time. An id may come twice. */
  ids(): AsyncIterable<string[]>;
  /** About `size` webhooks, each with the number of stored ones that it stands for. */
  sample(size: number): Promise<{ id: string; weight: number }[]>;
  /** The sum of `backlogOf` over an agent's webhooks. */
  backlog(agent: string): Promise<number>;
}

/** Reads and changes stored webhooks. A store failure is counted, and becomes a Refusal. */
export class WebhookRepository {
  readonly #deps: { readonly store: PushStore; readonly metrics: MetricsSink; readonly log: Logger };
  readonly #oneAtATime = keyedLimit(1);

  constructor(deps: { store: PushStore; metrics: MetricsSink; log: Logger }) {
    this.#deps = deps;
  }

  read(id: string): Promise<Webhook | undefined> {
    return this.query((store) => store.read(id));
  }

  /** Oldest first. */
  async ofTask(agent: string, taskId: string): Promise<Webhook[]> {
    const webhooks = await this.query((store) => store.ofTask(agent, taskId));
    return webhooks.sort((a, b) => a.createdAt - b.createdAt || a.id.localeCompare(b.id));
  }

  async entries({ id, unsaved }: Webhook, from: number, count: number): Promise<(QueueEntry | undefined)[]> {
    const stored = count > 0 ? await this.query((store) => store.entries(id, from, count)) : [];
    return stored.map((entry, nth) => unsaved?.[from + nth] ?? entry);
  }

  /** The last notifications that are settled, and the first that wait. */
  async deliveries(webhook: Webhook): Promise<Delivery[]> {
    const from = Math.max(oldestEntry(webhook), webhook.historyFrom ?? 0);
    const count = webhook.first - from + Math.min(webhook.queue.length, HISTORY_LENGTH);
    const entries = await this.entries(webhook, from, count);
    return entries.flatMap((entry, nth) => (entry ? [deliveryOf(webhook, from + nth, entry)] : []));
  }

  commit(change: WebhookChange): Promise<boolean> {
    return this.query((store) => store.commit(change), 'write');
  }

  /**
   * Applies `change` to the latest record, again if another gateway wrote first. Resolves to what it wrote: nothing if
   * the webhook is gone or `change` returned nothing.
   */
  update(
    id: string,
    change: (webhook: Webhook) => Promise<Webhook | undefined> | Webhook | undefined,
    added?: Notification,
  ) {
    return this.#oneAtATime(id, async (): Promise<Webhook | undefined> => {
      for (let tries = 0; tries < MAX_COMMIT_TRIES; tries++) {
        const before = await this.read(id);
        const changed = before && (await change(before));
        if (!changed) return undefined;
        const after = { ...changed, revision: before.revision + 1 };
        if (await this.commit({ id, before, after, added })) return { ...after, unsaved: undefined };
      }
      throw unavailable('other gateways kept changing the webhook');
    });
  }

  /** Drops the notifications that wait, along with another change. Resolves to the webhook as it was. */
  async cancel(
    id: string,
    change: (webhook: Webhook) => Partial<Webhook>,
    problem?: string,
  ): Promise<Webhook | undefined> {
    let before: Webhook | undefined;
    const after = await this.update(id, (webhook) => {
      before = webhook;
      const emptied = canceled({ ...webhook, problem: problem ?? webhook.problem }, Date.now());
      return { ...emptied, ...change(emptied) };
    });
    if (!after || !before) return undefined;
    for (let nth = 0; nth < before.queue.length; nth++) this.#deps.metrics.pushNotification(after.agent, 'canceled');
    return before;
  }

  /** Logs a failure in place of rejecting, so that the caller still gets the agent's reply. */
  async bestEffort(work: Promise<unknown>): Promise<void> {
    const { log } = this.#deps;
    await work.catch((error) => log.warn({ problem: causeOf(error) }, 'a webhook record could not be updated'));
  }

  async query<T>(work: (store: PushStore) => Promise<T>, operation: 'read' | 'write' = 'read'): Promise<T> {
    try {
      return await work(this.#deps.store);
    } catch (error) {
      this.#deps.metrics.storeError(operation);
      throw unavailable(messageOf(error));
    }
  }
}

function unavailable(detail: string): Refusal {
  return new Refusal('STORE_UNAVAILABLE', "The gateway's store of push notifications is unavailable. Try again.", {
    headers: { 'retry-after': '1' },
    detail,
  });
}

/** Throws a Refusal. Keeping only some of the claims would let a later check reach a wrong result. */
export function checkAccessSize(access: AccessRecord = {}): void {
  if (Buffer.byteLength(JSON.stringify(access)) <= MAX_ACCESS_BYTES) return;
  const limit = `A webhook is stored with its caller's claims, which may take at most ${MAX_ACCESS_BYTES} bytes.`;
  throw new Refusal('INVALID_PARAMS', `${limit} Use a token with fewer claims.`);
}
