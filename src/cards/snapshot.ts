import { isDeepStrictEqual } from 'node:util';
import { type Declaration, readDeclarations } from '../a2a/card/declaration.js';
import { BINDING_LABELS, mayBeVersion01, readInterfaces, SERVED_BINDINGS } from '../a2a/card/interfaces.js';
import { disablePush, type PublicAddresses, publicInterface, rewriteEndpoints } from '../a2a/card/rewrite.js';
import { normalizeSchemes } from '../a2a/card/schemes.js';
import { admitSameCallers, resolveSecurity, writeSecurity } from '../a2a/card/security.js';
import { type Generation, generationOf } from '../a2a/card/shape.js';
import { entriesFor, without } from '../a2a/card/spelling.js';
import { type CardSummary, summarize } from '../a2a/card/summary.js';
import { type CardShape, type OfferedInterface, translateCard } from '../a2a/card/translate.js';
import { DIALECTS } from '../a2a/dialects.js';
import type { Losses } from '../a2a/translate/losses.js';
import type { Call, Dialect } from '../model/call.js';
import type { DeclaredSecurity } from '../model/security.js';
import type { Candidates } from '../upstream/balancer.js';
import type { Replica } from '../upstream/replica.js';
import type { JsonObject } from '../util/json.js';
import { hostAndPort } from '../util/url.js';
import { CardError } from './advice.js';
import type { CardDocument } from './document.js';
import { DEFAULT_DECLARATION, type EffectiveSecurity } from './downgrade-guard.js';
import { type AgentLocation, type Endpoint, EndpointTable } from './endpoint-table.js';
import { mismatch, type ReplicaCard, readReplicaCards } from './replica-cards.js';

/** One accepted version of an agent's cards, with everything derived from it. It never changes. */
export class CardSnapshot {
  /** The same object from one snapshot to the next, unless something in it changes. */
  readonly security: DeclaredSecurity;
  /** Of the card that is published. */
  readonly table: EndpointTable;
  readonly tenants: ReadonlySet<string>;
  /** It may be the card of a 0.1 agent, whose callers pick task ids. */
  readonly takesPickedTaskIds: boolean;
  /** With the file or URL where the card was found, the bindings by their names in a card, and `translations` in words. */
  readonly summary: CardSummary & {
    readonly source: string;
    readonly bindings: readonly string[];
    readonly translated: readonly string[];
  };
  /** What the agent gives 1.0 clients and older ones: the same object when it gives them the same. */
  readonly originals: Readonly<Record<Generation, JsonObject>>;
  readonly distinctCards: readonly JsonObject[];
  /** By replica id. Empty when one card stands for all. */
  readonly #replicaCards: ReadonlyMap<string, ReplicaCard | CardError>;
  readonly #replicasDiffer: boolean;

