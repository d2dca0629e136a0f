import { createPrivateKey, createPublicKey, type KeyObject } from 'node:crypto';
import { calculateJwkThumbprint, exportJWK, FlattenedSign, type JSONWebKeySet } from 'jose';
import { payloadsOf, sdkForms, specificationForm } from '../a2a/card/canonical.js';
import { hasModernShape } from '../a2a/card/shape.js';
import { asText, type JsonObject } from '../util/json.js';
import { messageOf } from '../util/logger.js';
import { signingAlgorithm } from '../util/signing-algorithm.js';
import { readTextFile } from './document.js';

const REMEDY = 'Make a key with `openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out card-key.pem`.';

export interface CardSigner {
  /** For /.well-known/jwks.json. */
  readonly jwks: JSONWebKeySet;
  /** The same for the same key and key URL. */
  readonly id: string;
  /** The card in canonical form, with the gateway's signatures in place of any others. */
  sign(card: JsonObject): Promise<JsonObject>;
}

function parseKey(text: string): { key: KeyObject; kid?: string } {
  if (text.includes('ENCRYPTED')) throw new Error('it is protected by a passphrase');
  try {
    if (!text.trimStart().startsWith('{')) return { key: createPrivateKey(text) };
    const jwk = JSON.parse(text);
    return { key: createPrivateKey({ key: jwk, format: 'jwk' }), kid: asText(jwk.kid) };
  } catch {
    // The parsers' own messages can quote the key.
    throw new Error('it is not a private key in PEM or JWK form');
  }
}

function algorithmOf(key: KeyObject): string {
  const algorithm = signingAlgorithm(key);
  if (algorithm) return algorithm;
  const kind = key.asymmetricKeyDetails?.namedCurve ?? key.asymmetricKeyType;
  if (kind === 'rsa') throw new Error('an RSA key needs at least 2048 bits');
  throw new Error(`it is a ${kind} key, not P-256, P-384, P-521, Ed25519 or RSA`);
}

async function createSigner(text: string, publicUrl: string | undefined): Promise<CardSigner> {
  const { key, kid: namedId } = parseKey(text);
  const alg = algorithmOf(key);
  const jwk = await exportJWK(createPublicKey(key));
  const thumbprint = await calculateJwkThumbprint(jwk);
  const kid = namedId ?? thumbprint;
  const jku = publicUrl && `${publicUrl}/.well-known/jwks.json`;

  async function signText(payload: string) {
    const jws = await new FlattenedSign(Buffer.from(payload))
      .setProtectedHeader({ alg, typ: 'JOSE', kid, jku })
      .sign(key);
    return { protected: jws.protected, signature: jws.signature };
  }

  return {
    jwks: { keys: [{ ...jwk, kid, alg, use: 'sig' }] },
    id: `${thumbprint} ${kid} ${jku}`,
    async sign(card) {
      const canonical = specificationForm(card);
      // Verifiers disagree on what is signed, and each accepts any one valid entry. An older card gets no entry in
      // the SDKs' form, which does not cover its `url`.
      const forms = [canonical, ...(hasModernShape(card) ? sdkForms(canonical) : [])];
      return { ...canonical, signatures: await Promise.all(payloadsOf(forms).map(signText)) };
    },
  };
}

/** Rejects with one line that names the cause. Signatures point at the key under `publicUrl`. */
export async function loadSigner(file: string, publicUrl?: string): Promise<CardSigner> {
  try {
    return await createSigner(await readTextFile(file), publicUrl);
  } catch (error) {
    throw new Error(`cardSigning.key ${file} cannot be used: ${messageOf(error)}. ${REMEDY}`);
  }
}
