import { requestedGeneration } from '../a2a/card/shape.js';
import type { PlainReply, RequestHeaders } from '../model/http.js';
import type { AgentCards } from './agent-cards.js';
import type { Publication } from './publisher.js';

const LONGEST_MAX_AGE_S = 300;

export interface CardRequest {
  /** The agent's public base URL, with no trailing slash. */
  readonly publicBase: string;
  readonly headers: RequestHeaders;
  /** Raw, without the `?`. */
  readonly query: string;
}

function isFresh({ etag, modifiedAt }: Publication, headers: RequestHeaders): boolean {
  const strong = (tag: string) => tag.trim().replace(/^W\//, '');
  const tags = headers['if-none-match']?.split(',').map(strong);
  if (tags) return tags.includes(strong(etag)) || tags.includes('*');
  return Date.parse(headers['if-modified-since'] ?? '') >= modifiedAt;
}

/** Answers a GET of an agent's card. Throws a Refusal while there is none. */
export async function serveCard(cards: AgentCards, request: CardRequest): Promise<PlainReply> {
  const publication = await cards.publication(request.publicBase, requestedGeneration(request.headers, request.query));
  const { refresh, requireCredential } = cards.settings.card;
  const maxAge = refresh === 0 ? LONGEST_MAX_AGE_S : Math.min(Math.floor(refresh / 1000), LONGEST_MAX_AGE_S);
  const headers = {
    etag: publication.etag,
    'last-modified': new Date(publication.modifiedAt).toUTCString(),
    'cache-control': `${requireCredential ? 'private' : 'public'}, max-age=${maxAge}`,
    vary: 'A2A-Version',
  };
  if (isFresh(publication, request.headers)) return { status: 304, headers };
  return { status: 200, headers: { ...headers, 'content-type': 'application/json' }, body: publication.body };
}
