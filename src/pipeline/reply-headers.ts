import ipaddr from 'ipaddr.js';
import type { ReplyHeaders } from '../model/http.js';
import type { AgentResponse } from '../upstream/client.js';
import { unbracketed } from '../util/url.js';
import type { CallContext } from './context.js';
import { connectionOptions, HOP_BY_HOP } from './request-headers.js';
import { targetOf } from './targets.js';

const NEVER_RETURNED = new Set([...HOP_BY_HOP, 'alt-svc', 'content-length']);
const LISTS = ['vary', 'ratelimit', 'ratelimit-policy'];
const INTERNAL_NAME = /^[^.]*$|\.(?:local|localhost|internal|svc|lan)\.?$/;

/** The agent's reply headers that the caller may see. CORS is the gateway's to decide. */
export function callerHeaders(context: CallContext, response: AgentResponse): ReplyHeaders {
  const { headers } = response;
  const hopOnly = connectionOptions(headers);
  const returned: ReplyHeaders = {};
  for (const name in headers) {
    if (NEVER_RETURNED.has(name) || hopOnly?.includes(name) || name.startsWith('access-control-')) continue;
    // A send's span id would let its caller add to its tree, and middleware echoes it under many names.
    if (context.lineage?.isShownIn(String(headers[name]))) continue;
    const isLocation = name === 'location' || name === 'content-location';
    const value = isLocation ? publicLocation(String(headers[name]), context, response) : headers[name];
    if (value !== undefined) returned[name] = value;
  }
  return returned;
}

/** A reply's headers with the gateway's own added. In a list, the agent's entries stay, and come first. */
export function withOwnHeaders(headers: ReplyHeaders, own: ReplyHeaders): ReplyHeaders {
  const all = Object.assign({}, headers, own);
  for (const name of LISTS) if (headers[name] && own[name]) all[name] = `${headers[name]}, ${own[name]}`;
  return all;
}

function publicLocation(location: string, context: CallContext, response: AgentResponse): string | undefined {
  const asked = new URL(response.url);
  const url = URL.parse(location, asked.href);
  if (!url) return undefined;
  const { hostname } = url;
  const ownHosts = [asked, ...context.route.agent.upstream.replicas.map((replica) => replica.base)];
  if (ownHosts.some((own) => own.hostname === hostname)) {
    return url.host === asked.host ? publicUrlOf(url, context, response) : undefined;
  }
  const address = unbracketed(hostname);
  const isInternal = ipaddr.isValid(address)
    ? ipaddr.process(address).range() !== 'unicast'
    : INTERNAL_NAME.test(hostname);
  return isInternal ? undefined : url.href;
}

/** The public URL for one of the agent's own, if the route that was called serves it. */
function publicUrlOf(url: URL, context: CallContext, { replica }: AgentResponse): string | undefined {
  const { kind, publicBase } = context.route;
  if (kind !== 'rest' && kind !== 'passthrough') return undefined;
  const { base } = targetOf(context, replica);
  if (url.pathname !== base && !url.pathname.startsWith(`${base}/`)) return undefined;
  return publicBase + (kind === 'rest' ? '/rest' : '') + url.pathname.slice(base.length) + url.search + url.hash;
}
