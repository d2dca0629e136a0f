import { CODECS } from '../a2a/codecs.js';
import type { CardSnapshot } from '../cards/snapshot.js';
import type { HeaderMap } from '../model/http.js';
import { Refusal } from '../model/refusal.js';
import type { ServedAgent, Snapshot } from '../registry/snapshot.js';
import type { PollAgent, TaskAddress } from '../tasks/types.js';
import { send } from '../upstream/client.js';
import { unusableReply } from '../upstream/failures.js';
import { ByteList } from '../util/byte-list.js';
import { callerHeader } from './request-headers.js';
import { endpointTarget } from './targets.js';

const TIMEOUT_MS = 30_000;

export interface GetTaskOptions {
  readonly headers: HeaderMap;
  readonly query?: string;
  readonly subjectToken?: string;
  readonly historyLength?: number;
  readonly signal: AbortSignal;
  /** Told of each chunk's size. It may throw, to stop the request. */
  onBytes?(bytes: number): void;
}

/** Gets one task from the replica that holds it, in a request of the gateway's own: for a list, a follow-up or doctor. */
export async function getTask(
  agent: Pick<ServedAgent, 'upstream' | 'credentials' | 'settings'>,
  card: CardSnapshot,
  task: TaskAddress,
  options: GetTaskOptions,
) {
  const { signal, subjectToken, historyLength } = options;
  const codec = CODECS[task.dialect.binding];
  const request = codec.encodeGetTask({ ...task, historyLength });
  const query = [request.query, options.query].filter(Boolean).join('&');
  const headers = { ...options.headers, ...request.headers, 'accept-encoding': 'identity' };
  const response = await send(agent, {
    replica: task.replica,
    subjectToken,
    signal,
    async prepare(replica) {
      const { origin, path } = endpointTarget(card, task, replica, request.path, query);
      return { method: request.method, origin, path, headers, body: request.body, timeoutMs: TIMEOUT_MS };
    },
  });
  try {
    const body = new ByteList();
    for await (const chunk of response.body) {
      body.add(chunk);
      if (body.size > agent.settings.maxResponseSize) throw unusableReply('a task is larger than maxResponseSize');
      options.onBytes?.(chunk.length);
    }
    const { status, replica } = response;
    return { status, replica: replica.id, reply: codec.decodeReply(status, body.take(), {}) };
  } finally {
    response.close();
  }
}

/** How the ledger asks about tasks that nobody came back for. */
export function agentPoller(current: () => Snapshot): PollAgent {
  return async (name, task) => {
    const agent = current().agents.get(name);
    if (!agent || agent.credentials.needsCaller) return 'cannot_ask';
    const card = await agent.cards.ensure();
    // An agent that keeps callers apart finds a task only for the caller who started it.
    const headers = {
      ...(await agent.credentials.own()),
      ...callerHeader(task.ownerName),
      'user-agent': 'a2a-gateway follow-up',
    };
    const options = { headers, historyLength: 0, signal: AbortSignal.timeout(TIMEOUT_MS) };
    try {
      const { status, reply } = await getTask(agent, card, task, options);
      const { kind, taskNotFound, errorCode } = reply.facts;
      if (kind === 'task') return reply.facts;
      if (taskNotFound) return 'gone';
      if (status >= 500 || status === 429 || errorCode === -32603) throw new Error(`GetTask failed with ${errorCode}`);
    } catch (error) {
      if (!(error instanceof Refusal && error.reason === 'UPSTREAM_AUTH_FAILED')) throw error;
    }
    return 'cannot_ask';
  };
}
