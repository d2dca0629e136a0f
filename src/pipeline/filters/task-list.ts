import pLimit from 'p-limit';
import { isListParameter, listedTask } from '../../a2a/json/task-list.js';
import { queryPairs } from '../../auth/request-credentials.js';
import type { TaskListQuery } from '../../model/call.js';
import type { PlainReply } from '../../model/http.js';
import { overloaded } from '../../shares/shortages.js';
import type { TaskAddress, TaskList } from '../../tasks/types.js';
import { unusableReply } from '../../upstream/failures.js';
import { type CallContext, isPollable } from '../context.js';
import type { FilterFactory } from '../filter.js';
import { type GetTaskOptions, getTask } from '../get-task.js';
import { upstreamHeaders } from '../request-headers.js';
import { scopeOf } from '../task-scope.js';
import { taskAgentOf } from './tasks.js';

const CONCURRENT_FETCHES = 8;
const REFRESH_TIMEOUT_MS = 5_000;

/** Under ownership, answers ListTasks from a page of the caller's own tasks, each fetched from its agent. */
export const taskListFilter: FilterFactory = (context) => {
  const { call, identity, services } = context;
  const query = call.list;
  if (!query) return undefined;
  return {
    async answer() {
      const page = await services.ledger.list(taskAgentOf(context), call, identity.caller, (tasks) =>
        refresh(context, tasks),
      );
      return page && fetchPage(context, query, page);
    },
  };
};

/** A task that cannot be fetched in time is listed by what is known of it. */
async function refresh(context: CallContext, tasks: readonly TaskAddress[]): Promise<void> {
  const deadline = new AbortController();
  const options = { ...(await optionsFor(context, deadline)), historyLength: 0 };
  const timer = setTimeout(() => deadline.abort(), REFRESH_TIMEOUT_MS);
  const inTurn = pLimit(CONCURRENT_FETCHES);
  await Promise.allSettled(tasks.map((task) => inTurn(fetchTask, context, task, options)));
  clearTimeout(timer);
}

async function fetchPage(context: CallContext, query: TaskListQuery, page: TaskList): Promise<PlainReply> {
  const { route, share, codec, call } = context;
  const stop = new AbortController();
  const lease = share.lease({ evict: () => stop.abort(overloaded()) });
  let size = 0;
  const options: GetTaskOptions = {
    ...(await optionsFor(context, stop)),
    historyLength: query.historyLength,
    onBytes(bytes) {
      size += bytes;
      if (size > route.agent.settings.maxResponseSize) {
        throw unusableReply('a page of tasks is larger than maxResponseSize; lower pageSize or historyLength');
      }
      stop.signal.throwIfAborted();
      if (!lease.resize(size)) throw overloaded();
    },
  };
  const fetchListed = async (task: TaskAddress) => {
    const reply = await fetchTask(context, task, options);
    const matches = reply && (query.state === undefined || query.state === reply.facts.state);
    return matches ? [listedTask(reply.value, query.includeArtifacts)] : [];
  };
  try {
    const inTurn = pLimit(CONCURRENT_FETCHES);
    const tasks = (await Promise.all(page.tasks.map((task) => inTurn(fetchListed, task)))).flat();
    const totalSize = page.totalSize - (page.tasks.length - tasks.length);
    return codec.encodeResult({ tasks, nextPageToken: page.nextPageToken, pageSize: query.pageSize, totalSize }, call);
  } finally {
    stop.abort();
    lease.resize(0);
  }
}

/** The fetches end with the call, or when `stop` is aborted. */
async function optionsFor(context: CallContext, stop: AbortController): Promise<GetTaskOptions> {
  const { downstream, identity, forwarding } = context;
  const { headers } = await upstreamHeaders(context);
  downstream.signal.throwIfAborted();
  downstream.signal.addEventListener('abort', () => stop.abort(downstream.signal.reason));
  // What is left is the credentials that the agent is to see. An id was never checked, because a list takes none.
  const kept = queryPairs(forwarding.query).filter(({ name }) => !isListParameter(name));
  return {
    headers,
    query: kept.map(({ raw }) => raw).join('&'),
    subjectToken: identity.subjectToken,
    signal: stop.signal,
  };
}

/** Fetches a task and tells the ledger. Resolves to nothing for a task that is gone. */
async function fetchTask(context: CallContext, task: TaskAddress, options: GetTaskOptions) {
  const { route, card, call, identity, services } = context;
  const { name } = route.agent;
  const requestedAt = Date.now();
  const { reply, replica } = await getTask(route.agent, card, { ...task, dialect: call.dialect }, options);
  const { facts } = reply;
  if (facts.taskNotFound) {
    await services.ledger.notFound(name, task.id, {
      caller: identity.caller,
      pollable: isPollable(context),
      scope: scopeOf(context),
    });
    return undefined;
  }
  if (facts.kind !== 'task' || facts.taskId !== task.id) {
    throw unusableReply(`asked for a listed task, the agent answered with ${facts.errorCode ?? 'something else'}`);
  }
  await services.ledger.observe(name, facts, { replica, requestedAt });
  return reply;
}
