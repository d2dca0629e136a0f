import { LRUCache } from 'lru-cache';
import * as oauth from 'openid-client';
import {
  describeFailure,
  issuerUnavailable,
  oauthClient,
  RETRY_AFTER_MS,
  sharedAttempt,
  statusOf,
} from '../auth/oauth/authorization-server.js';
import type { GrantKind, GrantSettings, Settings } from '../config/settings.js';
import { Refusal } from '../model/refusal.js';
import type { Logger } from '../util/logger.js';

export type CredentialHeaders = Readonly<Record<string, string>>;

const TOKEN_EXCHANGE = 'urn:ietf:params:oauth:grant-type:token-exchange';
const JWT_BEARER = 'urn:ietf:params:oauth:grant-type:jwt-bearer';
const ACCESS_TOKEN = 'urn:ietf:params:oauth:token-type:access_token';
const ASSUMED_LIFETIME_SECONDS = 300;
const MAX_CACHE_BYTES = 16 * 2 ** 20;

interface CacheEntry {
  token?: { headers: CredentialHeaders; renewAt: number; usableUntil: number };
  droppedAt: number;
  readonly renew: () => Promise<CredentialHeaders>;
}

/** Tokens for one agent: the gateway's own (client credentials), or one for each caller's token. */
export class GrantedTokens {
  readonly #client: () => Promise<oauth.Configuration>;
  readonly #cache = new LRUCache<string, CacheEntry>({
    maxSize: MAX_CACHE_BYTES,
    // The granted token is not known yet, so a generous one is allowed for.
    sizeCalculation: (_entry, subjectToken) => subjectToken.length + 2_048,
  });

  /** What was last logged, so that a lasting failure is logged once. */
  #lastFailure: string | undefined;
  readonly #agent: string;
  readonly #grant: GrantSettings;
  readonly #log: Logger;
  readonly #kind: GrantKind;

  constructor(agent: string, grant: GrantSettings, issuers: Settings['issuers'], log: Logger, kind: GrantKind) {
    this.#agent = agent;
    this.#grant = grant;
    this.#log = log;
    this.#kind = kind;
    const { issuer = grant.tokenUrl ?? '', ca } = issuers[grant.issuer ?? ''] ?? {};
    this.#client = oauthClient('token_endpoint', { issuer, ca, url: grant.tokenUrl }, grant);
  }

  async headers(subjectToken = ''): Promise<CredentialHeaders> {
    const { token, renew } = this.#cache.get(subjectToken) ?? this.#createEntry(subjectToken);
    const now = Date.now();
    if (!token || now >= token.usableUntil) return renew();
    // Renewed ahead of time, so that no call waits and a short outage goes unnoticed.
    if (now >= token.renewAt) renew().catch(() => {});
    return token.headers;
  }

  drop(subjectToken = ''): void {
    const entry = this.#cache.peek(subjectToken);
    // An agent that refuses every token must not turn each call into a token request.
    if (!entry || Date.now() - entry.droppedAt < RETRY_AFTER_MS) return;
    entry.token = undefined;
    entry.droppedAt = Date.now();
  }

  #createEntry(subjectToken: string): CacheEntry {
    const entry: CacheEntry = {
      droppedAt: 0,
      renew: sharedAttempt(async () => {
        const askedAt = Date.now();
        const granted = await this.#request(subjectToken).catch((error: unknown) => this.#refuse(error, subjectToken));
        if (!subjectToken) this.#lastFailure = undefined;
        const lifetime = (granted.expires_in ?? ASSUMED_LIFETIME_SECONDS) * 1000;
        entry.token = {
          headers: { authorization: `Bearer ${granted.access_token}` },
          renewAt: askedAt + lifetime - Math.min(60_000, lifetime / 4),
          usableUntil: askedAt + lifetime - Math.min(5_000, lifetime / 10),
        };
        return entry.token.headers;
      }),
    };
    this.#cache.set(subjectToken, entry);
    return entry;
  }

  async #request(subjectToken: string): Promise<oauth.TokenEndpointResponse> {
    const { scopes, audience, resource } = this.#grant;
    const parameters = new URLSearchParams();
    if (scopes.length > 0) parameters.set('scope', scopes.join(' '));
    if (audience) parameters.set('audience', audience);
    if (resource) parameters.set('resource', resource);
    if (!subjectToken) return oauth.clientCredentialsGrant(await this.#client(), parameters);
    if (this.#kind === 'onBehalfOf') {
      parameters.set('assertion', subjectToken);
      parameters.set('requested_token_use', 'on_behalf_of');
      return oauth.genericGrantRequest(await this.#client(), JWT_BEARER, parameters);
    }
    parameters.set('subject_token', subjectToken);
    parameters.set('subject_token_type', ACCESS_TOKEN);
    parameters.set('requested_token_type', ACCESS_TOKEN);
    return oauth.genericGrantRequest(await this.#client(), TOKEN_EXCHANGE, parameters);
  }

  #refuse(error: unknown, subjectToken: string): never {
    const status = statusOf(error) ?? 503;
    const outage = status >= 500 || status === 429;
    const exchange = this.#kind === 'onBehalfOf' ? 'on-behalf-of' : 'token exchange';
    const grant = subjectToken ? exchange : 'client credentials';
    const remedy = outage ? 'Check that the issuer is up.' : 'Check the client, its secret or key, and its scopes.';
    const detail = `The ${grant} grant of agents.${this.#agent}.upstreamAuth failed: ${describeFailure(error)}. ${remedy}`;
    // A failed exchange concerns one caller, whose own log line has the detail.
    if (!subjectToken && detail !== this.#lastFailure) {
      this.#log.warn({ agent: this.#agent, detail }, 'no token for the agent');
      this.#lastFailure = detail;
    }
    if (outage) throw issuerUnavailable(detail);
    throw new Refusal('UPSTREAM_AUTH_FAILED', 'The gateway could not obtain a token for this agent.', { detail });
  }
}
