import pLimit from 'p-limit';
import { queryPairs } from '../auth/presented.js';
import type { TaskListQuery } from '../model/call.js';
import type { JsonObject } from '../model/json.js';
import { foldKey } from '../protocol/fields.js';
import { listedTask, taskListReply } from '../protocol/task-queries.js';
import type { Refresh, TaskAddress, TaskList } from '../tasks/types.js';
import { type AdmittedCall, depart } from './admitted-call.js';
import { unusableReply } from './agent-failure.js';
import { overloaded } from './capacity.js';
import { fetchTask, type TaskFetch } from './fetch-task.js';

const CONCURRENT_FETCHES = 8;
const REFRESH_TIMEOUT_MS = 5_000;
const PROTOCOL_PARAMETER =
  /^(?:(?:task|context)?id|name|parent|status(?:timestampafter)?|page(?:size|token)|historylength|includeartifacts|a2aversion)$/;

/** A task that cannot be fetched in time is listed by what is known of it. */
export function refresher(admitted: AdmittedCall): Refresh {
  return async (tasks) => {
    const { exchange, outgoing } = admitted;
    const { headers } = await depart(admitted);
    exchange.throwIfInterrupted();
    const stop = new AbortController();
    const { signal } = stop;
    const deadline = setTimeout(() => stop.abort(), REFRESH_TIMEOUT_MS);
    exchange.onInterruption = () => stop.abort();
    const fetch = { headers, query: withoutProtocolParameters(outgoing.query), historyLength: 0, signal };
    const inTurn = pLimit(CONCURRENT_FETCHES);
    await Promise.allSettled(
      tasks.map((task) => inTurn(() => (signal.aborted ? undefined : observed(admitted, task, fetch)))),
    );
    clearTimeout(deadline);
  };
}

/** Answers ListTasks from a page of the caller's own tasks, each fetched from its agent. */
export async function serveTaskList(admitted: AdmittedCall, query: TaskListQuery, page: TaskList): Promise<void> {
  const { exchange, route, outgoing } = admitted;
  const stop = new AbortController();
  let size = 0;
  const fetch: TaskFetch = {
    headers: (await depart(admitted)).headers,
    query: withoutProtocolParameters(outgoing.query),
    historyLength: query.historyLength,
    signal: stop.signal,
    received(bytes) {
      size += bytes;
      if (size > route.agent.settings.maxResponseSize) {
        throw unusableReply('a page of tasks is larger than maxResponseSize; lower pageSize or historyLength');
      }
      if (!exchange.holding(size)) throw overloaded();
    },
  };
  exchange.throwIfInterrupted();
  exchange.onInterruption = () => stop.abort();
  const inTurn = pLimit(CONCURRENT_FETCHES);
  const fetched = await Promise.all(
    page.tasks.map((task) => inTurn(fetchListed, admitted, query, task, fetch)),
  ).finally(() => {
    stop.abort();
    exchange.throwIfInterrupted();
  });
  const tasks = fetched.filter((task) => task !== undefined);
  const totalSize = page.totalSize - (fetched.length - tasks.length);
  const body = taskListReply(exchange.call, {
    tasks,
    nextPageToken: page.nextPageToken,
    pageSize: query.pageSize,
    totalSize,
  });
  exchange.send({ status: 200, headers: { 'content-type': 'application/json' }, body });
}

/** Resolves to nothing for a task that is gone, or that no longer matches the filter. */
async function fetchListed(
  admitted: AdmittedCall,
  query: TaskListQuery,
  task: TaskAddress,
  fetch: TaskFetch,
): Promise<JsonObject | undefined> {
  const fetched = await observed(admitted, task, fetch);
  if (!fetched || (query.state !== undefined && query.state !== fetched.event.state)) return undefined;
  return listedTask(fetched.json, query.includeArtifacts);
}

/** Fetches a task and tells the ledger. Resolves to nothing for a task that is gone. */
async function observed(admitted: AdmittedCall, task: TaskAddress, fetch: TaskFetch) {
  const { exchange, route, card, identity, outgoing } = admitted;
  const { agent } = route;
  const { ledger } = exchange.context.services;
  const requestedAt = Date.now();
  const { dialect } = exchange.call;
  const { status, json, event, replica } = await fetchTask(agent, card, { ...task, dialect }, fetch);
  const rejection = status === 401 && agent.credentials.rejected(identity.subjectToken);
  if (rejection) throw rejection;
  if (event.taskNotFound) {
    const pollable = !outgoing.forwardsCredential && !agent.credentials.needsCaller;
    return void (await ledger.notFound(agent.name, task.id, { caller: identity.caller, pollable }));
  }
  if (event.kind !== 'task' || event.taskId !== task.id) {
    throw unusableReply(`asked for a listed task, the agent answered with ${event.errorCode ?? 'something else'}`);
  }
  await ledger.observe(agent.name, event, { replica, requestedAt });
  return { json, event };
}

/** What is left of a query is the credentials that the agent is to see. */
function withoutProtocolParameters(query: string): string {
  // An id among them was never checked, because a list takes none.
  const kept = queryPairs(query).filter(({ name }) => !PROTOCOL_PARAMETER.test(foldKey(name.replace(/\[.*/s, ''))));
  return kept.map(({ raw }) => raw).join('&');
}
