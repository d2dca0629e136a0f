import { Refusal } from '../model/refusal.js';
import type { Wanted } from './balancer.js';
import type { UpstreamCredentials } from './credentials.js';
import { isConnectionReset, noReplica, unusableReply } from './failures.js';
import type { Replica } from './replica.js';
import type { TransportResponse, UpstreamRequest } from './transport.js';
import type { Upstream } from './upstream.js';

interface SendOptions extends Pick<Wanted, 'among' | 'client' | 'isNewWork'> {
  /** The id of the replica that holds the task. While it is one of the agent's, no other is tried. */
  readonly replica?: string;
  /** The caller's token, if the agent's was exchanged for it. */
  readonly subjectToken?: string;
  /** Leaves even a redirect that only adds a slash to the caller. */
  readonly keepRedirects?: boolean;
  /** The request changes nothing, so it may be sent again. */
  readonly isRead?: boolean;
  readonly signal: AbortSignal;
  /** Called for each replica that is tried. */
  prepare(replica: Replica): Promise<UpstreamRequest>;
  /** Called once the request may reach the agent. */
  onSent?(): void;
}

/** The reply must be closed. Until then its replica counts as busy. */
export interface AgentResponse extends Pick<TransportResponse, 'status' | 'headers' | 'close'> {
  readonly body: AsyncIterable<Buffer>;
  readonly replica: Replica;
  /** What was asked, after any redirect. */
  readonly url: string;
  /** By `performance.now()`. */
  readonly sentAt: number;
}

interface Agent {
  readonly upstream: Upstream;
  readonly credentials: UpstreamCredentials;
}

/**
 * The one way to send to an agent, for callers' requests and the gateway's own. It picks the replica and tells it of
 * answers and silence. Another replica is tried only while the request provably never left.
 */
export async function send(agent: Agent, options: SendOptions): Promise<AgentResponse> {
  const { upstream, credentials } = agent;
  const holder = options.replica === undefined ? undefined : upstream.byId(options.replica);
  const tried: Replica[] = [];
  let result: AgentResponse | Refusal | undefined;
  const wanted = { except: tried, among: options.among, client: options.client, isNewWork: options.isNewWork };
  for (let replica = holder ?? upstream.pick(wanted); replica; replica = holder ? undefined : upstream.pick(wanted)) {
    tried.push(replica);
    result = await sendTo(replica, options);
    if (result instanceof Refusal) continue;
    const rejection = result.status === 401 && credentials.rejected(options.subjectToken);
    if (!rejection) return result;
    result.close();
    throw rejection;
  }
  throw result ?? noReplica(upstream.replicas.length);
}

/** Resolves to a Refusal only when the request never left. */
async function sendTo(replica: Replica, options: SendOptions): Promise<AgentResponse | Refusal> {
  const release = replica.acquire();
  try {
    let request = await options.prepare(replica);
    for (let redirects = 0; redirects < 2; redirects++) {
      const sentAt = performance.now();
      const response = await attempt(replica, request, options);
      if (response instanceof Refusal) {
        release();
        return response;
      }
      const { status, headers } = response;
      const url = request.origin + request.path;
      const path = options.keepRedirects ? undefined : slashRedirect(status, headers.location, url);
      if (!path) return { status, headers, body: response, replica, url, sentAt, close: closer(response, release) };
      response.close();
      request = { ...request, path };
    }
    throw unusableReply('the agent redirects in a loop; correct its url or endpoints');
  } catch (error) {
    release();
    throw error;
  }
}

async function attempt(
  replica: Replica,
  request: UpstreamRequest,
  options: SendOptions,
): Promise<TransportResponse | Refusal> {
  const { signal, onSent, isRead } = options;
  signal.throwIfAborted();
  let isSent = false;
  try {
    const response = await replica.transport(request.origin).send(request, signal, () => {
      isSent = true;
      replica.ejection.requestSent();
      onSent?.();
    });
    replica.answered();
    return response;
  } catch (error) {
    if (signal.aborted || !(error instanceof Refusal)) throw error;
    if (!isSent) return error;
    if (!isRead || request.ownConnection || !isConnectionReset(error.cause)) throw error;
    // The agent may have closed an idle connection just as it was used, and others like it may be waiting in the pool.
    return attempt(replica, { ...request, ownConnection: true }, options);
  }
}

/** A function of its own, so that the closure does not keep the request's body alive. */
function closer(response: TransportResponse, release: () => void): () => void {
  return () => {
    response.close();
    release();
  };
}

/**
 * The path to ask instead, when a redirect only adds or drops a trailing slash. A mounted Starlette app answers so
 * without acting on the request, and many clients follow no redirect.
 */
function slashRedirect(status: number, location: unknown, askedUrl: string): string | undefined {
  if (status !== 307 && status !== 308) return undefined;
  const { pathname, search } = new URL(askedUrl);
  const moved = URL.parse(String(location), askedUrl)?.pathname;
  return moved === `${pathname}/` || (moved && `${moved}/` === pathname) ? moved + search : undefined;
}
