import { createHash } from 'node:crypto';
import type { Delivery } from '../model/delivery.js';
import type { Notification } from './store.js';
import { backlogOf, counted, EMPTY_QUEUE, oldestEntry, type QueueEntry, type Webhook } from './webhook.js';

const WEBHOOK_FORMAT = 2;
const NOTIFICATION_FORMAT = 1;
const INDEX_BYTES = 800;
const ENTRY_BYTES = 250;

/** Format 1 lists the whole queue and its history in the record. */
type FormatOne = Omit<Webhook, 'queue'> & { waiting: QueueEntry[]; history: Delivery[] };

export function encodeWebhook({ unsaved: _, ...webhook }: Webhook): string {
  return JSON.stringify({ format: WEBHOOK_FORMAT, ...webhook });
}

/** A record of format 1 becomes format 2 at its next commit. */
export function decodeWebhook(text: string): Webhook {
  const { format, ...webhook } = JSON.parse(text);
  if (format === 1) return upgraded(webhook);
  checkFormat(format, WEBHOOK_FORMAT);
  return webhook;
}

function upgraded({ waiting, history, ...webhook }: FormatOne): Webhook {
  const entries = [...history.map(({ webhook: _, ...delivery }) => ({ ...delivery, size: 0 })), ...waiting];
  const historyFrom = webhook.first - history.length;
  return {
    ...webhook,
    queue: { ...waiting.reduce((queue, entry) => counted(queue, entry, 1), EMPTY_QUEUE), head: waiting[0] },
    historyFrom,
    unsaved: Object.fromEntries(entries.map((entry, nth) => [historyFrom + nth, entry])),
  };
}

/** About what a webhook takes in either store, with its indexes, history and queue. */
export function storedBytes(webhook: Webhook): number {
  const history = (webhook.first - oldestEntry(webhook)) * ENTRY_BYTES;
  return encodeWebhook(webhook).length + INDEX_BYTES + history + backlogOf(webhook);
}

/** The entries that a commit stores, as JSON. */
export function encodeUnsaved(webhook: Webhook): [sequence: number, text: string][] {
  return Object.entries(webhook.unsaved ?? {})
    .filter(([sequence]) => Number(sequence) >= oldestEntry(webhook))
    .map(([sequence, entry]) => [Number(sequence), JSON.stringify(entry)]);
}

/** A line of JSON, then the body as it came. */
export function encodeNotification({ body, ...head }: Notification): Buffer {
  return Buffer.concat([Buffer.from(`${JSON.stringify({ format: NOTIFICATION_FORMAT, ...head })}\n`), body]);
}

export function decodeNotification(bytes: Buffer): Notification {
  const end = bytes.indexOf('\n');
  const { format, ...head } = JSON.parse(bytes.toString('utf8', 0, end));
  checkFormat(format, NOTIFICATION_FORMAT);
  return { ...head, body: bytes.subarray(end + 1) };
}

function checkFormat(format: unknown, known: number): void {
  if (format === known) return;
  throw new Error(`a stored webhook has format ${format}, and this gateway reads format ${known}: upgrade the gateway`);
}

/** A key for a task that is safe in any store, whatever its id holds. */
export function taskDigest(agent: string, taskId: string): string {
  return createHash('sha256')
    .update(JSON.stringify([agent, taskId]))
    .digest('base64url');
}
