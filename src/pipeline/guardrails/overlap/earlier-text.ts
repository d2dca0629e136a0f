import { isActive } from '../../../a2a/translate/events.js';
import { Losses } from '../../../a2a/translate/losses.js';
import type { Part, Task } from '../../../a2a/translate/model.js';
import { isSend } from '../../../model/call.js';
import type { CallContext } from '../../context.js';
import { forwardedHeaders } from '../../request-headers.js';
import { fetchTask } from '../../translation/fetch-task.js';
import { foreignQuery } from '../../translation/translation.js';
import { inspectorOf } from '../occasion.js';
import { joined, MEDIA, wholeCut, withContent } from '../text.js';
import { contentIn, messagesOf } from './seams.js';

/** It is stored with the webhook, and written again with each notification. */
const MAX_STORED_CHARACTERS = 64 * 1024;

/** A task as its agent shows it to this call's caller. */
export async function fetchCallersTask(context: CallContext, id: string | undefined, replica: string | undefined) {
  if (!id) return undefined;
  const { route, card, call, identity, forwarding, downstream, share } = context;
  const [{ agent }, { dialect, tenant }, { subjectToken, caller }] = [route, call, identity];
  const headers = { ...forwardedHeaders(context), ...(await agent.credentials.headers(subjectToken)) };
  const options = { headers, query: foreignQuery(forwarding.query), subjectToken, signal: downstream.signal, share };
  return fetchTask(agent, card, { id, dialect, tenant, replica, ownerName: caller?.name }, options, new Losses());
}

/** As much of the call's task as a new webhook's notifications may go on from. Undefined if that cannot be had. */
export async function earlierTask(context: CallContext, replica: string | undefined): Promise<Task | undefined> {
  const inspector = inspectorOf(context, 'reply');
  try {
    const task = await fetchCallersTask(context, context.call.taskId, replica);
    // A send has yet to set its webhook, and a running task may write more before it does.
    if (!task || (isSend(context.call.method) && isActive(task.status.state))) return undefined;
    const whole = textOnly(task, Number.POSITIVE_INFINITY);
    const { task: checked = whole } = await inspector.reply({ task: whole });
    // In a text with no secret, only the end can be the start of one.
    const isHarmless = MEDIA.every((medium) => contentIn(checked, medium) === contentIn(whole, medium));
    const kept = isHarmless ? textOnly(task, 2 * inspector.window) : whole;
    return JSON.stringify(kept).length <= MAX_STORED_CHARACTERS ? kept : undefined;
  } catch {
    // The webhook's first window is then withheld, which is no reason to refuse the call.
    return undefined;
  }
}

/** The last `length` characters and bytes of each artifact, and of the agent's messages. */
function textOnly(task: Task, length: number): Task {
  const endsOf = (parts: readonly Part[]) =>
    MEDIA.flatMap((medium) => {
      const content = joined(parts, medium);
      return content ? withContent({}, medium, content.slice(wholeCut(content, content.length - length))) : [];
    });
  return {
    id: task.id,
    status: { state: task.status.state },
    artifacts: task.artifacts?.map(({ artifactId, parts }) => ({ artifactId, parts: endsOf(parts) })),
    history: [{ role: 'ROLE_AGENT', parts: endsOf(messagesOf(task).flatMap(({ parts }) => parts)) }],
  };
}
