import { z } from 'zod';
import { ANONYMOUS_NAME } from '../../../model/caller.js';
import type { TaskTree } from '../../../tasks/lineage/tree.js';
import { SEND_ID_PREFIX } from '../../../tasks/running-send.js';
import { windowStart } from '../../history/window.js';
import type { Actor } from '../../operator/audit.js';
import type { AdminSources } from '../../sources.js';
import { HttpError, unknownTask } from '../errors.js';
import { explain } from '../explain.js';
import { type Api, filter, flag, pageSize, replies } from '../routing.js';
import { taskState } from '../schemas/common.js';
import { taskDetail, taskPage } from '../schemas/task.js';

const MAX_CALLS = 200;
const MAX_EVENTS = 500;

const listSchema = {
  operationId: 'listTasks',
  summary: 'The tasks in the store, latest change first',
  querystring: z.strictObject({
    agent: filter("An agent's name."),
    state: taskState.optional(),
    caller: filter("The owner: a consumer's name, issuer:subject, or (anonymous)."),
    context: filter('A context id.'),
    open: flag('only tasks that have neither finished nor been abandoned.'),
    stuck: flag('only stuck tasks.'),
    unobserved: flag('only unobserved tasks.'),
    abandoned: flag('only abandoned tasks.'),
    recent: flag('only tasks whose status is from the last five minutes, which the figures count.'),
    search: filter('A task id, or words that must all be found in its id, context, agent, caller or state.'),
    limit: pageSize,
    cursor: filter('`next` of the page before.'),
  }),
  response: replies(taskPage),
};

const detailSchema = {
  operationId: 'getTask',
  summary: 'One task, with all that is known to have touched it',
  params: z.object({ agent: z.string(), id: z.string() }),
  querystring: z.object({
    reason: z
      .enum(['ask', 'stored', 'none'])
      .default('ask')
      .describe("ask: get a failure's reason from the agent, unless it is stored. Showing one writes an audit record."),
  }),
  response: replies(taskDetail),
};

function relativesOf({ nodes, self, isPartial }: TaskTree = { nodes: [], self: -1, isPartial: false }) {
  const parent = nodes[nodes[self]?.parent ?? -1];
  return {
    parent: parent && { agent: parent.agent, id: parent.task?.id },
    children: nodes.flatMap(({ agent, task, parent }) =>
      task && parent === self ? [{ agent, id: task.id, state: task.state }] : [],
    ),
    tree: nodes,
    treeIsPartial: isPartial,
  };
}

export function taskRoutes(api: Api, sources: AdminSources): void {
  const { ledger, history } = sources;

  /** Content that cannot be recorded as seen is not shown. */
  const shownTo = (actor: Actor, agent: string, target: string, reason: string) =>
    sources.audit.record(actor, { action: 'read_reason', agent, target }).then(
      () => ({ reason }),
      (error: Error) => ({ noReason: error.message }),
    );

  api.get('/api/tasks', { schema: listSchema }, async ({ query }) => {
    const { agent, state, caller, context, search, limit, cursor } = query;
    const owner =
      caller === ANONYMOUS_NAME ? { anonymous: true } : { caller, callerId: caller && sources.callerId(caller) };
    const wanted = {
      agent,
      state,
      ...owner,
      contextId: context,
      open: query.open === 'true',
      stuck: query.stuck === 'true',
      unobserved: query.unobserved === 'true',
      abandoned: query.abandoned === 'true',
      since: query.recent === 'true' ? windowStart(Date.now()) : undefined,
      search,
    };
    return { ...(await ledger.find(wanted, { limit, cursor })), now: Date.now() };
  });

  api.get('/api/tasks/:agent/:id', { schema: detailSchema }, async ({ params: { agent, id }, query, actor }) => {
    const found = await ledger.get(agent, id, query.reason === 'ask');
    if (!found && id.startsWith(SEND_ID_PREFIX)) {
      throw new HttpError(404, 'This blocking send has ended. If it started a task, that is listed under its own id.');
    }
    if (!found) throw unknownTask();
    const { origin: _origin, reason, ...task } = found;
    const isShown = reason !== undefined && query.reason !== 'none';
    const calls = history.calls((call) => call.taskId === id && call.agent === agent).slice(0, MAX_CALLS);
    const events = history.events(agent, id).slice(0, MAX_EVENTS);
    return {
      ...task,
      ...(isShown && (await shownTo(actor, agent, id, reason))),
      ...relativesOf(await ledger.tree(agent, id)),
      now: Date.now(),
      calls: calls.map(explain).sort((a, b) => a.at - b.at),
      events: events.reverse().map(({ agent: _agent, taskId: _taskId, ...event }) => event),
      deliveries: await sources.deliveries(agent, id),
    };
  });
}
