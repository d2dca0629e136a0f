import { isDeepStrictEqual } from 'node:util';
import { admitSameCallers, strictestDeclaration } from '../a2a/card/security.js';
import { loadGrpc } from '../a2a/codecs.js';
import type { AgentSettings } from '../config/settings.js';
import type { MetricsSink } from '../model/metrics-sink.js';
import { Refusal } from '../model/refusal.js';
import type { Share } from '../shares/shares.js';
import type { UpstreamCredentials } from '../upstream/credentials.js';
import type { Replica } from '../upstream/replica.js';
import type { Upstream } from '../upstream/upstream.js';
import { messageOf, runLogged } from '../util/logger.js';
import { type Advice, CardError, NO_CARD } from './advice.js';
import { type CardReader, cardReader } from './discovery.js';
import type { CardDocument } from './document.js';
import { DowngradeGuard, type DowngradeGuardOptions, type EffectiveSecurity } from './downgrade-guard.js';
import type { AgentLocation } from './endpoint-table.js';
import { Publisher } from './publisher.js';
import { Schedule } from './schedule.js';
import type { CardSigner } from './signer.js';
import { CardSnapshot } from './snapshot.js';
import { CardVerifier } from './verifier.js';
import { warningsFor } from './warnings.js';

interface AgentCardsOptions extends DowngradeGuardOptions {
  readonly upstream: Upstream;
  readonly credentials: UpstreamCredentials;
  readonly metrics: Pick<MetricsSink, 'cardFetched' | 'securityChanged'>;
  /** What fetches are charged to, in a serving gateway. */
  readonly share?: Share;
  readonly signer: () => CardSigner | undefined;
  /** Called when `current.security` becomes another object, the first time too. */
  readonly onSecurityChange: () => void;
  /** Used to recognise a card whose URLs are already the gateway's. */
  readonly publicUrl?: string;
  readonly grpcAddress?: AgentLocation['grpcAddress'];
  readonly grpcPort?: AgentLocation['grpcPort'];
  /** The same agent before a reload. Its card is served until the next one arrives. */
  readonly previous?: AgentCards;
}

function readsSameCard(before: AgentLocation, now: AgentLocation): boolean {
  const [was, is] = [before.settings, now.settings];
  const sharesReplica = before.replicas.some(({ id, url }) =>
    now.replicas.some((it) => it.id === id && it.url === url),
  );
  return sharesReplica && was.card.url === is.card.url && was.card.file === is.card.file;
}

const FETCH_KEYS = ['card', 'endpoints', 'tls', 'proxy', 'auth', 'upstreamAuth'] as const;

/** Whether a fetch would ask the same replicas in the same way. A file's content may be what has changed. */
function fetchesAlike(before: AgentLocation, now: AgentLocation): boolean {
  const { card } = now.settings;
  const basisOf = ({ settings, replicas }: AgentLocation) => [
    FETCH_KEYS.map((key) => settings[key]),
    replicas.map(({ id, url }) => [id, url]),
  ];
  const isAnswered = now.replicas.every(({ awaitsCard, cardProblem }) => !awaitsCard && !cardProblem);
  return isAnswered && !card.file && !card.trustedKeys && isDeepStrictEqual(basisOf(before), basisOf(now));
}

/** One agent's card over time: fetched, checked and refreshed. */
export class AgentCards {
  readonly settings: AgentSettings;
  readonly publisher: Publisher;
  readonly #options: Omit<AgentCardsOptions, 'previous'>;
  readonly #location: AgentLocation;
  readonly #read: CardReader;
  readonly #verifier: CardVerifier | undefined;
  readonly #downgradeGuard: DowngradeGuard;
  readonly #schedule: Schedule;
  #inherited: CardSnapshot | undefined;
  #inheriting: Promise<void> | undefined;
  #snapshot: CardSnapshot | undefined;
  /** The replicas that there were when the snapshot was made, and when the last fetch began. */
  #snapshotReplicas: readonly Replica[] = [];
  #askedReplicas: readonly Replica[] = [];
  #warnings: readonly Advice[] = [];
  #following: Promise<void> | undefined;
  #error: CardError | undefined;
  #fetchedAt: number | undefined;
  /** The replicas for which the inherited card is as good as a fresh one. */
  #freshFor: readonly Replica[] | undefined;

