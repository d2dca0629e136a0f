import { historyLengthOf, withHistoryLength } from '../../a2a/translate/events.js';
import type { A2aReply, A2aRequest, Task } from '../../a2a/translate/model.js';
import type { CallContext } from '../context.js';
import { inspectorOf } from './occasion.js';
import { readRequest, rewrite } from './request.js';

/**
 * A caller could cut a history inside a secret, whose rest a hook would not know. So the agent is asked for all of it,
 * and `withAskedHistory` cuts it after the check.
 */
export async function askingWholeHistory(context: CallContext): Promise<CallContext> {
  const { call, head, forwarding } = context;
  if (call.dialect.version === '0.1' || (call.list && call.dialect.version !== '1.0')) return context;
  const inspector = inspectorOf(context, 'reply');
  const full = await readRequest(context, inspector.losses);
  const historyLength = historyLengthOf(full);
  if (historyLength === undefined) return context;
  const { params } = full;
  const all = { historyLength: undefined };
  const changed = 'message' in params ? { configuration: { ...params.configuration, ...all } } : all;
  const whole = {
    ...context,
    historyLength,
    call: call.list ? { ...call, list: { ...call.list, ...all } } : call,
    head: { ...head, query: withoutLength(head.query) },
    forwarding: { ...forwarding, query: withoutLength(forwarding.query) },
  };
  await rewrite(whole, { ...full, params: { ...params, ...changed } } as A2aRequest, inspector.losses);
  inspector.countDrops();
  return whole;
}

export function withAskedHistory(reply: A2aReply, { historyLength }: CallContext): A2aReply {
  const cut = (task: Task) => withHistoryLength(task, historyLength);
  const { task, taskPage } = reply;
  if (taskPage) return { taskPage: { ...taskPage, tasks: taskPage.tasks.map(cut) } };
  return task ? { task: cut(task) } : reply;
}

function withoutLength(query: string): string {
  const isLength = (pair: string) =>
    [...new URLSearchParams(pair).keys()].some((key) => /^history_?length$/i.test(key));
  return query
    .split('&')
    .filter((pair) => !isLength(pair))
    .join('&');
}
