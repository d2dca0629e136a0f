import { LRUCache } from 'lru-cache';
import * as oauth from 'openid-client';
import type { Dispatcher } from 'undici';
import type { ClientSettings, IssuerSettings } from '../../config/settings.js';
import { Refusal } from '../../model/refusal.js';
import { ByteList } from '../../util/byte-list.js';
import { isObject } from '../../util/json.js';
import { messageOf } from '../../util/logger.js';
import { outboundDispatcher } from '../../util/outbound-proxy.js';
import { clientAuthentication, readText } from './client-authentication.js';

const TIMEOUT_SECONDS = 5;
const MAX_REPLY_BYTES = 2 ** 20;

type Server = Pick<IssuerSettings, 'issuer' | 'jwksUri' | 'ca' | 'tokenFile'>;

/** An issuer's metadata, from OpenID Connect discovery or else from RFC 8414. */
export async function discover(server: Server): Promise<oauth.ServerMetadata> {
  const url = new URL(server.issuer);
  const ask = async (algorithm: 'oidc' | 'oauth2') => {
    const execute = url.protocol === 'http:' ? [oauth.allowInsecureRequests] : [];
    const options = { algorithm, execute, timeout: TIMEOUT_SECONDS, [oauth.customFetch]: issuerFetch(server) };
    return (await oauth.discovery(url, 'a2a-gateway', undefined, undefined, options)).serverMetadata();
  };
  return ask('oidc').catch((error: unknown) => (statusOf(error) === 404 ? ask('oauth2') : Promise.reject(error)));
}

/** A client of one endpoint, which is at `url` or else is discovered on first use. */
export function oauthClient(
  endpoint: 'token_endpoint' | 'introspection_endpoint',
  { issuer, ca, url }: Pick<Server, 'issuer' | 'ca'> & { url: string | undefined },
  settings: ClientSettings,
): () => Promise<oauth.Configuration> {
  let client: oauth.Configuration | undefined;
  const send = issuerFetch({ issuer, ca });
  const connect = sharedAttempt(async () => {
    const server: oauth.ServerMetadata = url ? { issuer, [endpoint]: url } : await discover({ issuer, ca });
    const target = server[endpoint];
    if (!target) throw new Error(`its metadata has no ${endpoint}; put the URL in the config`);
    const authentication = clientAuthentication(settings, server, target);
    client = new oauth.Configuration(server, settings.clientId, undefined, authentication);
    client.timeout = TIMEOUT_SECONDS;
    client[oauth.customFetch] =
      endpoint === 'token_endpoint' ? (...request) => send(...request).then(withoutIdToken) : send;
    // Plain HTTP only where the operator wrote it, never because metadata says so.
    if (new URL(url ?? issuer).protocol === 'http:') oauth.allowInsecureRequests(client);
    return client;
  });
  return async () => client ?? connect();
}

/** The gateway has no use for an ID token, and the library would fail the grant over one that it cannot validate. */
async function withoutIdToken(response: Response): Promise<Response> {
  if (response.status !== 200) return response;
  // The parser's own error would quote the body.
  const body: unknown = await response.json().catch(() => undefined);
  if (!isObject(body)) throw new Error('its answer is not a JSON object');
  return Response.json({ ...body, id_token: undefined });
}

/** By the text of the CA that they trust, which is empty for the system's. */
const dispatchers = new LRUCache<string, Dispatcher>({
  max: 64,
  memoMethod: (ca) => outboundDispatcher({ connections: 64, connect: ca ? { ca } : {} }),
  dispose: (dispatcher) => void dispatcher.close().catch(() => {}),
});

/** A bounded fetch for one issuer. It reads `ca` and `tokenFile` each time, because they rotate on disk. */
export function issuerFetch({ issuer, jwksUri, ca, tokenFile }: Server) {
  return async (url: string, options: { headers: Headers | Record<string, string> }): Promise<Response> => {
    const headers = new Headers(options.headers);
    const { origin, protocol } = new URL(url);
    // Metadata can name any host. The token goes only to one that the operator wrote, or that `ca` certifies.
    const known = (ca && protocol === 'https:') || origin === URL.parse(jwksUri ?? issuer)?.origin;
    if (tokenFile && known) {
      const token = await readText(tokenFile);
      if (!/^[!-~]+$/.test(token)) throw new Error(`${tokenFile} does not hold a token on one line`);
      headers.set('authorization', `Bearer ${token}`);
    }
    // Untyped, because Node's declarations describe the dispatcher of an older undici.
    const bounded: object = { ...options, headers, dispatcher: dispatchers.memo(ca ? await readText(ca) : '') };
    return readBounded(await fetch(url, bounded));
  };
}

/** A dispatcher's own limit would count the bytes before `fetch` inflates them. */
async function readBounded(response: Response): Promise<Response> {
  if (!response.body) return response;
  const body = new ByteList();
  for await (const chunk of response.body) {
    body.add(Buffer.from(chunk));
    if (body.size > MAX_REPLY_BYTES) throw new Error('its answer is larger than 1 MiB');
  }
  return new Response(body.take(), response);
}

/** The HTTP status with which the server turned a request down, if it got that far. */
export function statusOf(error: unknown): number | undefined {
  if (error instanceof oauth.ResponseBodyError || error instanceof oauth.WWWAuthenticateChallengeError) {
    return error.status;
  }
  return error instanceof Error && error.cause instanceof Response ? error.cause.status : undefined;
}

/** Why a request failed. It repeats none of the server's free text, which may echo a token or a secret. */
export function describeFailure(error: unknown): string {
  const status = statusOf(error);
  if (status !== undefined && status !== 200) {
    const code = error instanceof oauth.ResponseBodyError ? /^[a-z]+(_[a-z]+){1,3}$/.exec(error.error)?.[0] : undefined;
    return code ? `HTTP ${status} (${code})` : `HTTP ${status}`;
  }
  // fetch says only "fetch failed", and openid-client "something went wrong". Both keep the cause.
  const wraps = error instanceof TypeError || (error instanceof oauth.ClientError && !error.code);
  return messageOf(wraps && error.cause instanceof Error ? error.cause : error);
}

export function issuerUnavailable(detail: string): Refusal {
  return new Refusal('ISSUER_UNAVAILABLE', 'The token issuer cannot be consulted just now. Try again shortly.', {
    detail,
    headers: { 'retry-after': String(RETRY_AFTER_MS / 1000) },
  });
}

/** How long a failure is reused, so that a struggling issuer is not asked again by every call. */
export const RETRY_AFTER_MS = 2_000;

/** Wraps `work` so that callers share the run in progress, and a failed run for a short while after it. */
export function sharedAttempt<T>(work: () => Promise<T>): () => Promise<T> {
  let attempt: Promise<T> | undefined;
  let sharedUntil = 0;
  const shareUntil = (time: number) => {
    sharedUntil = time;
  };
  return () => {
    if (attempt && Date.now() < sharedUntil) return attempt;
    shareUntil(Infinity);
    attempt = work();
    attempt.then(
      () => shareUntil(0),
      () => shareUntil(Date.now() + RETRY_AFTER_MS),
    );
    return attempt;
  };
}
