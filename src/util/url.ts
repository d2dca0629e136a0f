import { posix } from 'node:path';
import { unescape as percentDecoded } from 'node:querystring';

export const withoutTrailingSlash = (path: string) => path.replace(/\/+$/, '');

/** A path as the most lenient server would read it. For comparing, never for sending. */
function leniently(path: string): string {
  return percentDecoded(percentDecoded(path))
    .replaceAll('\\', '/')
    .replace(/;[^/]*|\s/g, '')
    .toLowerCase();
}

/** The segments by which some server may route a path. */
export const looseSegments = (path: string) =>
  posix
    .normalize(`/${leniently(path)}`)
    .split('/')
    .filter(Boolean);

/** Whether some server may find a `..` segment in a path. */
export const climbs = (path: string) => leniently(path).split('/').includes('..');

/** For logs and reports, because a query or a user name can hold a credential. */
export const redactedUrl = (url: URL) => url.origin + url.pathname;

/** A URL's `hostname` as sockets take it: an IPv6 address has no brackets. */
export const unbracketed = (hostname: string) => hostname.replace(/^\[|\]$/g, '');

export const hostAndPort = (host: string, port: number) => `${host.includes(':') ? `[${host}]` : host}:${port}`;

/** The URL at which this machine reaches one of its own listeners. */
export function listenerUrl(isTls: boolean, host: string, port: number): string {
  const isWildcard = host === '0.0.0.0' || host === '::';
  return `${isTls ? 'https' : 'http'}://${hostAndPort(isWildcard ? 'localhost' : host, port)}`;
}
