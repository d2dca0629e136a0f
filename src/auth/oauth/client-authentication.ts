import { createPrivateKey, hash, randomUUID, X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { SignJWT } from 'jose';
import * as oauth from 'openid-client';
import type { ClientSettings } from '../../config/settings.js';
import { messageOf } from '../../util/logger.js';
import { signingAlgorithm } from '../../util/signing-algorithm.js';

/** How the gateway proves to an issuer's `endpoint` that it is this client. */
export function clientAuthentication(
  client: ClientSettings,
  server: oauth.ServerMetadata,
  endpoint: string,
): oauth.ClientAuth {
  const { clientId, clientAuth, clientSecret, clientKey } = client;
  if (clientKey) {
    return async (_server, _client, body) => {
      body.set('client_id', clientId);
      body.set('client_assertion_type', 'urn:ietf:params:oauth:client-assertion-type:jwt-bearer');
      body.set('client_assertion', await signAssertion(client, clientKey, endpoint));
    };
  }
  const offered = server.token_endpoint_auth_methods_supported;
  const postOnly = offered?.includes('client_secret_post') && !offered.includes('client_secret_basic');
  const post = clientAuth ? clientAuth === 'post' : postOnly;
  return post ? oauth.ClientSecretPost(clientSecret) : oauth.ClientSecretBasic(clientSecret);
}

/** RFC 7523. The files are read each time, because they rotate on disk. */
async function signAssertion(client: ClientSettings, keyFile: string, endpoint: string): Promise<string> {
  const { clientId, clientKeyId, clientCertificate, assertionAudience } = client;
  const key = await readPem(keyFile, (pem) => createPrivateKey({ key: pem, passphrase: '' }));
  const certificate = clientCertificate && (await readPem(clientCertificate, (pem) => new X509Certificate(pem).raw));
  // Entra finds the key by its certificate's thumbprint, and asks for PS256 with it.
  const thumbprint = certificate && hash('sha256', certificate, 'base64url');
  const alg = thumbprint && key.asymmetricKeyType === 'rsa' ? 'PS256' : (signingAlgorithm(key) ?? '');
  const now = Math.floor(Date.now() / 1000);
  const aud = assertionAudience ?? endpoint;
  return new SignJWT({ iss: clientId, sub: clientId, aud, jti: randomUUID(), iat: now, nbf: now, exp: now + 60 })
    .setProtectedHeader({ alg, typ: 'JWT', kid: clientKeyId, 'x5t#S256': thumbprint })
    .sign(key);
}

function readPem<T>(file: string, parse: (pem: string) => T): Promise<T> {
  return readText(file)
    .then(parse)
    .catch((error: unknown) => Promise.reject(new Error(`${file} cannot be used (${messageOf(error)})`)));
}

/** Trimming also drops a byte order mark. */
export async function readText(file: string): Promise<string> {
  return (await readFile(file, 'utf8')).trim();
}
