import { writeJson } from '../../a2a/json/raw/write.js';
import { parseReply, readReply, resultOf } from '../../a2a/json/reply.js';
import { Losses } from '../../a2a/translate/losses.js';
import type { A2aReply, Task } from '../../a2a/translate/model.js';
import { readResult } from '../../a2a/translate/read-operations.js';
import { writeResult } from '../../a2a/translate/write-operations.js';
import type { MetricsSink } from '../../model/metrics-sink.js';
import type { GuardNotification, TranslateNotification } from '../../push/deps.js';
import type { Notification } from '../../push/store.js';
import type { Snapshot } from '../../registry/snapshot.js';
import { dialectOf, fetchNotifiedTask } from '../translation/notification.js';
import { harmlessHeaders } from './headers.js';
import { Inspector } from './inspector.js';
import { withoutEnds } from './overlap/ends.js';
import { Overlap, type OverlapState } from './overlap/overlap.js';
import { readModel } from './read-model.js';

/** What is held is stored with the webhook, and written again with each notification. */
const MAX_HELD_BYTES = 1024 * 1024;

/** Checks a relayed notification, and then gives it the version of its webhook. */
export function notificationGuard(
  current: () => Snapshot,
  translate: TranslateNotification,
  metrics: MetricsSink,
): GuardNotification {
  return async ({ agent, webhook, taskId, share, tally, isQueued }, notification) => {
    const { registration, held, first } = webhook;
    const caller = registration.caller?.name;
    const occasion = { agent, operation: 'PushNotification', caller, taskId, share, metrics, tally };
    const inspector = new Inspector('reply', occasion);
    const overlap = new Overlap(inspector, {
      state: (held?.overlap as OverlapState | undefined) ?? {
        isWhole: registration.sentAt !== undefined && first === 0,
      },
      async fetchTask() {
        if (!registration.askable) return webhook.earlierTask as Task | undefined;
        const served = current().agents.get(agent.name);
        return served && taskId ? fetchNotifiedTask(served, registration, taskId, new Losses()) : undefined;
      },
      // A webhook of 0.3 that cannot be sent the whole task gets each chunk as a Task of its own.
      cutsChunks: registration.askable || registration.dialect.version === '1.0',
      hasRoom: (bytes) => bytes <= Math.max(MAX_HELD_BYTES, 1024 * inspector.window),
    });

    async function take(event: A2aReply): Promise<A2aReply[]> {
      // With no task running, a message is the agent's whole answer.
      if (event.message && !taskId) return overlap.takeLast(event);
      const ready = await overlap.take(event, dialectOf(notification.body).version !== '1.0');
      // Only the agent can tell whether this answers a turn, or begins one.
      if (event.message && registration.askable && !overlap.isRunning)
        ready.push(...(await overlap.afterMessage(false)));
      return [...ready, ...overlap.makeRoom()];
    }

    async function open({ body, headers }: Notification) {
      const call = { method: 'SendStreamingMessage', dialect: dialectOf(body) } as const;
      const event = await readModel(body, () => readResult(resultOf(parseReply(body)), call, inspector.losses), share);
      const type = /^application\/a2a\+json\b/.test(headers['content-type'] ?? '') ? 'a2a+json' : 'json';
      const { kept, dropped } = harmlessHeaders(headers, registration.scope?.headers ?? {});
      inspector.dropped('header', dropped);
      const write = (checked: A2aReply): Notification => ({
        body: share.timed(() => writeJson(writeResult(checked, call, inspector.losses))),
        headers: { ...(kept as Record<string, string>), 'content-type': `application/${type}` },
      });
      return { event, write };
    }

    try {
      const { event, write } = await open(notification);
      const notifications: Notification[] = [];
      let reason: string | undefined;
      if (!event) inspector.losses.add('unknown_event');
      for (const checked of event ? await take(event) : []) {
        const own = write(checked);
        reason = readReply(parseReply(own.body), 0, agent).reason;
        const shown = isQueued ? own : await translate(agent.name, registration, taskId ?? '', own);
        if (!shown) continue;
        // A translation may have fetched the whole task.
        const again = shown === own ? undefined : await open(shown);
        if (!again) notifications.push(own);
        else if (again.event) {
          const checkedAgain = await inspector.reply(again.event);
          // Only a Task that was fetched still has its ends.
          const isFetched = !checked.task && registration.askable;
          notifications.push(again.write(isFetched ? withoutEnds(checkedAgain, inspector.window) : checkedAgain));
        }
      }
      const marked = notifications.map((it) => ({ ...it, isChecked: true }));
      return { notifications: marked, reason, held: { overlap: overlap.state } };
    } finally {
      inspector.countDrops();
    }
  };
}
