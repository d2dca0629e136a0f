import { readInterfaces } from '../a2a/card/interfaces.js';
import { GENERATION_HEADERS, GENERATIONS, type Generation } from '../a2a/card/shape.js';
import { Refusal } from '../model/refusal.js';
import type { UpstreamCredentials } from '../upstream/credentials.js';
import type { Replica } from '../upstream/upstream.js';
import { messageOf } from '../util/logger.js';
import { CardError } from './advice.js';
import { type CardDocument, toDocument } from './document.js';
import { type Download, download, shown } from './download.js';
import { configuredUrl, pathBelow } from './paths.js';
import { explainUnreachable } from './unreachable.js';

const WELL_KNOWN = ['.well-known/agent-card.json', '.well-known/agent.json'];

interface Place {
  readonly url: URL;
  /** At the root of a host that may serve other agents too. */
  readonly shared: boolean;
}

interface Found {
  readonly document: CardDocument;
  readonly etag: string | undefined;
}

/** A place answered, but not with a card. */
interface Miss {
  readonly status: number;
  readonly why: string;
}

function placesOf(replica: Replica, cardUrl: string | undefined): Place[] {
  if (cardUrl !== undefined) return [{ url: configuredUrl(cardUrl, replica), shared: false }];
  const { origin, search } = replica.base;
  const under = (base: string, shared: boolean) =>
    WELL_KNOWN.map((path) => ({ url: new URL(`${base}/${path}${search}`), shared }));
  return [...under(replica.id, false), ...(replica.id === origin ? [] : under(origin, true))];
}

function explain(misses: readonly Miss[]): CardError {
  const detail = [...new Set(misses.map(({ why }) => why))].join('; ');
  const saw = (test: (status: number) => boolean) => misses.some(({ status }) => test(status));
  if (saw((status) => status === 401 || status === 403)) {
    const remedy = 'Give the gateway a credential in `upstreamAuth`, or a copy of the card in `card.file`.';
    return new CardError('The agent refuses to show its card', remedy, detail);
  }
  if (saw((status) => status >= 500)) {
    return new CardError('The agent failed to serve its card', "See the agent's own log, or set `card.file`.", detail);
  }
  if (saw((status) => status >= 300 && status < 400)) {
    const remedy = 'Put the final address in `url` or `card.url`.';
    return new CardError('The card is behind a redirect that the gateway does not follow', remedy, detail);
  }
  return new CardError(
    'No Agent Card was found',
    'Check `url`, or name the card in `card.url` or `card.file`.',
    detail,
  );
}

/** Finds and refetches the cards of one replica: what 1.0 clients get, and what older ones get. */
export class ReplicaSource {
  readonly #credentials: UpstreamCredentials;
  readonly #places: readonly Place[];
  #last: { readonly place: Place; readonly found: readonly Found[] } | undefined;

  constructor(
    readonly replica: Replica,
    cardUrl: string | undefined,
    credentials: UpstreamCredentials,
  ) {
    this.#places = placesOf(replica, cardUrl);
    this.#credentials = credentials;
  }

  async read(): Promise<CardDocument[]> {
    const headers = await this.#ownHeaders();
    const misses: Miss[] = [];
    for (const place of new Set([...(this.#last ? [this.#last.place] : []), ...this.#places])) {
      const before = this.#last?.place === place ? this.#last.found : [];
      const answers: (Found | Miss)[] = [];
      for (const generation of GENERATIONS) {
        const known = [...before, ...answers.filter((answer) => 'document' in answer)];
        answers.push(await this.#ask(place, generation, headers, known));
      }
      if (answers.some((answer) => 'document' in answer)) {
        // One version failing for a moment must not hand its clients the other version's card.
        const found = answers.flatMap((answer, index) => {
          if ('document' in answer) return [answer];
          return answer.status < 500 ? [] : before.filter(({ document }) => document.generation === GENERATIONS[index]);
        });
        this.#last = { place, found };
        return found.map(({ document }) => document);
      }
      misses.push(...answers.filter((answer) => 'why' in answer));
    }
    if (misses.some(({ status }) => status === 401)) this.#credentials.rejected();
    throw explain(misses);
  }

  async #ownHeaders(): Promise<Record<string, string>> {
    try {
      return await this.#credentials.own();
    } catch (error) {
      const detail = (error instanceof Refusal && error.detail) || messageOf(error);
      throw new CardError('The gateway got no token with which to fetch the card', 'Check `upstreamAuth`.', detail);
    }
  }

  async #ask(
    { url, shared }: Place,
    generation: Generation,
    headers: Record<string, string>,
    known: readonly Found[],
  ): Promise<Found | Miss> {
    const previous = known.find(({ document }) => document.generation === generation);
    const condition: Record<string, string> = previous?.etag ? { 'if-none-match': previous.etag } : {};
    const { status, etag, body } = await this.#get(url, {
      ...headers,
      ...GENERATION_HEADERS[generation],
      ...condition,
    });
    const source = shown(url);
    if (status === 304 && previous) return previous;
    if (status !== 200) return { status, why: `${source} answered ${status}` };
    try {
      const documents = known.map(({ document }) => document);
      const document = toDocument(body, { generation, source }, documents);
      if (shared && !this.#describesReplica(document)) throw new Error('none of its endpoints is under `url`');
      return { document, etag };
    } catch (error) {
      return { status, why: `${source} is not this agent's card: ${messageOf(error)}` };
    }
  }

  async #get(url: URL, headers: Record<string, string>): Promise<Download> {
    try {
      return await download(this.replica.dispatcher(url.origin), url, headers);
    } catch (error) {
      const { cause, remedy } = explainUnreachable(messageOf(error));
      throw new CardError('The agent cannot be reached', remedy, `${shown(url)}: ${cause}`);
    }
  }

  #describesReplica({ card }: CardDocument): boolean {
    return readInterfaces(card).some(({ url }) => {
      const path = URL.parse(url, this.replica.base.origin)?.pathname;
      return path !== undefined && pathBelow(this.replica, path) !== undefined;
    });
  }
}
