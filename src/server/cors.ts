import type { IncomingMessage } from 'node:http';
import type { ReplyHeaders } from '../model/http.js';

const EXPOSED = [
  'A2A-Extensions',
  'A2A-Version',
  'ETag',
  'Mcp-Session-Id',
  'RateLimit',
  'RateLimit-Policy',
  'Retry-After',
  'WWW-Authenticate',
  'X-A2A-Extensions',
  'X-A2A-Gateway-Missing-Replicas',
  'X-Request-Id',
].join(', ');

export function isPreflight({ method, headers }: IncomingMessage): boolean {
  return method === 'OPTIONS' && headers.origin !== undefined && headers['access-control-request-method'] !== undefined;
}

/** The CORS headers of the answer to a request. Cookies are allowed only from origins that are listed by name. */
export function corsHeaders(request: IncomingMessage, origins: readonly string[]): ReplyHeaders {
  if (origins.length === 0) return {};
  const { origin, 'access-control-request-method': method, 'access-control-request-headers': names } = request.headers;
  const isNamed = origin !== undefined && origin !== '*' && origins.includes(origin);
  if (!isNamed && !origins.includes('*')) return { vary: 'Origin' };
  const headers: ReplyHeaders = { vary: 'Origin', 'access-control-allow-origin': isNamed ? origin : '*' };
  if (isNamed) headers['access-control-allow-credentials'] = 'true';
  if (!isPreflight(request)) return { ...headers, 'access-control-expose-headers': EXPOSED };
  return {
    ...headers,
    'access-control-allow-methods': method ?? '',
    'access-control-allow-headers': names ?? '',
    'access-control-max-age': '600',
  };
}
