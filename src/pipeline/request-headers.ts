import { sentText } from '../a2a/json/message-text.js';
import { hyphenated } from '../auth/forwarding.js';
import type { HeaderMap } from '../model/http.js';
import type { CallContext } from './context.js';
import { hasToken, parentIdsOf, setToken } from './trace-context.js';

export const HOP_BY_HOP = [
  'connection',
  'http2-settings',
  'keep-alive',
  'proxy-authenticate',
  'proxy-authorization',
  'proxy-connection',
  'te',
  'trailer',
  'transfer-encoding',
  'upgrade',
];

export const CALLER_HEADER = 'x-a2a-gateway-caller';
const NEVER_FORWARDED = new Set([
  ...HOP_BY_HOP,
  // The gateway writes these itself.
  ...['accept-encoding', 'content-length', 'expect', 'host', 'traceparent', 'tracestate', 'x-request-id'],
  ...[CALLER_HEADER, 'x-forwarded-for', 'x-forwarded-host', 'x-forwarded-proto'],
  // Some servers let these replace the method or path that the gateway checked.
  ...['x-http-method', 'x-http-method-override', 'x-method-override', 'x-original-url', 'x-rewrite-url'],
]);

/** The headers that a `Connection` header marks as being for this hop alone. */
export function connectionOptions({ connection }: Readonly<HeaderMap>): string[] | undefined {
  if (connection === undefined || connection === 'keep-alive') return undefined;
  return String(connection)
    .toLowerCase()
    .split(',')
    .map((name) => name.trim());
}

/** Starts the call's span, and gathers what the agent is sent: the caller's headers that may pass, and the gateway's. */
export async function upstreamHeaders(context: CallContext) {
  const { route, identity, stats, task, lineage } = context;
  const { settings, credentials } = route.agent;
  const span = stats.startSpan(
    task?.origin,
    settings.recordContent === true ? sentText(context.request.value) : undefined,
    lineage !== undefined || showsLink(context),
  );
  setToken(span.headers, lineage && span.trace?.spanId);
  const own = await credentials.headers(identity.subjectToken);
  const headers = Object.assign(forwardedHeaders(context), callerHeader(identity.caller?.name), span.headers, own);
  return { headers, trace: span.trace };
}

/** Whether the caller's span id may be that of its own parent, which the next agent must not learn. */
function showsLink({ head, services }: CallContext): boolean {
  return hasToken(head.headers) || parentIdsOf(head.headers)?.some((id) => services.ledger.mayBeLink(id)) === true;
}

/** Whether the agent is sent this header of the caller's. `hopOnly` is the call's `connectionOptions`. */
export function isForwarded({ info, forwarding }: CallContext, name: string, hopOnly: string[] | undefined): boolean {
  const asRead = hyphenated(name);
  if (NEVER_FORWARDED.has(asRead) || forwarding.dropHeaders.has(name) || hopOnly?.includes(name)) return false;
  return info.viaTrustedProxy || !claimsAnOrigin(asRead);
}

export function forwardedHeaders(context: CallContext): HeaderMap {
  const { info, forwarding } = context;
  const { headers, socket } = context.head;
  const hopOnly = connectionOptions(headers);
  const sent: HeaderMap = {};
  for (const name in headers) if (isForwarded(context, name, hopOnly)) sent[name] = headers[name];
  if (forwarding.cookie) sent.cookie = forwarding.cookie;
  const chain = info.viaTrustedProxy ? headers['x-forwarded-for'] : undefined;
  sent['x-forwarded-for'] = chain ? `${chain}, ${socket.remoteAddress}` : info.address;
  sent['x-forwarded-host'] = info.host;
  sent['x-forwarded-proto'] = info.scheme;
  sent['x-request-id'] = info.requestId;
  sent['accept-encoding'] = 'identity';
  return sent;
}

function claimsAnOrigin(name: string): boolean {
  return name.startsWith('x-forwarded-') || name === 'forwarded' || name === 'x-real-ip';
}

/** A token's subject can hold anything, so whatever a header cannot is percent-encoded. */
export function callerHeader(name: string | undefined): HeaderMap | undefined {
  const encode = (run: string) => Buffer.from(run).toString('hex').toUpperCase().replace(/../g, '%$&');
  return name === undefined ? undefined : { [CALLER_HEADER]: name.replace(/[^!-$&-~]+/g, encode) };
}
