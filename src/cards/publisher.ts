import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { Generation } from '../a2a/card/shape.js';
import type { AgentSettings } from '../config/settings.js';
import type { PlainReply, RequestHeaders } from '../model/http.js';
import type { JsonObject } from '../util/json.js';
import type { CardSigner } from './signer.js';
import type { CardSnapshot } from './snapshot.js';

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

/** Rewrites and signs an agent's card when it is first asked for, and keeps the result. */
export class Publisher {
  #entries: LRUCache<string, Entry> | undefined;

  get(
    snapshot: CardSnapshot,
    generation: Generation,
    publicBase: string,
    signer: CardSigner | undefined,
  ): Promise<Publication> {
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
export function cardReply(publication: Publication, { card }: AgentSettings, request: RequestHeaders): PlainReply {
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