  constructor({ previous, ...options }: AgentCardsOptions) {
    const { settings, upstream, credentials, log, publicUrl } = options;
    const { trustedKeys, refresh } = settings.card;
    this.settings = settings;
    this.#options = options;
    this.#location = {
      settings,
      get replicas() {
        return upstream.replicas;
      },
      publicUrl,
      grpcAddress: options.grpcAddress,
      grpcPort: options.grpcPort,
    };
    this.#read = cardReader(settings, upstream, credentials);
    this.#verifier = trustedKeys === undefined ? undefined : new CardVerifier(trustedKeys, this.#location);
    this.#downgradeGuard = new DowngradeGuard(options, previous ? previous.#downgradeGuard : undefined);
    const job = async () => (await runLogged(log, 'a card refresh', () => this.#refresh())) ?? false;
    this.#schedule = new Schedule(job, refresh);
    this.publisher = new Publisher(
      { cards: this, verifier: this.#verifier, signer: options.signer },
      previous?.publisher,
    );
    if (previous && readsSameCard(previous.#location, this.#location)) {
      this.#inherited = previous.#snapshot ?? previous.#inherited;
      this.#fetchedAt = previous.#fetchedAt;
      if (previous.#schedule.isAtRest && fetchesAlike(previous.#location, this.#location))
        this.#freshFor = upstream.replicas;
    }
  }

  /** Resolves after the first try, whether or not it succeeded. */
  async start(): Promise<void> {
    this.#options.upstream.onRestart(() => this.#schedule.enqueue());
    this.#options.upstream.onChange((joined) => {
      this.#following = this.#followReplicas(joined);
    });
    await this.#inherit();
    // New settings may have protected the agent, which must be stored even if the fetch outlasts this process.
    await this.#downgradeGuard.save();
    const isFresh = this.#freshFor === this.#location.replicas && this.#downgradeGuard.isSaved;
    if (isFresh && this.fetchedAt) this.#schedule.resume(Date.now() - this.fetchedAt);
    else await this.#schedule.enqueue();
  }

  /** Resolves once the replicas that have joined were asked for their cards. */
  async replicasAsked(): Promise<void> {
    await this.#following;
  }

  stop(): void {
    this.#schedule.stop();
  }

  get current(): CardSnapshot | undefined {
    return this.#snapshot;
  }

  /** When a card was last fetched and accepted, in epoch milliseconds. */
  get fetchedAt(): number | undefined {
    return this.#snapshot && this.#fetchedAt;
  }

  /** For the operator, since it names internal addresses. After an error, the last good card is still served. */
  get report() {
    const error: Advice | undefined = this.#error && { message: this.#error.message, remedy: this.#error.remedy };
    return { error, warnings: this.#warnings, card: this.#snapshot?.summary };
  }

  /** The current card, fetched now if there is none. */
  async ensure(): Promise<CardSnapshot> {
    await this.#inherit();
    if (!this.#snapshot) await this.#schedule.runNow();
    if (this.#snapshot) return this.#snapshot;
    const why = this.#error ? ` ${this.#error.summary}. For the operator: ${this.#error.remedy}` : '';
    throw new Refusal('CARD_UNAVAILABLE', `The gateway has no card for this agent yet.${why}`, {
      headers: { 'retry-after': '1' },
      detail: this.#error?.message,
    });
  }

  #inherit(): Promise<void> | undefined {
    // The old documents are checked against the new settings. A failure is left for the first fetch to report.
    this.#inheriting ??= this.#inherited && this.#accept(this.#inherited.documents).catch(() => {});
    return this.#inheriting;
  }

  async #followReplicas(joined: readonly Replica[]): Promise<void> {
    for (const replica of joined) replica.awaitsCard = true;
    const { replicas } = this.#location;
    await this.#schedule.enqueue();
    // A fetch that was already under way asked the replicas of before.
    if (this.#askedReplicas !== replicas && this.#location.replicas === replicas) await this.#schedule.enqueue();
  }

  async #refresh(): Promise<boolean> {
    await this.#options.upstream.resolved();
    const { replicas } = this.#location;
    this.#askedReplicas = replicas;
    // An agent that has scaled to zero keeps its card.
    if (replicas.length === 0 && this.#snapshot) return true;
    const { metrics, log } = this.#options;
    const agent = this.settings.name;
    try {
      const fetched = await this.#fetch();
      if (this.#schedule.stopped) return false;
      await this.#accept(fetched);
      if (this.#error && this.#snapshot) log.info({ agent }, 'card is available again');
      this.#error = undefined;
      this.#fetchedAt = Date.now();
    } catch (thrown) {
      if (this.#schedule.stopped) return false;
      const error =
        thrown instanceof CardError
          ? thrown
          : new CardError('The card cannot be read', 'Give a mended copy in `card.file`.', messageOf(thrown));
      const outcome = this.#snapshot ? 'card refresh failed; the last good card is still served' : 'no card';
      if (error.message !== this.#error?.message)
        log.warn({ agent, problem: error.message, remedy: error.remedy }, outcome);
      this.#error = error;
    }
    metrics.cardFetched(agent, !this.#error);
    for (const replica of replicas) {
      replica.awaitsCard = false;
      const problem = this.#snapshot ? this.#snapshot.problemOf(replica) : this.#error?.message;
      replica.cardProblem = problem && `${NO_CARD}${problem}`;
    }
    if (!this.#schedule.stopped) await this.#downgradeGuard.save();
    const lacksCard = replicas.some((replica) => replica.passesChecks && replica.cardProblem !== undefined);
    return !this.#error && !lacksCard && this.#downgradeGuard.isSaved;
  }

  async #fetch(): Promise<CardDocument[]> {
    const { share } = this.#options;
    share?.begin();
    try {
      await share?.turn();
      const fetched = await this.#read();
      for (const { text } of fetched) share?.moved(text.length);
      return fetched;
    } finally {
      share?.end();
    }
  }

  async #accept(fetched: readonly CardDocument[]): Promise<void> {
    const { documents, warnings } = (await this.#verifier?.select(fetched)) ?? { documents: fetched, warnings: [] };
    const old = this.#snapshot;
    const isSame =
      old?.documents.length === documents.length && old.documents.every((it, nth) => it === documents[nth]);
    if (isSame && this.#snapshotReplicas === this.#location.replicas) return;

    const { declaration } = strictestDeclaration(documents.map(({ card }) => card));
    const effective = await this.#downgradeGuard.resolve(declaration);
    const snapshot = new CardSnapshot(documents, declaration, effective, this.#location, old);
    this.#snapshotReplicas = this.#location.replicas;
    await this.#prepareGrpc(snapshot);
    this.#logChanges(snapshot, (old ?? this.#inherited)?.effective, [...warnings, ...warningsFor(snapshot)]);
    this.#snapshot = snapshot;
    this.#inherited = undefined;
    if (snapshot.security !== old?.security) this.#options.onSecurityChange();
  }

  async #prepareGrpc(snapshot: CardSnapshot): Promise<void> {
    for (const replica of this.#location.replicas) {
      const { bindings, targets } = snapshot.tableOf(replica);
      if (bindings.includes('grpc')) await loadGrpc();
      replica.onlyGrpcAt = bindings[0] === 'grpc' ? targets[0]?.endpoints.get(replica)?.origin : undefined;
    }
  }

  #logChanges(snapshot: CardSnapshot, before: EffectiveSecurity | undefined, warnings: readonly Advice[]): void {
    const { metrics, log } = this.#options;
    const agent = this.settings.name;
    const { basis, declaration } = snapshot.effective;
    if (basis === 'held_back' && before?.basis !== 'held_back') metrics.securityChanged(agent, 'held_back');
    const earlier = before?.basis === 'setting' ? undefined : before?.declaration;
    if (basis === 'card' && earlier && !admitSameCallers(earlier, declaration)) {
      metrics.securityChanged(agent, 'adopted');
      log.warn({ agent, from: earlier.requirements, to: declaration.requirements }, "the card's requirements changed");
    }
    const distinct = [...new Map(warnings.map((warning) => [warning.message, warning])).values()];
    for (const { message, remedy } of distinct) {
      if (!this.#warnings.some((known) => known.message === message)) log.warn({ agent, remedy }, message);
    }
    this.#warnings = distinct;
  }
}
