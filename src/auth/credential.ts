import type { ConsumerSettings, IssuerSettings, Settings } from '../config/settings.js';
import type { ApiKey } from '../model/api-key.js';
import type { Caller } from '../model/caller.js';
import type { JsonObject } from '../util/json.js';

/** A credential that a caller holds, as far as requirements care. */
export interface HeldCredential {
  readonly kind: VerifiedCredential['kind'];
  readonly caller: Caller;
  /** Unset when only the caller's id was stored. Any scope is then taken as held. */
  readonly scopes?: ReadonlySet<string>;
  /** Only a token has them. */
  readonly claims?: JsonObject;
}

/** A verified credential. Each kind keeps what is needed to judge it again after a reload. */
export type VerifiedCredential = VerifiedToken | VerifiedKey | VerifiedCertificate;

export interface VerifiedToken extends HeldCredential {
  readonly kind: 'token';
  readonly token: string;
  readonly scopes: ReadonlySet<string>;
  readonly claims: JsonObject;
  /** Set for a JWT: the algorithm, and the configured key location, by which it was verified. */
  readonly signed?: { readonly algorithm: string; readonly keysAt: string | undefined };
  /** The entry under which it was verified. */
  readonly settings: IssuerSettings;
  readonly verifiedAt: number;
}

export interface VerifiedKey extends HeldCredential, ApiKey {
  readonly kind: 'key';
}

export interface VerifiedCertificate extends HeldCredential {
  readonly kind: 'certificate';
  readonly certificate: PeerIdentity;
}

export interface PeerIdentity {
  readonly fingerprint: string;
  /** Spelled as in a consumer's `certificates`. */
  readonly names: readonly string[];
  /** The public keys of the certificate and of those above it. Empty when the listener did not accept the chain. */
  readonly chain: readonly string[];
  readonly expiresAt: number;
}

/** A credential was sent and is not valid. The caller sees the message, which never quotes the credential. */
export class BadCredential extends Error {
  constructor(
    message: string,
    /** For the operator alone: what came, and the setting under which it would have passed. */
    readonly detail?: string,
    /** The credential belongs to the connection, so a better one can come only on a new connection. */
    readonly closesConnection = false,
  ) {
    super(message);
  }
}

// Caller ids are stored as task owners, so neither form may ever change.
const consumerId = (name: string) => `consumer:${name}`;
// The encoded issuer holds no space, so no other issuer and subject spell the same id.
const tokenId = (issuer: string, subject: string) => `token:${encodeURI(issuer)} ${subject}`;

/** The caller and scopes that each of a consumer's credentials stands for. */
export function consumerHolder(name: string, { groups, team, scopes, source }: ConsumerSettings) {
  return { caller: { id: consumerId(name), name, account: name, groups, team, source }, scopes: new Set(scopes) };
}

/** `name` is that of the entry under `issuers`. */
export function tokenCaller(name: string, issuer: string, subject: string, groups: string[] = []): Caller {
  const qualified = groups.map((group) => `${name}:${group}`);
  return { id: tokenId(issuer, subject), name: `${name}:${subject}`, account: name, issuer: name, groups: qualified };
}

/** The stored id of a caller that is named as in config. Undefined when its issuer is not configured. */
export function callerIdOf(name: string, { issuers }: Pick<Settings, 'issuers'>): string | undefined {
  const colon = name.indexOf(':');
  if (colon < 0) return consumerId(name);
  const issuer = issuers[name.slice(0, colon)]?.issuer;
  return issuer && tokenId(issuer, name.slice(colon + 1));
}
