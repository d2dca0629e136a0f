import { ResponseBodyError, tokenIntrospection } from 'openid-client';
import type { IssuerSettings } from '../../config/settings.js';
import type { JsonObject } from '../../util/json.js';
import { describeFailure, issuerUnavailable, oauthClient } from './authorization-server.js';

const MAX_PENDING = 1_000;
/** Errors with which issuers turn down the token itself, where RFC 7662 would have them say that it is not active. */
const BAD_TOKEN_ERRORS = ['unsupported_token_type', 'invalid_token'];

type IntrospectionSettings = NonNullable<IssuerSettings['introspection']>;

/** Asks one issuer about tokens (RFC 7662). */
export class Introspection {
  readonly #client: ReturnType<typeof oauthClient>;
  readonly #pending = new Map<string, Promise<JsonObject | undefined>>();
  readonly #issuerName: string;

  constructor(issuerName: string, { issuer, ca }: IssuerSettings, settings: IntrospectionSettings) {
    this.#issuerName = issuerName;
    this.#client = oauthClient('introspection_endpoint', { issuer, ca, url: settings.url }, settings);
  }

  /** The token's claims, or undefined when it is not active at this issuer. Throws a Refusal in an outage. */
  async claimsOf(token: string): Promise<JsonObject | undefined> {
    let answer = this.#pending.get(token);
    if (!answer) {
      if (this.#pending.size >= MAX_PENDING) throw this.#unavailable(`${MAX_PENDING} questions await an answer`);
      answer = this.#ask(token).finally(() => this.#pending.delete(token));
      this.#pending.set(token, answer);
    }
    return answer;
  }

  async #ask(token: string): Promise<JsonObject | undefined> {
    try {
      const answer = await tokenIntrospection(await this.#client(), token, { token_type_hint: 'access_token' });
      return answer.active ? answer : undefined;
    } catch (error) {
      // A 401 is about the gateway's own credential, whatever its code.
      const isAboutToken = error instanceof ResponseBodyError && error.status === 400;
      if (isAboutToken && BAD_TOKEN_ERRORS.includes(error.error)) return undefined;
      throw this.#unavailable(describeFailure(error));
    }
  }

  #unavailable(cause: string) {
    const key = `issuers.${this.#issuerName}.introspection`;
    return issuerUnavailable(`Introspection failed: ${cause}. Check that the issuer is up, and ${key}.`);
  }
}
