import { Refusal } from '../model/refusal.js';
import { formOf, type KeyPlace, keyForm } from '../model/security.js';
import { BadCredential, type VerifiedCredential } from './credential.js';
import type { Policy } from './policy.js';
import { AUTHORIZATION, isReserved, type RequestCredentials, valueAt } from './request-credentials.js';
import type { SuppliedCredential } from './requirements.js';
import { peerOf } from './verifiers/certificate.js';
import type { Issuer } from './verifiers/issuer.js';
import { cachedToken, UNKNOWN_TOKEN, verifyToken } from './verifiers/token.js';
import type { Verifiers } from './verifiers/verifiers.js';

const KEY_IN_AUTHORIZATION = keyForm(AUTHORIZATION);
const AS_TOKEN = ['bearer', 'oauth2'];
const AS_BEARER_KEY = ['bearer', KEY_IN_AUTHORIZATION];

/** A bad Bearer value. Its challenge carries `invalid_token` (RFC 6750). */
export class BadToken extends BadCredential {}

export function misconfigured(detail: string | undefined): Refusal {
  const message =
    "The gateway is not set up to check this agent's credentials. Its operator has the remedy in the log.";
  return new Refusal('SECURITY_MISCONFIGURED', message, { detail });
}

/** Verifies every credential that a request holds in the places that one agent declares. */
export class CredentialReader {
  /** The declared forms, each with the remedy if nothing can verify it. */
  readonly #forms = new Map<string, string | undefined>();
  readonly #keyPlaces = new Map<string, KeyPlace>();
  readonly #readsAuthorization: boolean;
  readonly #takesTokens: boolean;
  readonly #verifiers: Verifiers;
  readonly #issuers: readonly Issuer[];

  constructor(schemes: Policy['schemes'], verifiers: Verifiers, issuers: readonly Issuer[]) {
    this.#verifiers = verifiers;
    this.#issuers = issuers;
    for (const { scheme, gap } of schemes) {
      const form = formOf(scheme);
      if (scheme.kind === 'apiKey' && form !== KEY_IN_AUTHORIZATION && !isReserved(scheme))
        this.#keyPlaces.set(form, scheme);
      this.#forms.set(form, gap);
    }
    this.#takesTokens = AS_TOKEN.some((form) => this.#forms.has(form));
    this.#readsAuthorization = this.#takesTokens || this.#forms.has('basic') || this.#forms.has(KEY_IN_AUTHORIZATION);
  }

  /** Rejects with BadCredential if any one of them is bad, and with a Refusal if one cannot be judged. */
  async read(request: RequestCredentials): Promise<SuppliedCredential[]> {
    if (request.verified) return await this.#answering(request.verified);
    const supplied: SuppliedCredential[] = [];
    for (const [form, place] of this.#keyPlaces) {
      const key = valueAt(request, place);
      if (key !== undefined) supplied.push({ credential: this.#apiKey(key, form), forms: [form] });
    }
    const peer = this.#forms.has('mtls') && peerOf(request.socket);
    if (peer) {
      this.#needVerifier('mtls');
      supplied.push({ credential: this.#verifiers.certificates.verify(peer), forms: ['mtls'] });
    }
    // Last, as the only check that can cost a request to an issuer.
    const header = this.#readsAuthorization ? valueAt(request, AUTHORIZATION) : undefined;
    if (header !== undefined) supplied.push(await this.#authorization(header, request.address));
    return supplied;
  }

  /** Verifies again a credential from an earlier config. Undefined when it is no longer trusted. */
  async recheck(credential: VerifiedCredential): Promise<VerifiedCredential | undefined> {
    if (credential.kind === 'key') return this.#verifiers.apiKeys.recheck(credential);
    if (credential.kind === 'certificate') return this.#verifiers.certificates.recheck(credential);
    for (const issuer of this.#issuers) {
      const trusted = await issuer.recheck(credential);
      if (trusted) return trusted;
    }
    return undefined;
  }

  /** Each credential that this agent trusts answers every scheme of its kind, wherever the card wants it sent. */
  async #answering(verified: readonly VerifiedCredential[]): Promise<SuppliedCredential[]> {
    const answered = {
      token: AS_TOKEN,
      key: [...AS_BEARER_KEY, 'basic', ...this.#keyPlaces.keys()],
      certificate: ['mtls'],
    };
    const supplied: SuppliedCredential[] = [];
    for (const held of verified) {
      const forms = answered[held.kind].filter((form) => this.#forms.has(form));
      const credential = forms.length > 0 && (await this.recheck(held));
      if (credential) supplied.push({ credential, forms });
    }
    return supplied;
  }

  async #authorization(header: string, address: string): Promise<SuppliedCredential> {
    const [, first = '', value = ''] = /^([^ ]*)\s*(.*)$/s.exec(header) ?? [];
    const word = first.toLowerCase();
    if (word === 'bearer' && this.#takesTokens) return await this.#bearer(value, address);
    if (word === 'basic' && this.#forms.has('basic')) {
      this.#needVerifier('basic');
      return { credential: this.#verifiers.apiKeys.verifyBasic(value), forms: ['basic'] };
    }
    if (!this.#forms.has(KEY_IN_AUTHORIZATION)) {
      throw new BadCredential('The Authorization header uses a scheme that this agent does not accept.');
    }
    // Such a key is sent bare by some clients, and after a word such as Bearer or ApiKey by others.
    const credential = this.#verifiers.apiKeys.find(value) ?? this.#apiKey(header, KEY_IN_AUTHORIZATION);
    return { credential, forms: [KEY_IN_AUTHORIZATION] };
  }

  async #bearer(value: string, address: string): Promise<SuppliedCredential> {
    const cached = cachedToken(value, this.#issuers);
    if (cached) return { credential: cached, forms: AS_TOKEN };

    // Looked up even where it cannot count, so that a consumer's key is never sent to an issuer.
    const key = this.#verifiers.apiKeys.find(value);
    if (key && AS_BEARER_KEY.some((form) => this.#forms.has(form))) return { credential: key, forms: AS_BEARER_KEY };
    this.#needVerifier(this.#forms.has('bearer') ? 'bearer' : 'oauth2');
    if (key) throw new BadToken(UNKNOWN_TOKEN);

    try {
      const credential = await verifyToken(value, this.#issuers, () => this.#verifiers.throttle.turn(address, value));
      return { credential, forms: AS_TOKEN };
    } catch (error) {
      throw error instanceof BadCredential ? new BadToken(error.message, error.detail) : error;
    }
  }

  #apiKey(key: string, form: string): VerifiedCredential {
    this.#needVerifier(form);
    const credential = this.#verifiers.apiKeys.find(key);
    if (!credential) throw new BadCredential('The API key is not known.');
    return credential;
  }

  #needVerifier(form: string): void {
    const gap = this.#forms.get(form);
    if (gap) throw misconfigured(gap);
  }
}
