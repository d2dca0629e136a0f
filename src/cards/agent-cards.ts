import { openExtendedReply } from '../a2a/card/extended.js';
import { admitSameCallers, strictestDeclaration } from '../a2a/card/security.js';
import type { Generation } from '../a2a/card/shape.js';
import type { AgentSettings } from '../config/settings.js';
import type { Dialect } from '../model/call.js';
import type { KeyValueStore } from '../model/key-value-store.js';
import type { MetricsSink } from '../model/metrics-sink.js';
import { Refusal } from '../model/refusal.js';
import type { UpstreamCredentials } from '../upstream/credentials.js';
import type { Upstream } from '../upstream/upstream.js';
import type { JsonObject } from '../util/json.js';
import { type Logger, messageOf } from '../util/logger.js';
import { type Advice, CardError } from './advice.js';
import { type CardDocument, decodeText, MAX_CARD_BYTES } from './document.js';
import { type DefaultSecurity, DowngradeGuard } from './downgrade-guard.js';
import type { AgentLocation } from './endpoint-table.js';
import { type Publication, Publisher } from './publisher.js';
import { type CardReport, factsOf } from './report.js';
import { Schedule } from './schedule.js';
import type { CardSigner } from './signer.js';
import { CardSnapshot, type ServedCard } from './snapshot.js';
import { type CardReader, cardReader } from './sources.js';
import { Trust } from './trust.js';
import { warningsFor } from './warnings.js';

export type { ServedCard };

export interface AgentCardsOptions {
  readonly settings: AgentSettings;
  readonly defaultSecurity: DefaultSecurity;
  readonly upstream: Upstream;
  readonly credentials: UpstreamCredentials;
  readonly keyValues: KeyValueStore;
  readonly metrics: Pick<MetricsSink, 'cardFetched' | 'securityChanged'>;
  readonly log: Logger;
  readonly signer: () => CardSigner | undefined;
  /** Called when `current.security` becomes another object, the first time too. */
  readonly onSecurityChange: () => void;
  /** Lets a card that already names the gateway be told from one that names its own paths. */
  readonly publicUrl?: string;
  /** The same agent before a reload. Its card is served until a fresh one arrives. */
  readonly previous?: AgentCards;
}

function readsSameCard(before: AgentSettings, now: AgentSettings): boolean {
  const sharesReplica = before.url.some((url) => now.url.includes(url));
  return sharesReplica && before.card.url === now.card.url && before.card.file === now.card.file;
}

/** One agent's card over time: fetched, checked, refreshed and published. */
export class AgentCards {
  readonly settings: AgentSettings;
  readonly #options: Omit<AgentCardsOptions, 'previous'>;
  readonly #location: AgentLocation;
  readonly #read: CardReader;
  readonly #trust: Trust | undefined;
  readonly #downgradeGuard: DowngradeGuard;
  readonly #schedule: Schedule;
  readonly #publisher: Publisher;
  #inherited: CardSnapshot | undefined;
  #inheriting: Promise<void> | undefined;
  #snapshot: CardSnapshot | undefined;
  #warnings: readonly Advice[] = [];
  #error: CardError | undefined;
  #fetchedAt: number | undefined;

