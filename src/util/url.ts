export const withoutTrailingSlash = (path: string) => path.replace(/\/+$/, '');

/** For logs and reports, because a query or a user name can hold a credential. */
export const redactedUrl = (url: URL) => url.origin + url.pathname;

export const hostAndPort = (host: string, port: number) => `${host.includes(':') ? `[${host}]` : host}:${port}`;

/** The URL at which this machine reaches one of its own listeners. */
export function listenerUrl(isTls: boolean, host: string, port: number): string {
  const isWildcard = host === '0.0.0.0' || host === '::';
  return `${isTls ? 'https' : 'http'}://${hostAndPort(isWildcard ? 'localhost' : host, port)}`;
}
