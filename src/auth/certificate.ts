import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { type DetailedPeerCertificate, TLSSocket } from 'node:tls';
import type { Settings } from '../config/settings.js';
import { BadCredential, consumerCaller, type PeerIdentity, type VerifiedCertificate } from './credential.js';

/** Reading a certificate is slow, and it is the same for every call on a connection. `null`: there is none. */
const peers = new WeakMap<Socket, PeerIdentity | null>();

/** Consumers by client certificate. The TLS listener verifies the chain; this decides whose it is. */
export class ClientCertificates {
  readonly #consumers = new Map<string, Omit<VerifiedCertificate, 'kind' | 'certificate'>>();
  readonly #trustedCas: ReadonlySet<string>;
  /** Connections outlive a reload, so some were verified against a CA that has since left the config. */
  readonly #formerCas: ReadonlySet<string>;

  constructor({ consumers, tls }: Pick<Settings, 'consumers' | 'tls'>, previous?: ClientCertificates) {
    for (const [name, { certificates, scopes, groups, team }] of Object.entries(consumers)) {
      const proven = { caller: consumerCaller(name, { groups, team }), scopes: new Set(scopes) };
      for (const entry of certificates) this.#consumers.set(normalName(entry), proven);
    }
    const bundle = tls?.clientCa ? readFileSync(tls.clientCa, 'utf8') : '';
    this.#trustedCas = new Set(bundle.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g)?.map(keyOf));
    this.#formerCas = new Set(previous ? [...previous.#formerCas, ...previous.#trustedCas] : []);
  }

  get configured(): boolean {
    return this.#trustedCas.size > 0 && this.#consumers.size > 0;
  }

  /** Undefined when the connection has no client certificate. */
  verify(socket: Socket): VerifiedCertificate | undefined {
    const certificate = peerOf(socket);
    if (!certificate) return undefined;
    if (certificate.chain.length === 0 || this.#withdrawn(certificate)) {
      throw badCertificate('has expired or is not signed by a trusted CA');
    }
    if (Date.now() > certificate.expiresAt) throw badCertificate('has expired');
    const credential = this.#match(certificate);
    if (!credential) throw badCertificate('does not belong to exactly one known consumer');
    return credential;
  }

  recheck({ certificate }: VerifiedCertificate): VerifiedCertificate | undefined {
    return this.#withdrawn(certificate) ? undefined : this.#match(certificate);
  }

  #withdrawn({ chain }: PeerIdentity): boolean {
    return !chain.some((key) => this.#trustedCas.has(key)) && chain.some((key) => this.#formerCas.has(key));
  }

  #match(certificate: PeerIdentity): VerifiedCertificate | undefined {
    const named = new Set(certificate.names.flatMap((name) => this.#consumers.get(name) ?? []));
    const proven = this.#consumers.get(certificate.fingerprint) ?? (named.size === 1 ? [...named][0] : undefined);
    return proven && { kind: 'certificate', certificate, ...proven };
  }
}

function badCertificate(why: string): BadCredential {
  return new BadCredential(`The client certificate ${why}.`, undefined, true);
}

export function peerOf(socket: Socket): PeerIdentity | undefined {
  if (!(socket instanceof TLSSocket)) return undefined;
  if (!peers.has(socket)) {
    const peer: DetailedPeerCertificate | null = socket.getPeerCertificate(true);
    peers.set(socket, peer?.raw ? identify(peer, socket.authorized) : null);
  }
  return peers.get(socket) ?? undefined;
}

function identify(peer: DetailedPeerCertificate, verified: boolean): PeerIdentity {
  const links = new Set([peer]);
  for (const link of links) if (link.issuerCertificate) links.add(link.issuerCertificate);
  const commonNames = [peer.subject?.CN ?? []].flat().map((name) => `CN=${name}`);
  // Node escapes a comma inside a name, so that one name cannot pose as two.
  const altNames = peer.subjectaltname?.split(', ').filter((name) => /^(DNS|URI):/.test(name)) ?? [];
  return {
    fingerprint: normalName(`sha256:${peer.fingerprint256}`),
    names: [...commonNames, ...altNames].map(normalName),
    // An unverified certificate may hold a key that cannot even be read.
    chain: verified ? [...links].map((link) => keyOf(link.raw)) : [],
    expiresAt: Date.parse(peer.valid_to),
  };
}

function normalName(name: string): string {
  if (name.startsWith('sha256:')) return `sha256:${name.slice(7).replaceAll(':', '').toLowerCase()}`;
  return name.startsWith('DNS:') ? `DNS:${name.slice(4).toLowerCase()}` : name;
}

/** A CA is known by its key, so that renewing its certificate withdraws nothing. */
function keyOf(certificate: string | Buffer): string {
  return new X509Certificate(certificate).publicKey.export({ type: 'spki', format: 'der' }).toString('base64');
}
