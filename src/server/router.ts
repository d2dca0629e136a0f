import { extendedCardCodec } from '../a2a/bindings/rest.js';
import type { Codec } from '../a2a/codec.js';
import { CODECS } from '../a2a/codecs.js';
import type { RequestInfo } from '../model/call-report.js';
import type { AgentRoute } from '../pipeline/context.js';
import type { ServedAgent, Snapshot } from '../registry/snapshot.js';
import { withoutTrailingSlash } from '../util/url.js';

/** `path` is what follows the agent's base, or its HTTP+JSON base. */
export type Route = { readonly path?: string } & (
  | AgentRoute
  | { readonly kind: 'catalog' | 'api-catalog' | 'jwks' | 'mcp' | 'mcp-metadata'; readonly agent?: undefined }
  | { readonly kind: 'push'; readonly token: string; readonly agent?: undefined }
  | { readonly kind: 'none'; readonly explanation: string; readonly agent?: ServedAgent }
);

/** The address at which the caller reached the gateway. */
type Origin = Pick<RequestInfo, 'scheme' | 'host'>;

export const MCP_PATH = '/mcp';
export const MCP_METADATA_PATH = '/.well-known/oauth-protected-resource';
const AGENTS = '/agents/';
const CARD_PATHS = ['/.well-known/agent-card.json', '/.well-known/agent.json'];
const PASSTHROUGH_METHODS = ['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS'];
const GATEWAY_PAGES = new Map<string, Route>([
  ['/agents', { kind: 'catalog' }],
  ['/agents/', { kind: 'catalog' }],
  ['/.well-known/api-catalog', { kind: 'api-catalog' }],
  ['/.well-known/jwks.json', { kind: 'jwks' }],
]);

export function findRoute(snapshot: Snapshot, httpMethod: string, path: string, origin: Origin): Route {
  const route = routeAtRoot(snapshot, httpMethod, path, origin);
  if (route.kind !== 'none') return route;
  // An outer proxy may or may not have removed the path of `publicUrl`.
  const prefix = snapshot.publicUrl?.pathname.replace(/\/*$/, '/');
  if (prefix === undefined || prefix === '/' || !path.startsWith(prefix)) return route;
  return routeAtRoot(snapshot, httpMethod, path.slice(prefix.length - 1), origin);
}

export function codecOf({ kind }: Route): Codec {
  if (kind === 'extended-card') return extendedCardCodec;
  return CODECS[kind === 'jsonrpc' || kind === 'rest' ? kind : 'http'];
}

function routeAtRoot(snapshot: Snapshot, httpMethod: string, path: string, origin: Origin): Route {
  const { agents } = snapshot;
  const baseOf = (agent: ServedAgent) => publicBaseOf(snapshot, origin, agent, false);
  const reads = httpMethod === 'GET' || httpMethod === 'HEAD';
  if (path.startsWith(AGENTS)) {
    const slash = path.indexOf('/', AGENTS.length);
    const nameEnd = slash === -1 ? path.length : slash;
    const agent = agents.get(path.slice(AGENTS.length, nameEnd));
    if (agent) return routeOnAgent(agent, httpMethod, path.slice(nameEnd), baseOf(agent));
  }
  const page = reads ? GATEWAY_PAGES.get(path) : undefined;
  if (page) return page;
  if (httpMethod === 'POST' && path.startsWith('/push/')) return { kind: 'push', token: path.slice('/push/'.length) };
  const hosted = hostedAgent(snapshot, origin.host);
  // A team's host may be one of the gateway's own names, which the config need not list.
  const mcp = snapshot.settings.mcp.enabled && (!hosted || hosted.settings.source) && mcpRoute(snapshot, path, reads);
  if (mcp) return mcp;
  if (hosted) return routeOnAgent(hosted, httpMethod, path, publicBaseOf(snapshot, origin, hosted, true));
  const [only] = agents.size === 1 ? agents.values() : [];
  if (only && reads && CARD_PATHS.includes(path)) return { kind: 'card', agent: only, publicBase: baseOf(only) };
  return { kind: 'none', explanation: explainMiss(path) };
}

/** RFC 9728 puts the resource's whole path after the well-known one, and MCP clients also try it bare. */
function mcpRoute({ publicUrl }: Snapshot, path: string, reads: boolean): Route | undefined {
  if (path === MCP_PATH || path === `${MCP_PATH}/`) return { kind: 'mcp' };
  const tails = ['', MCP_PATH, withoutTrailingSlash(publicUrl?.pathname ?? '') + MCP_PATH];
  return reads && tails.some((tail) => path === MCP_METADATA_PATH + tail) ? { kind: 'mcp-metadata' } : undefined;
}

function routeOnAgent(agent: ServedAgent, httpMethod: string, path: string, publicBase: string): Route {
  const kind = kindOnAgent(agent, httpMethod, path);
  const rest = kind === 'rest' ? path.slice('/rest'.length) : kind === 'passthrough' ? path : '';
  if (kind) return { kind, agent, publicBase, path: rest };
  const explanation =
    "This path is not served. POST JSON-RPC to the agent's URL, use HTTP+JSON under its /rest/, " +
    "or have the path listed under the agent's passthrough.";
  return { kind: 'none', agent, explanation };
}

function kindOnAgent(agent: ServedAgent, httpMethod: string, path: string): AgentRoute['kind'] | undefined {
  const isBase = path === '' || path === '/';
  if (isBase && httpMethod === 'POST') return 'jsonrpc';
  if (path.startsWith('/rest/')) return 'rest';
  if (isBase || CARD_PATHS.includes(path)) return httpMethod === 'GET' || httpMethod === 'HEAD' ? 'card' : undefined;
  if (httpMethod === 'GET' && path === '/agent/authenticatedExtendedCard') return 'extended-card';
  return PASSTHROUGH_METHODS.includes(httpMethod) && agent.passthrough?.test(path) ? 'passthrough' : undefined;
}

function explainMiss(path: string): string {
  if (path.startsWith('/agents/.well-known/')) {
    return "Your client dropped the agent's name from its URL. Give it the URL with a trailing slash: /agents/NAME/.";
  }
  if (path === MCP_PATH) return "MCP is off. The gateway's operator turns it on with `mcp.enabled`.";
  if (CARD_PATHS.includes(path)) {
    return (
      'Several agents are served here, each with its card at /agents/NAME/.well-known/agent-card.json. ' +
      "A client that can only ask a host's root needs the agent's host setting."
    );
  }
  return 'No agent is served at this path. GET /agents lists the agents and their URLs.';
}

/** Where clients reach the gateway, with no trailing slash. */
export function publicRootOf({ publicUrl }: Snapshot, { scheme, host }: Origin): string {
  return publicUrl ? publicUrl.origin + withoutTrailingSlash(publicUrl.pathname) : `${scheme}://${host}`;
}

export function hostedAgent({ hosts }: Snapshot, host: string): ServedAgent | undefined {
  return hosts.get(host.replace(/\.?(?::\d+)?$/, '').toLowerCase());
}

/** Where clients reach an agent: under the gateway's root, or `byHost` at a host name of its own. */
export function publicBaseOf(
  snapshot: Snapshot,
  origin: Origin,
  { name, settings }: ServedAgent,
  byHost: boolean,
): string {
  const { publicUrl } = snapshot;
  if (!byHost) return publicRootOf(snapshot, origin) + AGENTS + name;
  if (!publicUrl) return `${origin.scheme}://${origin.host}`;
  return `${publicUrl.protocol}//${settings.host}${publicUrl.port && `:${publicUrl.port}`}`;
}
