import { unescape as decodePath } from 'node:querystring';
import { passthroughRefused } from '../a2a/bindings/passthrough.js';
import { decodeSegment, isA2aPath } from '../a2a/bindings/rest-routes.js';
import type { RequestHead } from '../a2a/codec.js';
import { DIALECTS } from '../a2a/dialects.js';
import type { CardSnapshot } from '../cards/snapshot.js';
import type { Call, Dialect } from '../model/call.js';
import { Refusal } from '../model/refusal.js';
import type { Replica } from '../upstream/replica.js';
import { withoutTrailingSlash } from '../util/url.js';
import type { CallContext } from './context.js';

/** Where on a replica a request goes. */
interface Target {
  readonly origin: string;
  /** The path of the endpoint, under which `path` lies. */
  readonly base: string;
  /** With the query. */
  readonly path: string;
}

const BINDING_NAMES = { jsonrpc: 'JSON-RPC', rest: 'HTTP+JSON', grpc: 'gRPC' };

type Addressed = Pick<Call, 'dialect' | 'tenant'>;

export function targetOf(context: CallContext, replica: Replica): Target {
  const { route, head, card, call, forwarding } = context;
  if (route.kind === 'passthrough') return passthroughTarget(context, replica);
  if (route.kind === 'extended-card') return extendedCardTarget(card, replica, forwarding.query);
  return endpointTarget(card, call, replica, head.path, forwarding.query);
}

/** The dialect in which a replica is asked, when that is not the caller's. Methods outside A2A are never translated. */
export function translationOf({ route, card, call }: CallContext, replica: Replica): Dialect | undefined {
  if (call.method === '_OTHER') return undefined;
  const asked = route.kind === 'extended-card' ? { ...call, dialect: DIALECTS.jsonrpc['0.2'] } : call;
  const dialect = card.tableOf(replica).translationFor(asked);
  const isPlainGet = dialect && call.method === 'GetExtendedAgentCard' && card.summary.versions[0] === '0.2';
  return isPlainGet ? DIALECTS.rest['0.2'] : dialect;
}

export function translatedTarget(
  card: CardSnapshot,
  call: Call,
  replica: Replica,
  { path, query }: RequestHead,
): Target {
  if (call.dialect.version === '0.2') return extendedCardTarget(card, replica, query);
  return endpointTarget(card, call, replica, path, query);
}

export function endpointTarget(
  card: CardSnapshot,
  { dialect, tenant }: Addressed,
  replica: Replica,
  tail: string,
  query: string,
): Target {
  const endpoint = card.endpoint(dialect, replica, tenant);
  if (!endpoint) {
    const key = dialect.binding === 'http' ? 'jsonrpc' : dialect.binding;
    const binding = BINDING_NAMES[key];
    throw new Refusal('ROUTE_NOT_FOUND', `This agent does not offer ${binding}. Use an interface from its card.`, {
      detail: `if the agent serves ${binding} though its card does not say so, set endpoints.${key}`,
    });
  }
  const base = tail === '' ? endpoint.path : withoutTrailingSlash(endpoint.path);
  return { origin: endpoint.origin, base, path: withQuery(base + tail || '/', joinQueries(endpoint.query, query)) };
}

/** 0.2 keeps the extended card beside the JSON-RPC endpoint, which is often the agent's base itself. */
function extendedCardTarget(card: CardSnapshot, replica: Replica, query: string): Target {
  const { origin, base } = endpointTarget(card, { dialect: DIALECTS.jsonrpc['0.2'] }, replica, '', '');
  const endpoint = withoutTrailingSlash(base);
  const folder = endpoint === replica.basePath ? endpoint : endpoint.slice(0, Math.max(endpoint.lastIndexOf('/'), 0));
  return { origin, base: folder, path: withQuery(`${folder}/agent/authenticatedExtendedCard`, query) };
}

/** Refused if the agent could take the path for an A2A operation or its card. */
function passthroughTarget({ route: { agent }, head, card, forwarding }: CallContext, replica: Replica): Target {
  const base = replica.basePath;
  const decoded = head.path.split('/').map(decodeSegment).join('/').replace(/\/+/g, '/');
  const cardUrl = agent.settings.card.url === undefined ? null : URL.parse(agent.settings.card.url, `${replica.url}/`);
  const reserved = [
    ...Object.values(DIALECTS.jsonrpc).map((dialect) => card.endpoint(dialect, replica)?.path),
    cardUrl?.pathname,
    cardUrl && base + cardUrl.pathname,
  ];
  // Many routers ignore case and a trailing slash.
  const comparable = (path: string) => withoutTrailingSlash(decodePath(path).toLowerCase());
  const asRouted = comparable(base) + comparable(decoded);
  if (isA2aPath(decoded) || reserved.some((own) => typeof own === 'string' && comparable(own) === asRouted)) {
    throw passthroughRefused();
  }
  return { origin: replica.base.origin, base, path: withQuery(base + head.path, forwarding.query) };
}

function withQuery(path: string, query: string): string {
  return query === '' ? path : `${path}?${query}`;
}

/** An endpoint's own query can select the agent, so the caller's cannot override it. */
function joinQueries(own: string, callers: string): string {
  if (own === '' || callers === '') return own || callers;
  const fixed = new URLSearchParams(own);
  const isFree = (pair: string) => ![...new URLSearchParams(pair).keys()].some((name) => fixed.has(name));
  return [own, ...callers.split('&').filter(isFree)].join('&');
}
