import { randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { isIP } from 'node:net';
import proxyAddress from '@fastify/proxy-addr';
import { NO_AGENT, type RequestInfo } from '../model/call-report.js';
import type { Snapshot } from '../registry/snapshot.js';
import type { Route } from './router.js';

const HOST = /^(?:[\w.-]{1,253}|\[[\da-f:.]{2,45}\])(?::\d{1,5})?$/i;
const REQUEST_ID = /^[\w.:=/+@-]{1,128}$/;
const MAX_REPORTED_LENGTH = 512;

/** Who sent a request and to what address, as far as that can be believed. */
type RequestOrigin = Pick<RequestInfo, 'address' | 'scheme' | 'host' | 'viaTrustedProxy'>;

/** As HTTP/1 and HTTP/2 both give it. */
type Head = Pick<IncomingMessage, 'method' | 'httpVersion' | 'headers' | 'socket'>;

export function readOrigin(request: Head, { trustsProxy }: Snapshot): RequestOrigin {
  const { headers, socket } = request;
  const peer = socket.remoteAddress ?? '';
  const scheme = 'encrypted' in socket ? 'https' : 'http';
  const host = hostOr(headers.host) ?? localHost(request);
  if (!trustsProxy?.(peer, 0)) return { address: unmapped(peer), scheme, host, viaTrustedProxy: false };
  // Some load balancers append the client's port.
  const address = proxyAddress(request as IncomingMessage, trustsProxy).replace(
    /^\[(.+)\](?::\d+)?$|^([\d.]+):\d+$/,
    '$1$2',
  );
  const forwardedScheme = lastOf(headers['x-forwarded-proto'])?.toLowerCase();
  return {
    address: unmapped(isIP(address) ? address : peer),
    scheme: forwardedScheme === 'http' || forwardedScheme === 'https' ? forwardedScheme : scheme,
    host: hostOr(lastOf(headers['x-forwarded-host'])) ?? host,
    viaTrustedProxy: true,
  };
}

export function requestInfo(
  request: Head,
  path: string,
  origin: RequestOrigin,
  route: Pick<Route, 'kind' | 'agent'>,
): RequestInfo {
  const { 'x-request-id': requestId, 'user-agent': userAgent } = request.headers;
  // What follows /push/ is a secret, even in a request that went astray.
  const shownPath = route.kind === 'push' || route.kind === 'none' ? path.replace(/\/push\/.*/s, '/push/') : path;
  return {
    agent: route.agent?.name ?? NO_AGENT,
    requestId: typeof requestId === 'string' && REQUEST_ID.test(requestId) ? requestId : randomUUID(),
    startedAt: Date.now(),
    httpMethod: request.method ?? 'GET',
    httpVersion: request.httpVersion,
    path: shownPath.slice(0, MAX_REPORTED_LENGTH),
    scheme: origin.scheme,
    host: origin.host,
    address: origin.address,
    viaTrustedProxy: origin.viaTrustedProxy,
    userAgent: userAgent?.slice(0, MAX_REPORTED_LENGTH),
  };
}

function localHost({ socket }: Head): string {
  const address = unmapped(socket.localAddress ?? '');
  return `${address.includes(':') ? `[${address}]` : address}:${socket.localPort}`;
}

function hostOr(host: string | undefined): string | undefined {
  return host !== undefined && HOST.test(host) ? host : undefined;
}

/** The value that the nearest proxy added. */
function lastOf(header: string | string[] | undefined): string | undefined {
  return typeof header === 'string' ? header.slice(header.lastIndexOf(',') + 1).trim() : undefined;
}

function unmapped(address: string): string {
  return address.startsWith('::ffff:') && address.includes('.') ? address.slice(7) : address;
}
