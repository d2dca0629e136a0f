import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { openExtendedReply } from '../a2a/card/extended.js';
import { assertCard, parseCardJson } from '../a2a/card/parse.js';
import { type Generation, requestedGeneration } from '../a2a/card/shape.js';
import { shapeFor } from '../a2a/card/translate.js';
import { writeJson } from '../a2a/json/raw/write.js';
import type { Losses } from '../a2a/translate/losses.js';
import type { AgentSettings } from '../config/settings.js';
import type { Dialect } from '../model/call.js';
import type { PlainReply, RequestHeaders } from '../model/http.js';
import { Refusal } from '../model/refusal.js';
import type { JsonObject } from '../util/json.js';
import { messageOf } from '../util/logger.js';
import { CardError } from './advice.js';
import { cardText } from './document.js';
import type { CardSigner } from './signer.js';
import type { CardSnapshot } from './snapshot.js';
import type { CardVerifier } from './verifier.js';

/** Without `publicUrl` the base comes from the Host header, which callers choose. */
const MAX_PUBLICATIONS = 8;
const LONGEST_MAX_AGE_S = 300;

interface Publication {
  readonly body: string;
  readonly etag: string;
  /** Epoch milliseconds, on a whole second. */
  readonly modifiedAt: number;
}

interface Entry {
  readonly snapshot: CardSnapshot;
  readonly signerId: string | undefined;
  readonly publication: Promise<Publication>;
}

async function publish(card: JsonObject, signer: CardSigner | undefined, before: Publication | undefined) {
  const unsigned = JSON.stringify(card);
  const digest = createHash('sha256').update(`${signer?.id}\n${unsigned}`).digest('base64url').slice(0, 27);
  // Each signing gives other bytes, but every gateway of a fleet should give the same tag.
  const etag = signer ? `W/"${digest}"` : `"${digest}"`;
  if (before?.etag === etag) return before;
  // Last-Modified counts whole seconds, so a second change within one has to move on to the next.
  const modifiedAt = Math.max(Math.floor(Date.now() / 1000) * 1000, before ? before.modifiedAt + 1000 : 0);
  return { body: signer ? JSON.stringify(await signer.sign(card)) : unsigned, etag, modifiedAt };
}

type Publish = (...card: Parameters<CardSnapshot['publish']>) => Promise<JsonObject>;

interface PublisherOptions {
  readonly cards: {
    readonly settings: AgentSettings;
    readonly current: CardSnapshot | undefined;
    ensure(): Promise<CardSnapshot>;
  };
  readonly verifier: CardVerifier | undefined;
  readonly signer: () => CardSigner | undefined;
}

/** Gives clients an agent's cards, rewritten and signed. The public one is made when first asked for, and kept. */
export class Publisher {
  readonly #options: PublisherOptions;
  #entries: LRUCache<string, Entry> | undefined;

  /** `previous` is the agent's before a reload. A card that has not changed keeps its Last-Modified. */
  constructor(options: PublisherOptions, previous?: Publisher) {
    this.#options = options;
    if (previous) this.#entries = previous.#entries;
  }

  /** Answers a GET of the card. Throws a Refusal while there is none. */
  async serve(publicBase: string, headers: RequestHeaders, query: string): Promise<PlainReply> {
    const publication = await this.#publication(publicBase, requestedGeneration(headers, query));
    return cardReply(publication, this.#options.cards.settings, headers);
  }

  /** The card as clients get it, or undefined while there is none. */
  async published(publicBase: string, generation: Generation = 'modern'): Promise<JsonObject | undefined> {
    return this.#options.cards.current && JSON.parse((await this.#publication(publicBase, generation)).body);
  }

  /** Rewrites the card in a whole reply to GetExtendedAgentCard. The agent's own JSON-RPC error passes as it is. */
  rewriteExtended(reply: Buffer, dialect: Dialect, publicBase: string): Promise<Buffer> {
    return this.#withExtended(reply, async (text, publish) => {
      const opened = openExtendedReply(text, dialect);
      return opened ? Buffer.from(opened.wrap(await publish(opened.card, publicBase, shapeFor(dialect)))) : reply;
    });
  }

  /** The same for an extended card that came in another dialect than the caller's. */
  translateExtended(card: JsonObject, dialect: Dialect, publicBase: string, losses: Losses): Promise<JsonObject> {
    return this.#withExtended(writeJson(card), (text, publish) => {
      const whole = parseCardJson(text);
      assertCard(whole);
      return publish(whole, publicBase, shapeFor(dialect), losses);
    });
  }

  async #withExtended<Result>(
    bytes: Buffer,
    use: (text: string, publish: Publish) => Promise<Result>,
  ): Promise<Result> {
    const snapshot = await this.#options.cards.ensure();
    try {
      return await use(cardText(bytes), async (own, ...target) => {
        await this.#options.verifier?.verify(own);
        const card = snapshot.publish(own, ...target);
        return (await this.#options.signer()?.sign(card)) ?? card;
      });
    } catch (error) {
      const why =
        error instanceof CardError ? `${error.summary}. For the operator: ${error.remedy}` : 'It is not an Agent Card.';
      throw new Refusal('AGENT_REPLY_UNUSABLE', `The agent's extended card was refused. ${why}`, {
        detail: messageOf(error),
      });
    }
  }

  async #publication(publicBase: string, generation: Generation): Promise<Publication> {
    const { cards } = this.#options;
    const snapshot = cards.current ?? (await cards.ensure());
    const signer = this.#options.signer();
    this.#entries ??= new LRUCache({ max: MAX_PUBLICATIONS });
    const key = `${generation} ${publicBase}`;
    const entry = this.#entries.get(key);
    if (entry?.snapshot === snapshot && entry.signerId === signer?.id) return entry.publication;

    const card = snapshot.publish(
      snapshot.originals[generation],
      publicBase,
      generation === 'modern' ? 'modern' : 'both',
    );
    const before = Promise.resolve(entry?.publication).catch(() => undefined);
    const publication = before.then((earlier) => publish(card, signer, earlier));
    this.#entries.set(key, { snapshot, signerId: signer?.id, publication });
    return publication;
  }
}

function isFresh({ etag, modifiedAt }: Publication, headers: RequestHeaders): boolean {
  const strong = (tag: string) => tag.trim().replace(/^W\//, '');
  const tags = headers['if-none-match']?.split(',').map(strong);
  if (tags) return tags.includes(strong(etag)) || tags.includes('*');
  return Date.parse(headers['if-modified-since'] ?? '') >= modifiedAt;
}

/** The answer to a GET of a card, which may be conditional. */
function cardReply(publication: Publication, { card }: AgentSettings, request: RequestHeaders): PlainReply {
  const maxAge = Math.min(Math.floor(card.refresh / 1000), LONGEST_MAX_AGE_S);
  const headers = {
    etag: publication.etag,
    'last-modified': new Date(publication.modifiedAt).toUTCString(),
    'cache-control': `${card.requireCredential ? 'private' : 'public'}, max-age=${maxAge}`,
    vary: 'A2A-Version',
  };
  if (isFresh(publication, request)) return { status: 304, headers };
  return { status: 200, headers: { ...headers, 'content-type': 'application/json' }, body: publication.body };
}