  /** Throws a CardError when the cards cannot be served. */
  constructor(
    readonly documents: readonly CardDocument[],
    /** What the cards themselves declare. */
    readonly declared: Declaration,
    readonly effective: EffectiveSecurity,
    readonly location: AgentLocation,
    previous: CardSnapshot | undefined,
  ) {
    // A replica that was not asked this time, such as one that fails its checks, is still served by its last card.
    const ids = new Set(location.replicas.map(({ id }) => id));
    this.#replicaCards = new Map([
      ...[...(previous ? previous.#replicaCards : [])].filter(([id]) => ids.has(id)),
      ...readReplicaCards(documents, location),
    ]);
    const ownCards = new Set(location.replicas.map(({ id }) => this.#replicaCards.get(id)));
    this.#replicasDiffer = ownCards.size > 1;
    const usable = documents.filter(({ replica = '' }) => !(this.#replicaCards.get(replica) instanceof CardError));
    const cardFor = (wanted: Generation) =>
      (usable.find(({ generation }) => generation === wanted) ?? usable[0] ?? documents[0])?.card ?? {};
    this.originals = { modern: cardFor('modern'), legacy: cardFor('legacy') };
    const cards = [...new Set(Object.values(this.originals))];
    this.distinctCards = cards;
    this.table = new EndpointTable(cards.flatMap(readInterfaces), location);
    this.tenants = new Set(
      [this.table, ...location.replicas.map((it) => this.tableOf(it))].flatMap((it) => [...it.tenants]),
    );
    this.takesPickedTaskIds = cards.some(mayBeVersion01);
    const bindings = this.table.bindings.map((binding) => BINDING_LABELS[binding]);
    const named = ({ binding, version }: Dialect) => `${version} ${binding === 'http' ? '' : BINDING_LABELS[binding]}`;
    const translated = this.translations.map(({ from, to }) => `${named(from)} → ${named(to)}`);
    this.summary = { ...summarize(cards), source: usable[0]?.source ?? '', bindings, translated };

    const enforced = resolveSecurity(effective.declaration);
    const byDefault = isDeepStrictEqual(effective.declaration, DEFAULT_DECLARATION) && effective.basis !== 'setting';
    const security = effective.basis === 'card' ? enforced : { ...enforced, own: resolveSecurity(declared), byDefault };
    this.security = previous && isDeepStrictEqual(previous.security, security) ? previous.security : security;
  }

  /** Undefined when the replica does not offer the binding. */
  endpoint(dialect: Dialect, replica: Replica, tenant?: string): Endpoint | undefined {
    return this.tableOf(replica).find(dialect, replica, tenant);
  }

  /** From the replica's own card, else from the published one. */
  tableOf({ id }: Replica): EndpointTable {
    const own = this.#replicaCards.get(id);
    return own && !(own instanceof CardError) ? own.table : this.table;
  }

  /** The replicas whose own cards come closest to offering the call. Undefined when any will do. */
  replicasFor(call: Call): Candidates | undefined {
    if (!this.#replicasDiffer) return undefined;
    const { replicas } = this.location;
    const mismatches = replicas.map(({ id }) => {
      const own = this.#replicaCards.get(id);
      // One whose card is unknown counts as down, so it is only a last resort.
      if (!own) return undefined;
      return own instanceof CardError ? Number.POSITIVE_INFINITY : mismatch(own, call);
    });
    // A draining replica must not be the only candidate for a call that the others would take.
    const least = Math.min(...mismatches.flatMap((it, index) => (replicas[index]?.isDraining ? [] : (it ?? []))));
    const native = replicas.filter((_, index) => (mismatches[index] ?? least) <= least);
    const translates = (replica: Replica) => !this.problemOf(replica) && this.tableOf(replica).translationFor(call);
    return { native, translated: replicas.filter((replica) => !native.includes(replica) && translates(replica)) };
  }

  offersStreams({ id }: Replica): boolean {
    const own = this.#replicaCards.get(id);
    return own !== undefined && !(own instanceof CardError) && own.streams;
  }

  /** Why a replica has no usable card of its own, though others do. */
  problemOf({ id }: Replica): string | undefined {
    if (this.#replicaCards.size === 0) return undefined;
    const own = this.#replicaCards.get(id);
    if (!own) return 'It gave none that could be accepted.';
    return own instanceof CardError ? own.message : undefined;
  }

  /** The dialects that the gateway serves by translation, each with the one in which the agent is asked. */
  get translations(): { readonly from: Dialect; readonly to: Dialect }[] {
    const { grpcAddress, settings } = this.location;
    // 0.3's gRPC names an agent only by host.
    const isOffered = ({ binding, version }: Dialect) =>
      binding !== 'grpc' || (grpcAddress && (version === '1.0' || settings.host));
    return SERVED_BINDINGS.flatMap((binding) => [DIALECTS[binding]['1.0'], DIALECTS[binding]['0.3']])
      .filter(isOffered)
      .flatMap((from) => {
        const to = this.table.translationFor({ dialect: from });
        return to ? [{ from, to }] : [];
      });
  }

  /**
   * One of the agent's cards as the gateway publishes it, before the gateway signs it. `converts` is for a card that
   * came in another dialect than its reader's.
   */
  publish(card: JsonObject, publicBase: string, shape: CardShape, converts?: Losses): JsonObject {
    const rewritten = this.rewrite(card, publicBase, shape === 'protobuf');
    const isSigned = entriesFor(rewritten, 'signatures').length > 0;
    // The agent's own signature holds only for the card as it is.
    if (!this.table.translates || (isSigned && !converts)) return rewritten;
    if (isSigned) converts?.add('card_field');
    const unsigned = isSigned ? without(rewritten, 'signatures') : rewritten;
    return translateCard(unsigned, this.#offered(publicBase), shape, converts);
  }

  #offered(publicBase: string): OfferedInterface[] {
    const addresses = this.#addresses(publicBase);
    const tenants = this.table.targets.filter(({ generation }) => generation === 'modern').map(({ tenant }) => tenant);
    return SERVED_BINDINGS.flatMap((binding) => {
      const entry = (protocolVersion: '1.0' | '0.3', tenant?: string) => {
        const place = publicInterface(addresses, binding, generationOf(protocolVersion), tenant);
        return place ? [{ ...place, protocolBinding: BINDING_LABELS[binding], protocolVersion }] : [];
      };
      const own = this.table.targets.filter((target) => target.binding === binding && target.generation === 'modern');
      const reached = own.length > 0 ? own.map(({ tenant }) => tenant) : tenants.length > 0 ? tenants : [undefined];
      return [...[...new Set(reached)].flatMap((tenant) => entry('1.0', tenant)), ...entry('0.3')];
    });
  }

  /** The card with the gateway's endpoints and requirements in place of the agent's. */
  rewrite(card: JsonObject, publicBase: string, protobuf = false): JsonObject {
    const { endpoints, push } = this.location.settings;
    const added = SERVED_BINDINGS.filter((binding) => endpoints[binding] !== undefined);
    let result = rewriteEndpoints(card, { ...this.#addresses(publicBase), served: this.table.bindings, added });
    if (this.#misstatesSecurity(card)) result = writeSecurity(result, this.effective.declaration, protobuf);
    if (push.mode === 'off') result = disablePush(result);
    if (entriesFor(card, 'signatures').length === 0) return normalizeSchemes(result);
    return isDeepStrictEqual(result, card) ? card : without(normalizeSchemes(result), 'signatures');
  }

  #addresses(base: string): PublicAddresses {
    const { name, host: own } = this.location.settings;
    const address = this.location.grpcAddress?.();
    if (!address) return { base };
    const { host, port } = address;
    const modern = host ? hostAndPort(host, port) : `${URL.parse(base)?.hostname}:${port}`;
    return { base, grpc: { name, modern, legacy: own && hostAndPort(own, port) } };
  }

  #misstatesSecurity(card: JsonObject): boolean {
    if (this.effective.basis !== 'card') return true;
    if (this.security.problem || this.location.settings.auth === 'delegate') return false;
    return readDeclarations(card).some((own) => !admitSameCallers(own, this.effective.declaration));
  }
}
