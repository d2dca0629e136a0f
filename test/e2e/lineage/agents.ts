import { randomBytes } from 'node:crypto';
import { scriptedAgent } from '../../support/agents.js';
import { answerTo, saying, taskIn } from '../../support/fleet.js';

export const PUBLIC = { security: { requirements: [] } };

export const spanOf = (traceparent) => traceparent.split('-')[2];

/** What an agent passes on, from the headers that it got. */
export const STYLES = {
  'only traceparent': ({ traceparent }) => ({ traceparent }),
  'its own span': ({ traceparent, tracestate }) => ({
    traceparent: traceparent.replace(spanOf(traceparent), randomBytes(8).toString('hex')),
    tracestate: `vendor=1,${tracestate}`,
  }),
};

export const send = (url, text, headers = {}, ids = {}) => answerTo(url, 'SendMessage', saying(text, ids), { headers });

/**
 * An agent that the test steers. A send's text is the state of its reply, or `message`. One with the text `wait` is
 * answered by the test. `turns` has `{ headers, answer(text) }` for each send, and `tasks` what GetTask returns.
 */
export async function puppet() {
  const turns = [];
  const tasks = new Map();
  const agent = await scriptedAgent(({ json, request, response, result }) => {
    const { message, id } = json.params;
    if (!message) return result(tasks.get(id));
    function answer(text, inputTokens = 10) {
      response.setHeader('traceresponse', request.headers.traceparent);
      response.setHeader('x-correlation-id', spanOf(request.headers.traceparent));
      if (text === 'message') return result({ message: { messageId: 'm', role: 'ROLE_AGENT', parts: [{ text }] } });
      const task = { ...taskIn(text, message.taskId), metadata: { usage: { inputTokens, outputTokens: 1 } } };
      tasks.set(task.id, task);
      result({ task });
    }
    turns.push({ headers: request.headers, answer });
    if (message.parts[0].text !== 'wait') answer(message.parts[0].text);
  });
  return { ...agent, turns, tasks };
}
