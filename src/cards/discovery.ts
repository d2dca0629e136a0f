import { readFile } from 'node:fs/promises';
import { readInterfaces } from '../a2a/card/interfaces.js';
import { GENERATION_HEADERS, GENERATIONS, type Generation } from '../a2a/card/shape.js';
import type { AgentSettings } from '../config/settings.js';
import { causeOf } from '../model/refusal.js';
import type { UpstreamCredentials } from '../upstream/credentials.js';
import type { Replica } from '../upstream/replica.js';
import type { Upstream } from '../upstream/upstream.js';
import { messageOf } from '../util/logger.js';
import { redactedUrl } from '../util/url.js';
import { CardError, explainUnreachable } from './advice.js';
import { type CardDocument, download, toDocument } from './document.js';

const WELL_KNOWN = ['.well-known/agent-card.json', '.well-known/agent.json'];

/** Reads all of an agent's cards, the one to publish first. Resolves with at least one, or rejects. */
export type CardReader = () => Promise<CardDocument[]>;

function fileReader(file: string): CardReader {
  let documents: CardDocument[] = [];
  return async () => {
    try {
      documents = [toDocument(await readFile(file), { generation: 'modern', source: file }, documents)];
      return documents;
    } catch (error) {
      const remedy = 'Point `card.file` at an Agent Card saved as UTF-8 JSON.';
      throw new CardError('The card file is unusable', remedy, `${file}: ${messageOf(error)}`);
    }
  };
}

export function cardReader(settings: AgentSettings, upstream: Upstream, credentials: UpstreamCredentials): CardReader {
  const { file, url } = settings.card;
  if (file !== undefined) return fileReader(file);
  const isAbsolute = url !== undefined && URL.canParse(url);
  const known = new WeakMap<Replica, ReplicaSource>();
  const sourceOf = (replica: Replica) => {
    const source = known.get(replica) ?? new ReplicaSource(replica, url, credentials, isAbsolute);
    known.set(replica, source);
    return source;
  };

  // Every replica is asked, because any one of them may be the one that requires a credential.
  return async () => {
    const { replicas } = upstream;
    const sources = (isAbsolute ? replicas.slice(0, 1) : replicas).map(sourceOf);
    if (sources.length === 0) {
      const remedy = 'Check that its pods are ready, or that its host name resolves.';
      throw new CardError('The agent has no replica running', remedy, 'there is none to ask for a card');
    }
    const healthy = sources.filter(({ replica }) => replica.passesChecks);
    const results = await Promise.allSettled((healthy.length > 0 ? healthy : sources).map((source) => source.read()));
    const documents = results.flatMap((result) => (result.status === 'fulfilled' ? result.value : []));
    if (documents.length > 0) return documents;
    throw results.find((result) => result.status === 'rejected')?.reason;
  };
}

/** A URL at which the card may be. */
interface Candidate {
  readonly url: URL;
  /** At the root of a host that may serve other agents too. */
  readonly shared: boolean;
}

interface Hit {
  readonly document: CardDocument;
  readonly etag: string | undefined;
}

/** A candidate URL answered, but not with a card. */
interface Miss {
  readonly status: number;
  readonly why: string;
}

function candidatesOf(replica: Replica, cardUrl: string | undefined): Candidate[] {
  if (cardUrl !== undefined) return [{ url: replica.resolve(cardUrl), shared: false }];
  const { origin, search } = replica.base;
  const under = (base: string, shared: boolean) =>
    WELL_KNOWN.map((path) => ({ url: new URL(`${base}/${path}${search}`), shared }));
  return [...under(replica.url, false), ...(replica.url === origin ? [] : under(origin, true))];
}

function notFoundError(misses: readonly Miss[]): CardError {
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
class ReplicaSource {
  readonly #credentials: UpstreamCredentials;
  readonly #candidates: readonly Candidate[];
  readonly #describes: string | undefined;
  #last: { readonly candidate: Candidate; readonly found: readonly Hit[] } | undefined;

  constructor(
    readonly replica: Replica,
    cardUrl: string | undefined,
    credentials: UpstreamCredentials,
    standsForAll: boolean,
  ) {
    this.#describes = standsForAll ? undefined : replica.id;
    this.#candidates = candidatesOf(replica, cardUrl);
    this.#credentials = credentials;
  }

  async read(): Promise<CardDocument[]> {
    const headers = await this.#credentials.own().catch((error: unknown) => {
      const summary = 'The gateway got no token with which to fetch the card';
      throw new CardError(summary, 'Check `upstreamAuth`.', causeOf(error));
    });
    const misses: Miss[] = [];
    for (const candidate of new Set([...(this.#last ? [this.#last.candidate] : []), ...this.#candidates])) {
      const before = this.#last?.candidate === candidate ? this.#last.found : [];
      const answers: (Hit | Miss)[] = [];
      for (const generation of GENERATIONS) {
        const known = [...before, ...answers.filter((answer) => 'document' in answer)];
        answers.push(await this.#fetch(candidate, generation, headers, known));
      }
      if (answers.some((answer) => 'document' in answer)) {
        // One version failing for a moment must not hand its clients the other version's card.
        const found = answers.flatMap((answer, index) => {
          if ('document' in answer) return [answer];
          return answer.status < 500 ? [] : before.filter(({ document }) => document.generation === GENERATIONS[index]);
        });
        this.#last = { candidate, found };
        return found.map(({ document }) => document);
      }
      misses.push(...answers.filter((answer) => 'why' in answer));
    }
    if (misses.some(({ status }) => status === 401)) this.#credentials.rejected();
    throw notFoundError(misses);
  }

  async #fetch(
    { url, shared }: Candidate,
    generation: Generation,
    headers: Record<string, string>,
    known: readonly Hit[],
  ): Promise<Hit | Miss> {
    const previous = known.find(({ document }) => document.generation === generation);
    const sent = { ...headers, ...GENERATION_HEADERS[generation] };
    if (previous?.etag) sent['if-none-match'] = previous.etag;
    const source = redactedUrl(url);
    const { status, etag, body } = await download(this.replica.dispatcher(url.origin), url, sent).catch((error) => {
      const { cause, remedy } = explainUnreachable(messageOf(error));
      throw new CardError('The agent cannot be reached', remedy, `${source}: ${cause}`);
    });
    if (status === 304 && previous) return previous;
    if (status !== 200) return { status, why: `${source} answered ${status}` };
    try {
      const documents = known.map(({ document }) => document);
      const document = toDocument(body, { generation, source, replica: this.#describes }, documents);
      if (shared && !this.#describesReplica(document)) throw new Error('none of its endpoints is under `url`');
      return { document, etag };
    } catch (error) {
      return { status, why: `${source} is not this agent's card: ${messageOf(error)}` };
    }
  }

  #describesReplica({ card }: CardDocument): boolean {
    return readInterfaces(card).some(({ url }) => {
      const path = URL.parse(url, this.replica.base.origin)?.pathname;
      return path !== undefined && this.replica.pathBelow(path) !== undefined;
    });
  }
}
