import { DIALECTS } from '../../a2a/dialects.js';
import { writeJson } from '../../a2a/json/raw/write.js';
import { parseReply, resultOf } from '../../a2a/json/reply.js';
import { taskAfter } from '../../a2a/translate/events.js';
import { translatedHeaders } from '../../a2a/translate/headers.js';
import { Losses } from '../../a2a/translate/losses.js';
import { readResult } from '../../a2a/translate/read-operations.js';
import { writeResult } from '../../a2a/translate/write-operations.js';
import type { Dialect } from '../../model/call.js';
import type { MetricsSink } from '../../model/metrics-sink.js';
import type { TranslateNotification } from '../../push/deps.js';
import type { Registration } from '../../push/webhook.js';
import type { ServedAgent, Snapshot } from '../../registry/snapshot.js';
import { isObject } from '../../util/json.js';
import { fetchTask } from './fetch-task.js';
import { countLosses } from './translation.js';

/** Less than agents wait for a webhook's answer. */
const FETCH_TIMEOUT_MS = 3_000;

/** A webhook's body depends on the version alone: a whole Task in 0.3's JSON, or one of 1.0's wrapped events. */
export function notificationTranslator(current: () => Snapshot, metrics: MetricsSink): TranslateNotification {
  return async (name, registration, taskId, notification) => {
    const agent = current().agents.get(name);
    if (!agent?.settings.translate) return notification;
    const card = await agent.cards.ensure().catch(() => undefined);
    const replica = registration.replica === undefined ? undefined : agent.upstream.byId(registration.replica);
    const table = replica ? card?.tableOf(replica) : card?.table;
    // Most agents never send a notification again, so it is not refused for want of a card.
    const spoken = table ? table.translationFor(registration) : dialectOf(notification.body);
    const toModern = registration.dialect.version === '1.0';
    if (!spoken || (spoken.version === '1.0') === toModern) return notification;

    const losses = new Losses();
    const version = toModern ? '1.0' : '0.3';
    const method = 'SendStreamingMessage';
    const json = resultOf(parseReply(notification.body));
    let event = readResult(json, { method, dialect: DIALECTS.jsonrpc[spoken.version] }, losses);
    if (!event) {
      metrics.translationDropped(name, 'unknown_event', 1);
      return undefined;
    }
    // A message that names no task stays a message.
    if (!toModern && !event.task && taskId) {
      const task = await fetchNotifiedTask(agent, { ...registration, dialect: spoken }, taskId, losses);
      if (!task) losses.add('task_snapshot');
      event = { task: taskAfter(event, taskId, task) };
    }
    const body = writeJson(writeResult(event, { method, dialect: DIALECTS.jsonrpc[version] }, losses));
    countLosses(metrics, name, losses);
    const own: Record<string, string> = toModern
      ? { 'content-type': 'application/a2a+json', 'a2a-version': version }
      : { 'content-type': 'application/json' };
    return {
      body,
      headers: { ...(translatedHeaders(notification.headers, version) as Record<string, string>), ...own },
    };
  };
}

/** A webhook's task, asked for as the caller who set the webhook. */
export async function fetchNotifiedTask(agent: ServedAgent, registration: Registration, id: string, losses: Losses) {
  // Not askable: the agent shows the task only for its caller's own credential.
  const card = registration.askable && (await agent.cards.ensure().catch(() => undefined));
  if (!card) return undefined;
  const headers = { ...(await agent.credentials.own().catch(() => undefined)), 'user-agent': 'a2a-gateway' };
  const address = { ...registration, id, ownerName: registration.caller?.name };
  return fetchTask(agent, card, address, { headers, signal: AbortSignal.timeout(FETCH_TIMEOUT_MS) }, losses);
}

/** Only 1.0 wraps its notifications. */
export function dialectOf(body: Buffer): Dialect {
  const json = parseReply(body);
  const isWrapped = isObject(json) && ['task', 'message', 'statusUpdate', 'artifactUpdate'].some((key) => key in json);
  return DIALECTS.jsonrpc[isWrapped ? '1.0' : '0.3'];
}
