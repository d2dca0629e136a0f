import type { Socket } from 'node:net';
import { unescape as percentDecode } from 'node:querystring';
import ipaddr from 'ipaddr.js';
import { Agent, buildConnector, Client, type Dispatcher } from 'undici';
import { messageOf } from './logger.js';

const CONNECT_TIMEOUT_MS = 10_000;

/** A failure at the proxy or in its variables. The message names the variable, and never holds its credentials. */
export class ProxyError extends Error {}

interface OutboundProxy {
  /** As it is spelled in the environment. */
  readonly variable: string;
  readonly url: URL;
  /** `user:password`, decoded. */
  readonly credentials: string | undefined;
}

/** The lower-case name wins, as in curl. An empty variable counts as unset. */
function readVariable(name: string): { variable: string; value: string } | undefined {
  return [name.toLowerCase(), name]
    .map((variable) => ({ variable, value: process.env[variable]?.trim() ?? '' }))
    .find(({ value }) => value);
}

const bareHost = (host: string) => host.toLowerCase().replace(/^\[|\]$|\.$/g, '');
const portOf = (url: URL) => Number(url.port) || (url.protocol === 'https:' ? 443 : 80);
const addressOf = (host: string) => (ipaddr.isValid(host) ? ipaddr.process(host) : undefined);

function isLoopback(host: string): boolean {
  const range = addressOf(host)?.range();
  return range === 'loopback' || range === 'unspecified' || `.${host}`.endsWith('.localhost');
}

/** A range matches only a host that is written as an address: no name is resolved to decide this. */
function matchesNoProxy(entry: string, host: string, port: number, variable: string): boolean {
  const address = addressOf(host);
  if (/^[\d.:a-f]+\/\w*$/i.test(entry)) {
    if (!ipaddr.isValidCIDR(entry)) throw new ProxyError(`${variable} has ${entry}, which is not a CIDR range`);
    const range = ipaddr.parseCIDR(entry);
    return address?.kind() === range[0].kind() && address.match(range);
  }
  const [, withoutPort = entry, entryPort = port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(entry) ?? [];
  if (Number(entryPort) !== port) return false;
  const name = bareHost(withoutPort).replace(/^\*?\./, '');
  if (name === '*') return true;
  return address ? addressOf(name)?.toString() === address.toString() : `.${host}`.endsWith(`.${name}`);
}

/** The proxy that the environment names for a URL, if any. Throws a ProxyError when a variable is malformed. */
export function proxyFor(target: URL): OutboundProxy | undefined {
  const host = bareHost(target.hostname);
  const setting = readVariable(target.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY');
  if (!setting || isLoopback(host)) return undefined;
  const except = readVariable('NO_PROXY');
  if (except?.value.split(/[\s,]+/).some((entry) => matchesNoProxy(entry, host, portOf(target), except.variable))) {
    return undefined;
  }
  const { variable, value } = setting;
  const url = URL.parse(value.includes('://') ? value : `http://${value}`);
  // An unescaped / ? or # in a password ends the authority early, and part of the password would pass for the host.
  if (!url || !/^https?:$/.test(url.protocol) || url.pathname + url.search + url.hash !== '/') {
    throw new ProxyError(
      `${variable} is not a proxy's URL: write http://[user:password@]host:port or https://, and percent-encode the password`,
    );
  }
  const credentials = url.username ? percentDecode(`${url.username}:${url.password}`) : undefined;
  return { variable, url: new URL(url.origin), credentials };
}

/** Opens a CONNECT tunnel. Plain HTTP is tunnelled too, so that no proxy buffers a stream or answers as the server. */
export async function openTunnel(proxy: OutboundProxy, target: URL, timeout = CONNECT_TIMEOUT_MS): Promise<Socket> {
  const authority = `${target.hostname}:${portOf(target)}`;
  const headers: Record<string, string> = { host: authority };
  if (proxy.credentials) headers['proxy-authorization'] = `Basic ${Buffer.from(proxy.credentials).toString('base64')}`;
  const failure = (problem: string) => new ProxyError(`the proxy in ${proxy.variable} (${proxy.url.host}) ${problem}`);
  // Without a servername, undici would check the proxy's certificate against the Host header.
  const connect = buildConnector({ timeout, rejectUnauthorized: true });
  const client = new Client(proxy.url, {
    headersTimeout: timeout,
    connect: (options, callback) => connect({ ...options, servername: undefined }, callback),
  });
  const { socket, statusCode } = await client
    .connect({ path: authority, headers })
    .catch((error) => Promise.reject(failure(`cannot be reached: ${messageOf(error)}`)))
    .finally(() => client.destroy());
  if (statusCode >= 200 && statusCode < 300) return socket as Socket;
  socket.on('error', () => {}).destroy();
  if (statusCode === 407) throw failure(`answered 407: put the right user and password in ${proxy.variable}`);
  if (statusCode >= 500) throw failure(`answered ${statusCode}: it could not reach ${authority}`);
  throw failure(`answered ${statusCode}: have it allow CONNECT to ${authority}, or list the host in NO_PROXY`);
}

type ConnectOptions = buildConnector.BuildOptions & { timeout?: number };

/**
 * undici's connector, by way of the environment's proxy. Its EnvHttpProxyAgent knows no ranges and no loopback, and
 * gives out no connector for the agents' pools and health checks. TLS options apply to the target, not to the proxy.
 */
export function outboundConnector(options: ConnectOptions = {}): buildConnector.connector {
  const connect = buildConnector(options);
  const open = async (to: buildConnector.Options, callback: buildConnector.Callback) => {
    const target = new URL(`${to.protocol}//${to.host}`);
    const proxy = proxyFor(target);
    const httpSocket = proxy && (await openTunnel(proxy, target, options.timeout));
    if (httpSocket && to.protocol === 'http:') callback(null, httpSocket);
    else connect({ ...to, httpSocket }, callback);
  };
  return (to, callback) => void open(to, callback).catch((error) => callback(error, null));
}

/** A dispatcher that honours HTTPS_PROXY, HTTP_PROXY and NO_PROXY. TLS options such as `ca` go in `connect`. */
export function outboundDispatcher(
  options: Omit<Agent.Options, 'connect'> & { connect?: ConnectOptions } = {},
): Dispatcher {
  return new Agent({ ...options, connect: outboundConnector({ timeout: options.connectTimeout, ...options.connect }) });
}
