import { randomUUID } from 'node:crypto';
import { scriptedAgent } from '../../support/agents.js';
import { sendJson } from '../../support/http.js';

/**
 * A 1.0 JSON-RPC agent that shows a task only to a request with the same tenant and `scopedBy` headers as its send.
 * A send starts a working task named by its text, and waits for `finish` unless it asks to return at once.
 */
export async function scopingAgent(scopedBy, card = {}) {
  const tasks = new Map();
  const counts = { started: 0, completed: 0, failed: 0, rejected: 0, forgotten: 0 };
  const agent = await scriptedAgent(async ({ request, json, response, result }) => {
    const { method, params } = json;
    const scope = JSON.stringify([params.tenant, ...scopedBy.map((name) => request.headers[name])]);
    const fail = (code) => sendJson(response, { jsonrpc: '2.0', id: json.id, error: { code, message: 'No' } });
    if (method === 'GetTask') {
      if (self.isFailing) return fail(-32603);
      const found = tasks.get(params.id);
      return found?.scope === scope ? result(found.task) : fail(-32001);
    }
    const id = params.message.taskId ?? params.message.parts[0].text;
    const entry = {
      scope,
      task: { id, contextId: tasks.get(id)?.task.contextId ?? randomUUID(), status: statusOf('WORKING') },
    };
    if (!tasks.get(id)?.task.status.state.endsWith('REQUIRED')) counts.started++;
    tasks.set(id, entry);
    const event = (value) => `data: ${JSON.stringify({ jsonrpc: '2.0', id: json.id, result: value })}\n\n`;
    if (method === 'SendStreamingMessage') {
      response.writeHead(200, { 'content-type': 'text/event-stream' }).write(event({ task: entry.task }));
      entry.reply = () => response.end(event({ task: entry.task }));
    } else if (params.configuration?.returnImmediately) result({ task: entry.task });
    else Object.assign(entry, { reply: () => result({ task: entry.task }), decline: fail });
  }, card);

  const self = {
    ...agent,
    tasks,
    counts,
    /** Answers every GetTask with an internal error. */
    isFailing: false,
    finish(id, state, reason?) {
      const entry = tasks.get(id);
      const message = reason && { messageId: 'why', role: 'ROLE_AGENT', parts: [{ text: reason }] };
      entry.task.status = { ...statusOf(state), message };
      if (state.toLowerCase() in counts) counts[state.toLowerCase()]++;
      entry.reply?.();
    },
    /** Drops every connection and every task. A task that no reply has named is known to nobody else, so it is not counted. */
    async restart(whileDown) {
      await agent.stop();
      for (const [id, { task, decline }] of tasks) {
        if (task.status.state !== 'TASK_STATE_WORKING') continue;
        if (decline) counts.started--;
        else self.forget(id);
      }
      tasks.clear();
      await whileDown();
      await agent.start();
    },
    /** Loses one task. */
    forget(id) {
      if (tasks.get(id).task.status.state === 'TASK_STATE_WORKING') counts.forgotten++;
      tasks.delete(id);
    },
  };
  return self;
}

let stampedAt = 0;

/** No two statuses share a timestamp. */
function statusOf(state) {
  stampedAt = Math.max(stampedAt + 1, Date.now());
  return { state: `TASK_STATE_${state}`, timestamp: new Date(stampedAt).toISOString() };
}

export const AT_ONCE = { configuration: { returnImmediately: true } };
