import type { Socket } from 'node:net';
import { parseCookie } from 'cookie';
import type { RequestHeaders } from '../model/http.js';
import type { KeyPlace } from '../model/security.js';
import { BadCredential } from './credential.js';

/** The parts of a request that can hold a credential. */
export interface RequestCredentials {
  readonly headers: RequestHeaders;
  readonly rawHeaders: readonly string[];
  /** Raw, with no `?`. */
  readonly query: string;
  readonly address: string;
  /** A TLSSocket has the client certificate. */
  readonly socket: Socket;
}

/** One query parameter or cookie, with the text it came from. */
export interface Pair {
  readonly name: string;
  readonly value: string;
  readonly raw: string;
}

export const AUTHORIZATION: KeyPlace = { in: 'header', name: 'authorization' };

/** The same place with a header's name in lower case, as everything in this folder expects it. */
export function normalPlace(place: KeyPlace): KeyPlace {
  return { in: place.in, name: place.in === 'header' ? place.name.toLowerCase() : place.name };
}

/** The value in a place. A second one is refused, because the agent might read the one that was not verified. */
export function valueAt(request: RequestCredentials, place: KeyPlace): string | undefined {
  const values = place.in === 'header' ? headerValues(request, place.name) : pairValues(request, place);
  if (values.length > 1) throw new BadCredential('A credential was sent more than once. Send it once.');
  return values[0];
}

function headerValues({ headers, rawHeaders }: RequestCredentials, name: string): string[] {
  const values: string[] = [];
  if (headers[name] === undefined) return values;
  // Node keeps only the first of some repeated headers, Authorization among them.
  for (let index = 0; index < rawHeaders.length; index += 2) {
    const given = rawHeaders[index] ?? '';
    if (given.length === name.length && given.toLowerCase() === name) values.push(rawHeaders[index + 1] ?? '');
  }
  return values;
}

function pairValues({ query, headers }: RequestCredentials, place: KeyPlace): string[] {
  const pairs = place.in === 'query' ? queryPairs(query) : cookiePairs(headers.cookie);
  return pairs.filter(({ name }) => name === place.name).map(({ value }) => value);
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
