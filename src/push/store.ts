import { createHash } from 'node:crypto';
import type { TraceRef } from '../model/call-report.js';
import type { Webhook } from './webhook.js';

const FORMAT = 1;

export interface Notification {
  readonly body: Buffer;
  /** The agent's headers that describe the body. */
  readonly headers: Readonly<Record<string, string>>;
  readonly trace?: TraceRef;
}

export interface WebhookChange {
  readonly id: string;
  /** Unset: the webhook is new, or was found to be gone. */
  readonly before?: Webhook;
  /** Unset: remove the webhook and its notifications. */
  readonly after?: Webhook;
  /** The body of the last entry in `after.waiting`. */
  readonly added?: Notification;
}

/** Records and indexes with no policy of their own. Every method rejects while the store is down. */
export interface PushStore {
  read(id: string): Promise<Webhook | undefined>;
  ofTask(agent: string, taskId: string): Promise<Webhook[]>;
  notification(id: string, sequence: number): Promise<Notification | undefined>;
  /**
   * Atomically writes the record and its indexes, and drops the bodies before `after.first`. Does nothing, and answers
   * false, unless the stored revision is still that of `before`. Once it resolves, the change survives this process.
   */
  commit(change: WebhookChange): Promise<boolean>;
  /** The ids of webhooks whose `dueAt` has come, earliest first. */
  due(now: number, limit: number): Promise<string[]>;
  /** Every webhook's id, about a hundred at a time. An id may come twice. */
  ids(): AsyncIterable<string[]>;
  /** The sum of `backlogOf` over an agent's webhooks. */
  backlog(agent: string): Promise<number>;
}

export function encodeWebhook(webhook: Webhook): string {
  return JSON.stringify({ format: FORMAT, ...webhook });
}

export function decodeWebhook(text: string): Webhook {
  const { format, ...webhook } = JSON.parse(text);
  checkFormat(format);
  return webhook;
}

/** A line of JSON, then the body as it came. */
export function encodeNotification({ body, ...head }: Notification): Buffer {
  return Buffer.concat([Buffer.from(`${JSON.stringify({ format: FORMAT, ...head })}\n`), body]);
}

export function decodeNotification(bytes: Buffer): Notification {
  const end = bytes.indexOf('\n');
  const { format, ...head } = JSON.parse(bytes.toString('utf8', 0, end));
  checkFormat(format);
  return { ...head, body: bytes.subarray(end + 1) };
}

function checkFormat(format: unknown): void {
  if (format === FORMAT) return;
  throw new Error(
    `a stored webhook has format ${format}, and this gateway reads format ${FORMAT}: upgrade the gateway`,
  );
}

/** A key for a task that is safe in any store, whatever its id holds. */
export function taskDigest(agent: string, taskId: string): string {
  return createHash('sha256')
    .update(JSON.stringify([agent, taskId]))
    .digest('base64url');
}
