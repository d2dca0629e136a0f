import { writeJson } from '../../a2a/json/raw/write.js';
import { parseReply, readReply, resultOf } from '../../a2a/json/reply.js';
import type { A2aReply } from '../../a2a/translate/model.js';
import { readResult } from '../../a2a/translate/read-operations.js';
import { writeResult } from '../../a2a/translate/write-operations.js';
import type { MetricsSink } from '../../model/metrics-sink.js';
import type { GuardNotification, TranslateNotification } from '../../push/deps.js';
import type { Notification } from '../../push/store.js';
import { dialectOf } from '../translation/notification.js';
import { withoutEnds } from './ends.js';
import { harmlessHeaders } from './headers.js';
import { Inspector } from './inspector.js';
import { Overlap } from './overlap.js';

/** Checks a relayed notification, and then gives it the version of its webhook. */
export function notificationGuard(translate: TranslateNotification, metrics: MetricsSink): GuardNotification {
  return async ({ agent, webhook: { registration, held }, taskId, share, tally }, notification) => {
    const caller = registration.caller?.name;
    const occasion = { agent, operation: 'PushNotification', caller, taskId, share, metrics, tally };
    const inspector = new Inspector('reply', occasion);
    const overlap = new Overlap(inspector, held);

    function open({ body, headers }: Notification) {
      const call = { method: 'SendStreamingMessage', dialect: dialectOf(body) } as const;
      const event = share.timed(() => readResult(resultOf(parseReply(body)), call, inspector.losses));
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
      const { event, write } = open(notification);
      const notifications: Notification[] = [];
      let reason: string | undefined;
      if (!event) inspector.losses.add('unknown_event');
      for await (const checked of event ? overlap.take(event, dialectOf(notification.body).version !== '1.0') : []) {
        const own = write(checked);
        reason = readReply(parseReply(own.body), 0, agent).reason;
        const shown = await translate(agent.name, registration, taskId ?? '', own);
        if (!shown) continue;
        // A translation may have fetched the whole task.
        const again = shown === own ? undefined : open(shown);
        if (!again) notifications.push(own);
        else if (again.event) {
          const checkedAgain = await inspector.reply(again.event);
          // A Task that was checked here has lost its ends already.
          notifications.push(again.write(checked.task ? checkedAgain : withoutEnds(checkedAgain, inspector.window)));
        }
      }
      return { notifications, reason, held: overlap.state };
    } finally {
      inspector.countDrops();
    }
  };
}
