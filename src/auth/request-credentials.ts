import type { Socket } from 'node:net';
import { parseCookie } from 'cookie';
import type { RequestHeaders } from '../model/http.js';
import type { KeyPlace } from '../model/security.js';
import { BadCredential, type VerifiedCredential } from './credential.js';

/** The parts of a request that can hold a credential. */
export interface RequestCredentials {
  readonly headers: RequestHeaders;
  readonly rawHeaders: readonly string[];
  /** Raw, with no `?`. */
  readonly query: string;
  readonly address: string;
  /** A TLSSocket has the client certificate. */
  readonly socket: Socket;
  /** Those of a caller who authenticated at another endpoint, such as MCP's. Nothing else is then read. */
  readonly verified?: readonly VerifiedCredential[];
}

/** One query parameter or cookie, with the text it came from. */
export interface Pair {
  readonly name: string;
  readonly value: string;
  readonly raw: string;
}

export const AUTHORIZATION: KeyPlace = { in: 'header', name: 'authorization' };

const RESERVED = {
  header:
    /^(accept(-.*)?|content-.*|host|cookie|connection|transfer-encoding|user-agent|last-event-id|(x-)?a2a-(version|extensions|gateway-.*)|trace(parent|state)|baggage|x-request-id|x-forwarded-(for|host|proto|port|prefix))$/i,
  query:
    /^(a2a-(version|extensions)|id|tenant|(task|context)_?id|history_?length|page_?(size|token)|status(_?timestamp_?after)?|include_?artifacts)$/i,
};

/** HTTP or A2A needs this name. A card that called it a key would have it stripped from every other agent's calls. */
export function isReserved(place: KeyPlace): boolean {
  return place.in !== 'cookie' && RESERVED[place.in].test(place.name);
}

/** The value in a place. A second one is refused, because the agent might read the one that was not verified. */
export function valueAt(request: RequestCredentials, { in: where, name }: KeyPlace): string | undefined {
  const { query, headers } = request;
  const pairs = where === 'query' ? queryPairs(query) : where === 'cookie' && cookiePairs(headers.cookie);
  const values = pairs ? pairs.flatMap((pair) => (pair.name === name ? pair.value : [])) : headerValues(request, name);
  if (values.length > 1) throw new BadCredential('A credential was sent more than once. Send it once.');
  return values[0];
}

function headerValues({ headers, rawHeaders }: RequestCredentials, name: string): string[] {
  const lower = name.toLowerCase();
  if (headers[lower] === undefined) return [];
  // Node keeps only the first of some repeated headers, Authorization among them.
  return rawHeaders.filter((_value, index) => index % 2 === 1 && rawHeaders[index - 1]?.toLowerCase() === lower);
}

export function queryPairs(query: string): Pair[] {
  if (query === '') return [];
  return query.split('&').map((raw) => {
    // The `&` keeps a leading `?` from being taken for the start of a query.
    const [[name, value] = ['', '']] = new URLSearchParams(`&${raw}`);
    return { name, value, raw };
  });
}

export function cookiePairs(header: string | undefined): Pair[] {
  if (!header) return [];
  return header.split(';').map((text) => {
    const [[name, value = ''] = ['']] = Object.entries(parseCookie(text));
    return { name, value: value.replace(/^"(.*)"$/, '$1'), raw: text.trim() };
  });
}
