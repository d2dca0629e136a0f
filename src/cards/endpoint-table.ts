import { BINDING_LABELS, type CardInterface, SERVED_BINDINGS, type ServedBinding } from '../a2a/card/interfaces.js';
import { type Generation, generationOf } from '../a2a/card/shape.js';
import { DIALECTS } from '../a2a/dialects.js';
import type { AgentSettings } from '../config/settings.js';
import type { Call, Dialect } from '../model/call.js';
import type { Replica } from '../upstream/replica.js';
import { climbs, withoutTrailingSlash } from '../util/url.js';
import { type Advice, CardError } from './advice.js';
import { type GatewayListener, grpcEndpoints } from './grpc-address.js';

export interface Endpoint {
  /** Always from the config, but for the port of a gRPC server. */
  readonly origin: string;
  /** For HTTP+JSON, the base to which an operation's path is appended; it has no trailing slash. */
  readonly path: string;
  /** Without the `?`. */
  readonly query: string;
}

/** Where calls to one of the card's interfaces go, on each replica. */
export interface InterfaceTarget {
  readonly binding: ServedBinding;
  readonly generation: Generation;
  readonly tenant: string | undefined;
  readonly endpoints: { get(replica: Replica): Endpoint };
  /** Set when the card's URL is unusable, so calls go to the base URL. */
  readonly warning: Advice | undefined;
}

/** Where an agent is, and where the gateway serves it. */
export interface AgentLocation extends GatewayListener {
  readonly settings: AgentSettings;
  /** As they are now. */
  readonly replicas: readonly Replica[];
  readonly publicUrl: string | undefined;
}

type Locate = (replica: Replica) => URL;

function namesGateway(url: URL, { settings, publicUrl }: AgentLocation): boolean {
  const prefix = `${publicUrl}/agents/${settings.name}/`;
  return `${url.href}/`.startsWith(prefix);
}

