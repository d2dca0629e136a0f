import type { IssuerSettings, Settings } from '../config/settings.js';
import type { Caller } from '../model/caller.js';
import type { JsonObject } from '../util/json.js';

interface Proven {
  readonly caller: Caller;
  readonly scopes: ReadonlySet<string>;
  /** Only a token has them. */
  readonly claims?: JsonObject;
}

/** A verified credential. Each kind keeps what is needed to judge it again after a reload. */
export type VerifiedCredential = VerifiedToken | VerifiedKey | VerifiedCertificate;

/** A kind of credential that the caller of an earlier call still holds. Unset `scopes`: they were not recorded. */
export interface HeldCredential {
  readonly kind: VerifiedCredential['kind'];
  readonly caller: Caller;
  readonly scopes?: ReadonlySet<string>;
}

export interface VerifiedToken extends Proven {
  readonly kind: 'token';
  readonly token: string;
  readonly claims: JsonObject;
  /** Set for a JWT: the algorithm, and the configured key location, by which it was verified. */
  readonly signed?: { readonly algorithm: string; readonly keysAt: string | undefined };
  /** The entry under which it was verified. */
  readonly settings: IssuerSettings;
  readonly verifiedAt: number;
}

export interface VerifiedKey extends Proven {
  readonly kind: 'key';
  readonly digest: string;
}

export interface VerifiedCertificate extends Proven {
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

/** A credential was presented and is not good. The caller sees the message, which never quotes the credential. */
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

type Membership = Pick<Caller, 'groups' | 'team'>;

// Caller ids are stored as task owners, so neither form may ever change.

export function consumerCaller(name: string, { groups = [], team }: Membership = {}): Caller {
  return { id: `consumer:${name}`, name, account: name, groups, team };
}

export function tokenCaller(
  name: string,
  issuer: string,
  subject: string,
  { groups = [], team }: Membership = {},
): Caller {
  return {
    // The encoded issuer holds no space, so no other issuer and subject spell the same id.
    id: `token:${encodeURI(issuer)} ${subject}`,
    name: `${name}:${subject}`,
    account: name,
    issuer: name,
    groups: groups.map((group) => `${name}:${group}`),
    team,
  };
}

/** The stored id of a caller that is named as in config. Undefined when its issuer is not configured. */
export function callerIdOf(name: string, { issuers }: Pick<Settings, 'issuers'>): string | undefined {
  const colon = name.indexOf(':');
  if (colon < 0) return consumerCaller(name).id;
  const issuerName = name.slice(0, colon);
  const issuer = issuers[issuerName]?.issuer;
  return issuer && tokenCaller(issuerName, issuer, name.slice(colon + 1)).id;
}
