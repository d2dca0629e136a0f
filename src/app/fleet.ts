import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import proxyAddress from '@fastify/proxy-addr';
import pLimit from 'p-limit';
import { compileGuard, type Guard } from '../auth/guard.js';
import { type KnownPlaces, knownPlaces } from '../auth/known-places.js';
import { Verifiers } from '../auth/verifiers.js';
import { AgentCards } from '../cards/agent-cards.js';
import { loadSigner } from '../cards/signer.js';
import type { AgentSettings, Settings } from '../config/settings.js';
import { compileLimits } from '../limits/limits.js';
import type { Logger } from '../model/logger.js';
import type { Monitor } from '../model/monitor.js';
import type { DeclaredSecurity } from '../model/security.js';
import { statedDeclaration } from '../protocol/card/declaration.js';
import { resolveSecurity } from '../protocol/card/security.js';
import { compilePassthrough } from '../proxy/passthrough-rules.js';
import type { ServedAgent, Snapshot } from '../proxy/snapshot.js';
import type { Stores } from '../stores/open.js';
import { upstreamCredentials } from '../upstream/credentials.js';
import { Hosts } from '../upstream/hosts.js';
import { Upstream } from '../upstream/upstream.js';

const CONCURRENT_FIRST_FETCHES = 128;

/** An agent's connections and card, which a reload keeps for as long as their `fingerprint` is the same. */
type Link = Pick<ServedAgent, 'upstream' | 'credentials' | 'cards'> & { readonly fingerprint: string };

interface FleetSnapshot extends Snapshot {
  readonly verifiers: Verifiers;
  readonly links: ReadonlyMap<string, Link>;
}

/** Compiles configs into snapshots, and swaps one for the next. */
export class Fleet {
  private readonly agentHosts = new Hosts();
  private snapshot: FleetSnapshot | undefined;
  private places: KnownPlaces | undefined;

  constructor(
    private readonly stores: Stores,
    private readonly monitor: Monitor,
    private readonly log: Logger,
  ) {}

  get current(): Snapshot {
    if (!this.snapshot) throw new Error('no config has been applied');
    return this.snapshot;
  }

  /** Changes nothing that is being served, so a failure here leaves the old config whole. */
  async compile(settings: Settings): Promise<FleetSnapshot> {
    const { cardSigning, publicUrl, trustedProxies } = settings;
    const signer = cardSigning && (await loadSigner(cardSigning.key, publicUrl));
    const verifiers = new Verifiers(settings, this.log, this.snapshot?.verifiers);
    const guardOf = this.guards(verifiers);
    const links = new Map<string, Link>();
    const agents = new Map<string, ServedAgent>();
    const hosts = new Map<string, ServedAgent>();
    for (const agent of Object.values(settings.agents)) {
      const link = this.linkTo(agent, settings);
      const served: ServedAgent = {
        name: agent.name,
        settings: agent,
        upstream: link.upstream,
        credentials: link.credentials,
        cards: link.cards,
        limits: compileLimits(agent, this.stores.limits),
        passthrough: compilePassthrough(agent.passthrough),
        guardFor: (security) => guardOf(agent, security),
      };
      links.set(agent.name, link);
      agents.set(agent.name, served);
      if (agent.host) hosts.set(agent.host.toLowerCase(), served);
    }
    return {
      settings,
      agents,
      hosts,
      links,
      verifiers,
      signer,
      publicUrl: publicUrl === undefined ? undefined : new URL(publicUrl),
      trustsProxy: trustedProxies.length > 0 ? proxyAddress.compile(trustedProxies) : undefined,
      guardOfRemoved: guardOf,
      knownPlaces: () => this.knownPlaces(),
    };
  }

  /** Serves the snapshot from now on. Resolves once each new agent's card has been tried. */
  async apply(next: FleetSnapshot): Promise<void> {
    const before = this.snapshot?.links ?? new Map<string, Link>();
    this.snapshot = next;
    this.places = undefined;
    for (const [name, link] of before) if (next.links.get(name) !== link) retire(link);
    for (const name of next.agents.keys()) this.announceGuard(name);
    const fresh = [...next.links].filter(([name, link]) => before.get(name) !== link);
    const inTurn = pLimit(CONCURRENT_FIRST_FETCHES);
    await Promise.all(fresh.map(([name, link]) => inTurn(() => this.start(name, link))));
  }

  stop(): void {
    if (!this.snapshot) return;
    for (const link of this.snapshot.links.values()) retire(link);
    this.snapshot = { ...this.snapshot, links: new Map() };
  }

  private async start(name: string, link: Link): Promise<void> {
    if (this.snapshot?.links.get(name) !== link) return;
    link.upstream.start();
    await link.cards.start();
  }

  private linkTo(agent: AgentSettings, settings: Settings): Link {
    const previous = this.snapshot?.links.get(agent.name);
    const fingerprint = fingerprintOf(agent, settings);
    if (previous?.fingerprint === fingerprint) return previous;
    const { monitor, log } = this;
    const upstream = new Upstream(agent, this.agentHosts, log, previous?.upstream);
    const credentials = upstreamCredentials(agent, settings.issuers, log);
    const cards = new AgentCards({
      settings: agent,
      upstream,
      credentials,
      notes: this.stores.notes,
      monitor,
      log,
      publicUrl: settings.publicUrl,
      previous: previous?.cards,
      signer: () => this.snapshot?.signer,
      onSecurityChange: () => {
        this.places = undefined;
        this.announceGuard(agent.name);
      },
    });
    return { upstream, credentials, cards, fingerprint };
  }

  /** Compiling a guard logs what is wrong with it, which should not wait for the first call. */
  private announceGuard(name: string): void {
    const agent = this.snapshot?.agents.get(name);
    if (agent?.cards.current) agent.guardFor(agent.cards.current.security);
  }

  private guards(verifiers: Verifiers): Snapshot['guardOfRemoved'] {
    const compiled = new WeakMap<AgentSettings, { security: DeclaredSecurity; guard: Guard }>();
    return (agent, security) => {
      const known = compiled.get(agent);
      if (known?.security === security) return known.guard;
      const guard = compileGuard(agent, security, verifiers, this.log);
      compiled.set(agent, { security, guard });
      return guard;
    };
  }

  private knownPlaces(): KnownPlaces {
    this.places ??= knownPlaces([...this.current.agents.values()].flatMap((agent) => securityOf(agent) ?? []));
    return this.places;
  }
}

/** The config can say where an agent's credentials go before its card has arrived. */
function securityOf({ cards, settings }: ServedAgent): DeclaredSecurity | undefined {
  return cards.current?.security ?? (settings.security && resolveSecurity(statedDeclaration(settings.security)));
}

/** Calls in flight keep their connections until they end. */
function retire({ cards, upstream }: Link): void {
  cards.stop();
  upstream.close().catch(() => {});
}

function fingerprintOf(agent: AgentSettings, { publicUrl, issuers }: Settings): string {
  const usesIssuers = typeof agent.upstreamAuth === 'object';
  const hash = createHash('sha256').update(JSON.stringify([agent, publicUrl, usesIssuers && issuers]));
  for (const file of filesOfAgent(agent)) hash.update(readFileSync(file));
  return hash.digest('base64');
}

function filesOfAgent({ tls, card }: AgentSettings): string[] {
  const keysFile = card.trustedKeys !== undefined && /^https?:/i.test(card.trustedKeys) ? undefined : card.trustedKeys;
  return [tls.ca, tls.cert, tls.key, card.file, keysFile].filter((file) => file !== undefined);
}
