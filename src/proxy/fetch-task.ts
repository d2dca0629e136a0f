import type { IncomingHttpHeaders } from 'node:http';
import type { ServedCard } from '../cards/agent-cards.js';
import type { AgentEvent } from '../model/agent-event.js';
import { parseReply, readError, readReply } from '../protocol/reply.js';
import { getTaskRequest } from '../protocol/task-queries.js';
import type { PollAgent, TaskAddress } from '../tasks/types.js';
import { agentFailure, unusableReply } from './agent-failure.js';
import type { ServedAgent, Snapshot } from './snapshot.js';
import { endpointTarget, slashRedirect } from './targets.js';

const FETCH_TIMEOUT_MS = 30_000;

export interface TaskFetch {
  readonly headers: IncomingHttpHeaders;
  readonly query: string;
  readonly historyLength?: number;
  readonly signal?: AbortSignal;
  /** Told of each chunk's size. It may throw, to stop the fetch. */
  received?(bytes: number): void;
}

export interface FetchedTask {
  readonly status: number;
  readonly json: unknown;
  readonly event: AgentEvent;
  readonly replica: string;
}

/** Gets one task from the replica that holds it, in a request of the gateway's own. */
export async function fetchTask(
  agent: Pick<ServedAgent, 'upstream' | 'settings'>,
  card: ServedCard,
  task: TaskAddress,
  fetch: TaskFetch,
) {
  const replica = agent.upstream.byId(task.replica ?? '') ?? agent.upstream.pick();
  if (!replica) throw agentFailure(new Error('the agent has no url'), false);
  const request = getTaskRequest(task.dialect, {
    id: task.id,
    tenant: task.tenant,
    historyLength: fetch.historyLength,
  });
  const query = [request.query, fetch.query].filter(Boolean).join('&');
  const target = endpointTarget(card, task, replica, request.path, query);
  const ask = (path: string) =>
    replica.dispatcher(target.origin).request({
      method: request.httpMethod,
      path,
      headers: { ...fetch.headers, ...request.headers, 'accept-encoding': 'identity' },
      body: request.body,
      headersTimeout: FETCH_TIMEOUT_MS,
      bodyTimeout: FETCH_TIMEOUT_MS,
      signal: fetch.signal,
    });
  try {
    let reply = await ask(target.path);
    const moved = slashRedirect(reply.statusCode, reply.headers.location, target.origin + target.path);
    if (moved) reply = await reply.body.dump().then(() => ask(moved));
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of reply.body) {
      size += chunk.length;
      if (size > agent.settings.maxResponseSize) throw unusableReply('a task is larger than maxResponseSize');
      fetch.received?.(chunk.length);
      chunks.push(chunk);
    }
    const json = parseReply(Buffer.concat(chunks));
    const event = reply.statusCode >= 300 ? readError(json, size, reply.statusCode) : readReply(json, size);
    return { status: reply.statusCode, json, event, replica: replica.id } satisfies FetchedTask;
  } catch (error) {
    throw agentFailure(error, false);
  }
}

/** How the ledger asks about tasks that nobody came back for. */
export function agentAsker(current: () => Snapshot): PollAgent {
  return async (name, task) => {
    const agent = current().agents.get(name);
    if (!agent || agent.credentials.needsCaller) return 'cannot_ask';
    const card = await agent.cards.ensure();
    const headers = { ...(await agent.credentials.own()), 'user-agent': 'a2a-gateway follow-up' };
    const signal = AbortSignal.timeout(FETCH_TIMEOUT_MS);
    const { status, event } = await fetchTask(agent, card, task, { headers, query: '', historyLength: 0, signal });
    if (event.kind === 'task') return event;
    if (event.taskNotFound) return 'gone';
    if (status === 401) agent.credentials.rejected();
    if (status >= 500 || status === 429 || event.errorCode === -32603)
      throw new Error(`GetTask failed with ${event.errorCode}`);
    return 'cannot_ask';
  };
}
