import type { AgentSettings } from '../config/settings.js';
import type { DeclaredSecurity, KeyPlace } from '../model/security.js';
import { type CredentialLocations, credentialLocations } from './credential-locations.js';
import { AUTHORIZATION, cookiePairs, type Pair, queryPairs, type RequestCredentials } from './request-credentials.js';
import { credentialAlternatives, formOf, placeForm } from './requirements.js';

type HeaderNames = Pick<ReadonlySet<string>, 'has'>;

/** How a request changes on its way to the agent. */
export interface Forwarding {
  /** In lower case. */
  readonly dropHeaders: HeaderNames;
  /** When set, it replaces the Cookie header. */
  readonly cookie?: string;
  readonly query: string;
  /** The agent is shown a credential of the caller's. */
  readonly forwardsCredential: boolean;
}

const NOTHING: HeaderNames = new Set();

/** CGI and WSGI servers read X_Api_Key as X-Api-Key, which would hand the agent a key that nobody verified. */
function hyphenated(name: string): string {
  return name.includes('_') ? name.replaceAll('_', '-') : name;
}

/** `declared` under `defaults` must not take credentials from an agent that checks them itself. */
export function forwardsAll({ upstreamAuth, auth }: AgentSettings): boolean {
  return upstreamAuth === 'forward' || (auth === 'delegate' && (upstreamAuth ?? 'declared') === 'declared');
}

/** Decides which of a caller's credentials one agent is shown. */
export class CredentialFilter {
  private readonly forwardsAll: boolean;
  /** The forms of the credentials that the agent's own card asks for, under `upstreamAuth: declared`. */
  private readonly asked: ReadonlySet<string>;
  private readonly own: CredentialLocations;
  private readonly ownHeaders: readonly string[];
  private compiled?: { known: CredentialLocations; drop: HeaderNames; withAuthorization: HeaderNames };

  constructor(agent: AgentSettings, declared: DeclaredSecurity) {
    this.forwardsAll = forwardsAll(agent);
    const demands = agent.upstreamAuth === 'declared' ? credentialAlternatives(declared.own ?? declared).flat() : [];
    this.asked = new Set(demands.map(({ scheme }) => formOf(scheme)));
    this.own = credentialLocations([declared]);
    this.ownHeaders = [...this.own.header].filter((name) => this.forwardsAll || this.asks('header', name));
  }

  apply({ headers, query }: RequestCredentials, known: CredentialLocations): Forwarding {
    const keyHeader = this.ownHeaders.some((name) => headers[name] !== undefined);
    if (this.forwardsAll) {
      // The agent may take a cookie or parameter that no card declares.
      const keyed = queryPairs(query).some(({ name }) => this.own.query.has(name.toLowerCase()));
      return { dropHeaders: NOTHING, query, forwardsCredential: keyHeader || keyed || headers.cookie !== undefined };
    }

    const { drop, withAuthorization } = this.compile(known);
    const authorization = headers.authorization !== undefined && this.asksFor(headers.authorization);
    const dropHeaders = authorization ? drop : withAuthorization;
    if (query === '' && !headers.cookie) return { dropHeaders, query, forwardsCredential: keyHeader || authorization };

    const parameters = this.sift('query', queryPairs(query), known);
    const cookies = this.sift('cookie', cookiePairs(headers.cookie), known);
    const noCookieLeft = cookies.changed && cookies.kept.length === 0;
    return {
      dropHeaders: noCookieLeft ? { has: (name) => name === 'cookie' || dropHeaders.has(name) } : dropHeaders,
      cookie: (cookies.changed && cookies.kept.join('; ')) || undefined,
      query: parameters.kept.join('&'),
      forwardsCredential: keyHeader || authorization || parameters.forwards || cookies.forwards,
    };
  }

  private compile(known: CredentialLocations) {
    if (this.compiled?.known !== known) {
      const keys = new Set([...known.header, ...this.own.header].map(hyphenated));
      const isUnasked = (name: string) => keys.has(hyphenated(name)) && !this.asks('header', name);
      this.compiled = {
        known,
        drop: { has: (name) => name !== AUTHORIZATION.name && isUnasked(name) },
        withAuthorization: { has: isUnasked },
      };
    }
    return this.compiled;
  }

  private sift(where: 'query' | 'cookie', pairs: Pair[], known: CredentialLocations) {
    const kept = pairs.filter(({ name }) => {
      const folded = name.toLowerCase();
      return this.asks(where, name) || !(known[where].has(folded) || this.own[where].has(folded));
    });
    const forwards = kept.some(({ name }) => this.asks(where, name));
    return { kept: kept.map(({ raw }) => raw), changed: kept.length < pairs.length, forwards };
  }

  private asks(where: KeyPlace['in'], name: string): boolean {
    return this.asked.has(placeForm({ in: where, name }));
  }

  private asksFor(authorization: string): boolean {
    const start = authorization.slice(0, 7).toLowerCase();
    if (start === 'bearer ' && (this.asked.has('bearer') || this.asked.has('oauth2'))) return true;
    return (start.startsWith('basic ') && this.asked.has('basic')) || this.asks('header', AUTHORIZATION.name);
  }
}
