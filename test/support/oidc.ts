import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { text } from 'node:stream/consumers';
import { SignJWT } from 'jose';
import { sendJson, server } from './http.js';

export const AUDIENCE = 'agents';
/** The gateway's own client at either kind of issuer. */
export const GATEWAY_CLIENT = { clientId: 'gateway', clientSecret: 'gateway-client-secret' };

export function signingKey(alg = 'ES256') {
  const [type, options] = { ES256: ['ec', { namedCurve: 'P-256' }], EdDSA: ['ed25519'] }[alg] ?? [
    'rsa',
    { modulusLength: 2048 },
  ];
  const { privateKey, publicKey } = generateKeyPairSync(type, options);
  const about = { kid: randomUUID(), alg, use: 'sig' };
  return { ...about, privateKey, jwk: { ...publicKey.export({ format: 'jwk' }), ...about } };
}

/**
 * A real OpenID provider with the clients `alice`, `bob` and the gateway's, and the scopes `read` and `write`.
 * `settings` is its entry under `issuers`, and `rotate({ keepOld })` restarts it with a new signing key.
 * `gatewayClient` changes the metadata of the gateway's client.
 */
export async function openIdProvider(gatewayClient = {}) {
  const { default: Provider } = await import('oidc-provider');
  const running = await server((request, response) => handle(request, response));
  const secretOf = (id) => (id === GATEWAY_CLIENT.clientId ? GATEWAY_CLIENT.clientSecret : `${id}-client-secret`);
  let keys = [];
  let handle = null;

  function rotate({ keepOld = true } = {}) {
    const { kid, alg, privateKey } = signingKey();
    keys = [{ ...privateKey.export({ format: 'jwk' }), kid, alg }, ...(keepOld ? keys : [])];
    handle = new Provider(running.url, {
      jwks: { keys },
      scopes: ['read', 'write'],
      ttl: { ClientCredentials: 3600 },
      clients: ['alice', 'bob', GATEWAY_CLIENT.clientId].map((id) => ({
        client_id: id,
        client_secret: secretOf(id),
        grant_types: ['client_credentials'],
        response_types: [],
        redirect_uris: [],
        id_token_signed_response_alg: alg,
        ...(id === GATEWAY_CLIENT.clientId && gatewayClient),
      })),
      features: {
        devInteractions: { enabled: false },
        clientCredentials: { enabled: true },
        introspection: { enabled: true, allowedPolicy: () => true },
        revocation: { enabled: true, allowedPolicy: () => true },
        resourceIndicators: {
          enabled: true,
          getResourceServerInfo(_context, resource) {
            const [, accessTokenFormat, audience] = resource.split(':');
            return { audience, accessTokenFormat, scope: 'read write', jwt: { sign: { alg, kid } } };
          },
        },
      },
    }).callback();
  }

  function post(path, client, form) {
    const authorization = `Basic ${btoa(`${client}:${secretOf(client)}`)}`;
    return fetch(running.url + path, { method: 'POST', headers: { authorization }, body: new URLSearchParams(form) });
  }

  rotate();
  return {
    ...running,
    rotate,
    settings: { issuer: running.url, audience: AUDIENCE, introspection: GATEWAY_CLIENT },
    hits: (path) => running.requests.filter(({ url }) => url === path).length,
    /** By the client credentials grant. `format` is `jwt` or `opaque`. */
    async token(client, { format = 'jwt', audience = AUDIENCE, scope = 'read' } = {}) {
      const form = { grant_type: 'client_credentials', scope, resource: `urn:${format}:${audience}` };
      const granted = await (await post('/token', client, form)).json();
      if (!granted.access_token) throw new Error(JSON.stringify(granted));
      return granted.access_token;
    },
    revoke: (client, token) => post('/token/revocation', client, { token }),
  };
}

/**
 * An issuer that signs and says whatever a test wants, as no real one would. Change `keys` (published), `opaque`
 * (token to introspection answer) or `routes` (path to a function from the form to JSON, or to `[status, JSON]`).
 */
export async function scriptedIssuer(serverOptions = {}) {
  const running = await server(async (request, response) => {
    const form = Object.fromEntries(new URLSearchParams(await text(request)));
    const answer = (await issuer.routes[request.url]?.(form, request)) ?? [404, {}];
    const [status, json] = Array.isArray(answer) ? answer : [200, answer];
    sendJson(response, json, status);
  }, serverOptions);
  const { url } = running;
  const issuer = {
    ...running,
    keys: [signingKey()],
    opaque: new Map(),
    settings: { issuer: url, audience: AUDIENCE },
    routes: {
      '/.well-known/openid-configuration': () => ({
        issuer: url,
        jwks_uri: `${url}/jwks`,
        introspection_endpoint: `${url}/introspect`,
        token_endpoint: `${url}/token`,
      }),
      '/jwks': () => ({ keys: issuer.keys.map(({ jwk }) => jwk) }),
      '/introspect': ({ token }) => ({ active: issuer.opaque.has(token), ...issuer.opaque.get(token) }),
    },
    hits: (path) => running.requests.filter((request) => request.url === path).length,
    /** A good JWT for `alice`, but for what `claims` and `header` change. */
    token(claims = {}, { key = issuer.keys[0], ...header } = {}) {
      const exp = Math.floor(Date.now() / 1000) + 86_400;
      return new SignJWT({ iss: url, aud: AUDIENCE, sub: 'alice', exp, jti: randomUUID(), ...claims })
        .setProtectedHeader({ alg: key.alg, kid: key.kid, ...header })
        .sign(key.privateKey);
    },
  };
  return issuer;
}
