import { z } from 'zod';
import type { AdminSources } from '../sources.js';
import { explain } from './explain.js';
import { type Api, filter, NotFound, pageSize, replies } from './routing.js';
import { taskDetail, taskPage, taskState } from './schemas.js';

const MAX_CALLS = 200;
const MAX_EVENTS = 500;

const listSchema = {
  operationId: 'listTasks',
  summary: 'The tasks in the store, latest change first',
  querystring: z.strictObject({
    agent: filter("An agent's name."),
    state: taskState.optional(),
    caller: filter("The owner: a consumer's name, or issuer:subject."),
    context: filter('A context id.'),
    stuck: z.enum(['true', 'false']).optional().describe('true: only stuck tasks.'),
    search: filter('A task id, or part of one.'),
    limit: pageSize,
    cursor: filter('`next` of the page before.'),
  }),
  response: replies(taskPage),
};

const detailSchema = {
  operationId: 'getTask',
  summary: 'One task, with all that is known to have touched it',
  params: z.object({ agent: z.string(), id: z.string() }),
  response: replies(taskDetail),
};

export function taskRoutes(api: Api, sources: AdminSources): void {
  const { ledger, history } = sources;

  api.get('/api/tasks', { schema: listSchema }, async ({ query }) => {
    const { agent, state, caller, context, stuck, search, limit, cursor } = query;
    const callerId = caller && sources.callerId(caller);
    const wanted = { agent, state, caller, callerId, contextId: context, stuck: stuck === 'true', search };
    return ledger.find(wanted, { limit, cursor });
  });

  api.get('/api/tasks/:agent/:id', { schema: detailSchema }, async ({ params: { agent, id } }) => {
    const found = await ledger.get(agent, id);
    if (!found) {
      throw new NotFound('The gateway knows no such task. It did not pass through here, or its retention ran out.');
    }
    const { origin: _origin, ...task } = found;
    const calls = history.calls((call) => call.taskId === id && call.agent === agent).slice(0, MAX_CALLS);
    const events = history.events(agent, id).slice(0, MAX_EVENTS);
    return {
      ...task,
      calls: calls.map(explain).sort((a, b) => a.at - b.at),
      events: events.reverse().map(({ agent: _agent, taskId: _taskId, ...event }) => event),
      deliveries: await sources.deliveries(agent, id),
    };
  });
}
