import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { type DetailedPeerCertificate, TLSSocket } from 'node:tls';
import type { Settings } from '../../config/settings.js';
import { certificateName } from '../../model/security.js';
import { BadCredential, consumerHolder, type PeerIdentity, type VerifiedCertificate } from '../credential.js';

/** Reading a certificate is slow, and it is the same for every call on a connection. `null`: there is none. */
const peers = new WeakMap<Socket, PeerIdentity | null>();

/** Consumers by client certificate. The TLS listener verifies the chain; this decides whose it is. */
export class ClientCertificates {
  /** A disabled consumer's entries name nobody. */
  readonly #consumers = new Map<string, ReturnType<typeof consumerHolder> | undefined>();
  readonly #trustedCas: ReadonlySet<string>;
  /** Connections outlive a reload, so some were verified against a CA that has since left the config. */
  readonly #formerCas: ReadonlySet<string>;

  constructor({ consumers, tls }: Pick<Settings, 'consumers' | 'tls'>, previous?: ClientCertificates) {
    for (const [name, consumer] of Object.entries(consumers)) {
      const holder = consumer.disabled ? undefined : consumerHolder(name, consumer);
      for (const entry of consumer.certificates) this.#consumers.set(certificateName(entry), holder);
    }
    const bundle = tls?.clientCa ? readFileSync(tls.clientCa, 'utf8') : '';
    this.#trustedCas = new Set(bundle.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g)?.map(keyOf));
    this.#formerCas = new Set(previous ? [...previous.#formerCas, ...previous.#trustedCas] : []);
  }

  get configured(): boolean {
    return this.#trustedCas.size > 0 && this.#consumers.size > 0;
  }

  verify(certificate: PeerIdentity): VerifiedCertificate {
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
    const named = new Set(
      certificate.names.filter((name) => this.#consumers.has(name)).map((name) => this.#consumers.get(name)),
    );
    const byName = named.size === 1 ? [...named][0] : undefined;
    const holder = this.#consumers.has(certificate.fingerprint) ? this.#consumers.get(certificate.fingerprint) : byName;
    return holder && { kind: 'certificate', certificate, ...holder };
  }
}

function badCertificate(why: string): BadCredential {
  return new BadCredential(`The client certificate ${why}.`, undefined, true);
}

/** Undefined when the connection has no client certificate. */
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
    fingerprint: certificateName(`sha256:${peer.fingerprint256}`),
    names: [...commonNames, ...altNames].map(certificateName),
    // An unverified certificate may hold a key that cannot even be read.
    chain: verified ? [...links].map((link) => keyOf(link.raw)) : [],
    expiresAt: Date.parse(peer.valid_to),
  };
}

/** A CA is known by its key, so that renewing its certificate withdraws nothing. */
function keyOf(certificate: string | Buffer): string {
  return new X509Certificate(certificate).publicKey.export({ type: 'spki', format: 'der' }).toString('base64');
}
