import type { AgentSettings } from '../config/settings.js';
import { type DeclaredSecurity, formOf, type KeyPlace, keyForm } from '../model/security.js';
import {
  AUTHORIZATION,
  cookiePairs,
  isReserved,
  type Pair,
  queryPairs,
  type RequestCredentials,
} from './request-credentials.js';
import { credentialAlternatives } from './requirements.js';

type HeaderNames = Pick<ReadonlySet<string>, 'has'>;

/** How a request changes on its way to the agent. */
export interface Forwarding {
  /** In lower case. */
  readonly dropHeaders: HeaderNames;
  /** When set, it replaces the Cookie header. */
  readonly cookie?: string;
  readonly query: string;
  /** The agent is sent a credential of the caller's. */
  readonly forwardsCredential: boolean;
}

const NO_HEADERS: HeaderNames = new Set();
const MAX_WORDS = 8;

/** CGI and WSGI servers read X_Api_Key as X-Api-Key, which would hand the agent a key that nobody verified. */
export function hyphenated(name: string): string {
  return name.includes('_') ? name.replaceAll('_', '-') : name;
}

/** `declared` under `defaults` must not take credentials from an agent that checks them itself. */
export function forwardsAll({ upstreamAuth, auth }: AgentSettings): boolean {
  return upstreamAuth === 'forward' || (auth === 'delegate' && (upstreamAuth ?? 'declared') === 'declared');
}

/** Decides which of a caller's credentials one agent is sent. */
export class CredentialFilter {
  readonly #forwardsAll: boolean;
  /** The forms of the credentials that the agent's own card asks for, under `upstreamAuth: declared`. */
  readonly #asked: ReadonlySet<string>;
  readonly #own: CredentialLocations;
  readonly #ownHeaders: readonly string[];
  #cached?: { known: CredentialLocations; names: HeaderNames };

  constructor(agent: AgentSettings, declared: DeclaredSecurity) {
    this.#forwardsAll = forwardsAll(agent);
    const demands = agent.upstreamAuth === 'declared' ? credentialAlternatives(declared.own ?? declared).flat() : [];
    this.#asked = new Set(demands.map(({ scheme }) => formOf(scheme)));
    this.#own = credentialLocations([declared]);
    this.#ownHeaders = [...this.#own.header].filter((name) => this.#forwardsAll || this.#asks('header', name));
  }

  apply({ headers, query }: RequestCredentials, known: CredentialLocations): Forwarding {
    const keyHeader = this.#ownHeaders.some((name) => headers[name] !== undefined);
    if (this.#forwardsAll) {
      // The agent may take a cookie or parameter that no card declares.
      const keyed = queryPairs(query).some(({ name }) => this.#own.query.has(name.toLowerCase()));
      return { dropHeaders: NO_HEADERS, query, forwardsCredential: keyHeader || keyed || headers.cookie !== undefined };
    }

    const authorization = headers.authorization !== undefined && this.#asksForAuthorization(headers.authorization);
    const keys = this.#keyHeaders(known);
    const dropHeaders: HeaderNames = {
      has: (name) =>
        name === AUTHORIZATION.name ? !authorization : keys.has(hyphenated(name)) && !this.#asks('header', name),
    };
    if (query === '' && !headers.cookie) return { dropHeaders, query, forwardsCredential: keyHeader || authorization };

    const parameters = this.#filterPairs('query', queryPairs(query), known);
    const cookies = this.#filterPairs('cookie', cookiePairs(headers.cookie), known);
    const noCookieLeft = cookies.changed && cookies.kept.length === 0;
    return {
      dropHeaders: noCookieLeft ? { has: (name) => name === 'cookie' || dropHeaders.has(name) } : dropHeaders,
      cookie: (cookies.changed && cookies.kept.join('; ')) || undefined,
      query: parameters.kept.join('&'),
      forwardsCredential: keyHeader || authorization || parameters.forwards || cookies.forwards,
    };
  }

  #keyHeaders(known: CredentialLocations): HeaderNames {
    if (this.#cached?.known !== known) {
      this.#cached = { known, names: new Set([...known.header, ...this.#own.header].map(hyphenated)) };
    }
    return this.#cached.names;
  }

  #filterPairs(where: 'query' | 'cookie', pairs: Pair[], known: CredentialLocations) {
    const kept = pairs.filter(({ name }) => {
      const folded = name.toLowerCase();
      return this.#asks(where, name) || !(known[where].has(folded) || this.#own[where].has(folded));
    });
    const forwards = kept.some(({ name }) => this.#asks(where, name));
    return { kept: kept.map(({ raw }) => raw), changed: kept.length < pairs.length, forwards };
  }

  #asks(where: KeyPlace['in'], name: string): boolean {
    return this.#asked.has(keyForm({ in: where, name }));
  }

  #asksForAuthorization(authorization: string): boolean {
    const start = authorization.slice(0, 7).toLowerCase();
    if (start === 'bearer ' && (this.#asked.has('bearer') || this.#asked.has('oauth2'))) return true;
    return (start.startsWith('basic ') && this.#asked.has('basic')) || this.#asks('header', AUTHORIZATION.name);
  }
}

/** Every place in which some agent takes a credential. All names are in lower case. */
export type CredentialLocations = Readonly<Record<KeyPlace['in'], ReadonlySet<string>>>;

export function credentialLocations(all: Iterable<DeclaredSecurity>): CredentialLocations {
  const known = { header: new Set(['authorization']), query: new Set<string>(), cookie: new Set<string>() };
  for (const declared of all) {
    for (const scheme of [...Object.values(declared.schemes), ...Object.values(declared.own?.schemes ?? {})]) {
      if (scheme.kind === 'apiKey' && !isReserved(scheme)) known[scheme.in].add(scheme.name.toLowerCase());
    }
  }
  return known;
}

/**
 * `certain`, and those of the `possible` places in which this request holds a key. A team's card can name any place, so
 * the name alone would let it strip a tenant or session header from every other agent's calls.
 */
export function withKeysFound(
  certain: CredentialLocations,
  possible: CredentialLocations,
  { headers, query }: Pick<RequestCredentials, 'headers' | 'query'>,
  isKey: (text: string) => boolean,
): CredentialLocations {
  let known = certain;
  const look = (where: KeyPlace['in'], name: string, value: unknown) => {
    if (!possible[where].has(name) || certain[where].has(name)) return;
    // A repeated header arrives as one list, and some keys follow a word such as "Bearer".
    const text = String(value);
    if ([text, ...text.split(/[\s,]+/, MAX_WORDS)].some(isKey))
      known = { ...known, [where]: new Set([...known[where], name]) };
  };
  for (const name in headers) {
    look('header', name, headers[name]);
    if (name.includes('_')) look('header', hyphenated(name), headers[name]);
  }
  if (possible.query.size > 0)
    for (const { name, value } of queryPairs(query)) look('query', name.toLowerCase(), value);
  if (possible.cookie.size > 0)
    for (const { name, value } of cookiePairs(headers.cookie)) look('cookie', name.toLowerCase(), value);
  return known;
}