  constructor({ previous, ...options }: AgentCardsOptions) {
    const { settings, upstream, credentials, keyValues, log, publicUrl } = options;
    const { trustedKeys, refresh } = settings.card;
    this.settings = settings;
    this.#options = options;
    this.#location = { settings, replicas: upstream.replicas, publicUrl };
    this.#read = cardReader(settings, upstream, credentials);
    this.#trust = trustedKeys === undefined ? undefined : new Trust(trustedKeys, settings, upstream.replicas);
    this.#downgradeGuard = new DowngradeGuard(
      settings,
      options.defaultSecurity,
      keyValues,
      log,
      previous ? previous.#downgradeGuard : undefined,
    );
    this.#schedule = new Schedule(() => this.#refresh(), refresh);
    this.#publisher = previous ? previous.#publisher : new Publisher();
    if (previous && readsSameCard(previous.settings, settings)) {
      this.#inherited = previous.#snapshot ?? previous.#inherited;
      this.#fetchedAt = previous.#fetchedAt;
    }
  }

  /** Resolves after the first try, whatever came of it. */
  async start(): Promise<void> {
    this.#options.upstream.onRecovery(() => this.#schedule.soon());
    await this.#inherit();
    // New settings may have protected the agent, which must be stored even if the fetch outlasts this process.
    await this.#downgradeGuard.save();
    await this.#schedule.soon();
  }

  stop(): void {
    this.#schedule.stop();
  }

  get current(): ServedCard | undefined {
    return this.#snapshot;
  }

  /** When a card was last fetched and accepted, in epoch milliseconds. */
  get fetchedAt(): number | undefined {
    return this.#snapshot && this.#fetchedAt;
  }

  get snapshot(): CardSnapshot | undefined {
    return this.#snapshot;
  }

  get report(): CardReport {
    const error = this.#error && { message: this.#error.message, remedy: this.#error.remedy };
    return {
      error,
      warnings: this.#warnings,
      fetchedAt: this.fetchedAt,
      card: this.#snapshot && factsOf(this.#snapshot),
    };
  }

  /** The current card, fetched now if there is none. */
  async ensure(): Promise<CardSnapshot> {
    await this.#inherit();
    if (!this.#snapshot) await this.#schedule.now();
    if (this.#snapshot) return this.#snapshot;
    const why = this.#error ? ` ${this.#error.summary}. For the operator: ${this.#error.remedy}` : '';
    throw new Refusal('CARD_UNAVAILABLE', `The gateway has no card for this agent yet.${why}`, {
      headers: { 'retry-after': '1' },
      detail: this.#error?.message,
    });
  }

  async publication(publicBase: string, generation: Generation): Promise<Publication> {
    return this.#publisher.get(this.#snapshot ?? (await this.ensure()), generation, publicBase, this.#options.signer());
  }

  /** The card as clients get it, or undefined while there is none. */
  async published(publicBase: string, generation: Generation = 'modern'): Promise<JsonObject | undefined> {
    return this.#snapshot && JSON.parse((await this.publication(publicBase, generation)).body);
  }

  /** Takes and gives a whole reply to GetExtendedAgentCard. The agent's own JSON-RPC error passes as it is. */
  async rewriteExtended(reply: Buffer, dialect: Dialect, publicBase: string): Promise<Buffer> {
    const snapshot = await this.ensure();
    try {
      if (reply.length > MAX_CARD_BYTES) throw new Error('it is larger than 1 MiB');
      const opened = openExtendedReply(decodeText(reply), dialect);
      if (!opened) return reply;
      await this.#trust?.verify(opened.card);
      const card = snapshot.rewrite(opened.card, publicBase, opened.protobuf);
      return Buffer.from(opened.wrap((await this.#options.signer()?.sign(card)) ?? card));
    } catch (error) {
      const why =
        error instanceof CardError ? `${error.summary}. For the operator: ${error.remedy}` : 'It is not an Agent Card.';
      throw new Refusal('AGENT_REPLY_UNUSABLE', `The agent's extended card was refused. ${why}`, {
        detail: messageOf(error),
      });
    }
  }

  #inherit(): Promise<void> {
    // The old documents pass the new settings' checks like fresh ones. Whatever fails here, the fetch reports.
    this.#inheriting ??= (this.#inherited ? this.#accept(this.#inherited.documents) : Promise.resolve()).catch(
      () => {},
    );
    return this.#inheriting;
  }

  async #refresh(): Promise<boolean> {
    const { metrics, log } = this.#options;
    const agent = this.settings.name;
    try {
      const fetched = await this.#read();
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
    if (!this.#schedule.stopped) await this.#downgradeGuard.save();
    return !this.#error && this.#downgradeGuard.isSaved;
  }

  async #accept(fetched: readonly CardDocument[]): Promise<void> {
    const { documents, warnings } = (await this.#trust?.select(fetched)) ?? { documents: fetched, warnings: [] };
    const old = this.#snapshot;
    if (old?.documents.length === documents.length && old.documents.every((it, index) => it === documents[index]))
      return;

    const { declaration } = strictestDeclaration(documents.map(({ card }) => card));
    const snapshot = new CardSnapshot(
      documents,
      declaration,
      await this.#downgradeGuard.rule(declaration),
      this.#location,
      old,
    );
    this.#announce(snapshot, old ?? this.#inherited, [...warnings, ...warningsFor(snapshot)]);
    this.#snapshot = snapshot;
    this.#inherited = undefined;
    if (snapshot.security !== old?.security) this.#options.onSecurityChange();
  }

  #announce(snapshot: CardSnapshot, before: CardSnapshot | undefined, warnings: readonly Advice[]): void {
    const { metrics, log } = this.#options;
    const agent = this.settings.name;
    const { basis, declaration } = snapshot.effective;
    if (basis === 'held_back' && before?.effective.basis !== 'held_back') metrics.securityChanged(agent, 'held_back');
    if (
      basis === 'card' &&
      before &&
      before.effective.basis !== 'setting' &&
      !admitSameCallers(before.effective.declaration, declaration)
    ) {
      metrics.securityChanged(agent, 'adopted');
      log.warn(
        { agent, from: before.effective.declaration.requirements, to: declaration.requirements },
        "the card's requirements changed",
      );
    }
    const distinct = [...new Map(warnings.map((warning) => [warning.message, warning])).values()];
    for (const { message, remedy } of distinct) {
      if (!this.#warnings.some((known) => known.message === message)) log.warn({ agent, remedy }, message);
    }
    this.#warnings = distinct;
  }
}