/** Where a URL from a card leads on each replica. Only its path and query are used, never its host. */
function locatorOf(stated: string, location: AgentLocation): Locate | undefined {
  const { replicas } = location;
  const [first] = replicas;
  const isRelative = /^\.{0,2}\//.test(stated);
  // An unexpanded variable, as in http://host:{{PORT}}/rpc, spoils the host but not the path.
  const portless = stated.replace(/^(https?:\/\/[^/:[]+):[^/\d][^/]*/, '$1');
  const url = URL.parse(portless, isRelative ? `${first?.url}/` : undefined);
  if (!url || !/^https?:$/.test(url.protocol) || namesGateway(url, location)) return undefined;

  const at = (replica: Replica, path: string) =>
    new URL(replica.base.origin + path + (url.search || replica.base.search));
  const sameOrigin = replicas.filter((replica) => replica.base.origin === url.origin);
  const longestFirst = (sameOrigin.length > 0 ? sameOrigin : replicas).toSorted(
    (a, b) => b.basePath.length - a.basePath.length,
  );
  const rest = longestFirst.map((replica) => replica.pathBelow(url.pathname)).find((path) => path !== undefined);
  // On the host of a team's file, what lies outside the agent's base may be another team's.
  if (location.settings.source?.kind === 'file' && (rest === undefined || climbs(rest))) return undefined;
  if (rest !== undefined) return (replica) => at(replica, replica.basePath + rest);
  return sameOrigin.length > 0 ? (replica) => at(replica, url.pathname) : undefined;
}

/** Works an endpoint out on first use, since a replica may join after the table was made. */
function perReplica(endpointOf: (replica: Replica) => Endpoint): InterfaceTarget['endpoints'] {
  const known = new WeakMap<Replica, Endpoint>();
  return {
    get(replica) {
      let endpoint = known.get(replica);
      if (!endpoint) {
        endpoint = endpointOf(replica);
        known.set(replica, endpoint);
      }
      return endpoint;
    },
  };
}

function toTarget(
  entry: Pick<CardInterface, 'url' | 'generation' | 'tenant'>,
  binding: ServedBinding,
  location: AgentLocation,
): InterfaceTarget {
  const { generation, tenant } = entry;
  if (binding === 'grpc') {
    const { endpointOf, warning } = grpcEndpoints(entry.url, location);
    return { binding, generation, tenant, endpoints: perReplica(endpointOf), warning };
  }
  const configured = location.settings.endpoints[binding];
  const locate: Locate | undefined =
    configured === undefined ? locatorOf(entry.url, location) : (replica) => replica.resolve(configured);
  const endpoints = perReplica((replica) => {
    const { origin, pathname, search } = locate?.(replica) ?? replica.base;
    const path = binding === 'rest' ? withoutTrailingSlash(pathname) : pathname;
    return { origin, path, query: search.slice(1) };
  });
  const said =
    entry.url === '' ? 'is missing' : `is ${JSON.stringify(entry.url)}, which says nothing of the path behind \`url\``;
  const warning = {
    message: `The card's ${BINDING_LABELS[binding]} URL ${said}, so calls go to \`url\` itself.`,
    remedy: `If the agent listens elsewhere, set \`endpoints.${binding}\`.`,
  };
  return { binding, generation, tenant, endpoints, warning: locate ? undefined : warning };
}

/** 1.0 can say all that 0.3 can, and 0.3's protobuf less than its JSON. JSON keeps large numbers, where gRPC rounds them. */
function lossOf({ binding, generation }: InterfaceTarget): number {
  if (binding === 'grpc') return generation === 'modern' ? 10 : 11;
  return (generation === 'modern' ? 0 : SERVED_BINDINGS.length) + SERVED_BINDINGS.indexOf(binding);
}

/** From each public endpoint to the upstream path behind it. */
export class EndpointTable {
  readonly targets: readonly InterfaceTarget[];
  readonly bindings: readonly ServedBinding[];
  readonly tenants: ReadonlySet<string>;
  /** Whether callers of the dialects that the agent lacks are served. An agent on 0.1 is only passed through to. */
  readonly translates: boolean;
  /** The targets in the order in which they lose the least. */
  readonly #byFidelity: readonly InterfaceTarget[];
  /** Best first. */
  readonly #choices: Record<ServedBinding, Record<Generation, readonly InterfaceTarget[]>>;

  /** Throws when the gateway can serve none of the interfaces. */
  constructor(interfaces: readonly CardInterface[], location: AgentLocation) {
    const distinct = new Map(
      interfaces.map((it) => [JSON.stringify([it.binding, it.generation, it.tenant, it.url]), it]),
    );
    const { settings, grpcAddress } = location;
    const hasJson =
      [settings.endpoints.jsonrpc, settings.endpoints.rest].some(Boolean) ||
      interfaces.some(({ binding }) => binding && binding !== 'grpc');
    // Beside a JSON binding, the agent's gRPC is only for gRPC callers.
    const usesGrpc = !hasJson || grpcAddress !== undefined;
    const targets = [...distinct.values()].flatMap((entry) =>
      entry.binding && (usesGrpc || entry.binding !== 'grpc') ? [toTarget(entry, entry.binding, location)] : [],
    );
    const unlisted = { url: '', generation: interfaces[0]?.generation ?? 'modern', tenant: undefined };
    const isOffered = (binding: ServedBinding) => targets.some((target) => target.binding === binding);
    for (const binding of SERVED_BINDINGS) {
      const isConfigured = settings.endpoints[binding] !== undefined && (usesGrpc || binding !== 'grpc');
      if (isConfigured && !isOffered(binding)) targets.push(toTarget(unlisted, binding, location));
    }
    if (targets.length === 0) {
      throw new CardError(
        'The card offers none of JSON-RPC, HTTP+JSON and gRPC',
        'Turn one of them on in the agent. If it has one already, name it in `endpoints.jsonrpc`, `endpoints.rest` or `endpoints.grpc`.',
        `it offers ${[...new Set(interfaces.map(({ label }) => label))].join(', ')}`,
      );
    }
    const isReachable = ({ generation }: InterfaceTarget) => grpcAddress && (generation === 'modern' || settings.host);
    if (!hasJson && !settings.translate && !targets.some(isReachable)) {
      throw new CardError(
        'The card offers only gRPC, which no client could reach',
        "Remove `translate: false`, or set `grpc.listen` and, for a 0.3 agent, the agent's `host`.",
      );
    }
    this.targets = targets;
    this.bindings = SERVED_BINDINGS.filter(isOffered);
    this.tenants = new Set(targets.flatMap(({ tenant }) => tenant ?? []));
    const is01 = ({ version = '' }: CardInterface) => /^0\.1\b/.test(version);
    this.translates = location.settings.translate && !interfaces.some(is01);
    this.#byFidelity = targets.toSorted((a, b) => lossOf(a) - lossOf(b));
    this.#choices = { jsonrpc: this.#rank('jsonrpc'), rest: this.#rank('rest'), grpc: this.#rank('grpc') };
  }

  /** A version that the card does not list goes to the binding's other endpoint, so that the agent itself accepts or refuses it. */
  find({ binding, version }: Dialect, replica: Replica, tenant?: string): Endpoint | undefined {
    if (binding === 'http') return undefined;
    const targets = this.#choices[binding][generationOf(version)];
    const exact = this.tenants.size > 0 ? targets.find((target) => target.tenant === tenant) : undefined;
    return (exact ?? targets[0])?.endpoints.get(replica);
  }

  /** The dialect in which the agent is asked, when that is not the call's own. */
  translationFor(call: Pick<Call, 'dialect' | 'tenant'>): Dialect | undefined {
    const target = this.#translatedTarget(call);
    return target && DIALECTS[target.binding][target.generation === 'modern' ? '1.0' : '0.3'];
  }

  /** Before 1.0 a caller cannot name a tenant, so a translated call gets the one of the agent's interface. */
  tenantFor(call: Pick<Call, 'dialect' | 'tenant'>): string | undefined {
    if (this.tenants.size === 0 || call.dialect.version === '1.0') return call.tenant;
    return call.tenant ?? this.#translatedTarget(call)?.tenant;
  }

  #translatedTarget({ dialect: { binding, version }, tenant }: Pick<Call, 'dialect' | 'tenant'>) {
    if (!this.translates || binding === 'http' || version === '0.1') return undefined;
    const generation = version === '1.0' ? 'modern' : 'legacy';
    for (const target of this.targets)
      if (target.binding === binding && target.generation === generation) return undefined;
    return this.#byFidelity.find((target) => target.tenant === tenant) ?? this.#byFidelity[0];
  }

  #rank(binding: ServedBinding): Record<Generation, InterfaceTarget[]> {
    const ranked = (generation: Generation) => {
      const cost = (target: InterfaceTarget) => (target.warning ? 2 : 0) + (target.generation === generation ? 0 : 1);
      return this.targets.filter((target) => target.binding === binding).sort((a, b) => cost(a) - cost(b));
    };
    return { modern: ranked('modern'), legacy: ranked('legacy') };
  }
}
