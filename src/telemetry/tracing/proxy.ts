// The SDK's exporters send with node:http and grpc-js, so they cannot use the outbound dispatcher.

import type { Agent, ClientRequestArgs } from 'node:http';
import { isIPv6 } from 'node:net';
import type { Duplex } from 'node:stream';
import { openTunnel, ProxyError, proxyFor } from '../../util/outbound-proxy.js';
import { unbracketed } from '../../util/url.js';

/** Makes an agent open its connections by way of the environment's proxy, and close those that time out. */
export function withProxy<A extends Agent>(agent: A, protocol: string): A {
  const connect = agent.createConnection.bind(agent) as (options: ClientRequestArgs & { socket?: Duplex }) => Duplex;
  const open = async (options: ClientRequestArgs) => {
    const host = options.host ?? '';
    const target = new URL(`${protocol}//${isIPv6(host) ? `[${host}]` : host}:${options.port}`);
    const proxy = proxyFor(target);
    const socket = proxy && (await openTunnel(proxy, target));
    if (socket && protocol === 'http:') return socket.setTimeout(options.timeout ?? 0);
    return connect({ ...options, socket });
  };
  agent.createConnection = (options, done) => {
    open(options).then(
      (socket) =>
        done?.(
          null,
          socket.once('timeout', () => socket.destroy()),
        ),
      (error) => done?.(error, undefined as never),
    );
    return undefined;
  };
  return agent;
}

/**
 * Points grpc-js at the environment's proxy for a collector, or at none. The exporter passes it no options, and by
 * itself it would read only lower-case variables and proxy loopback, so this sets the two that it prefers.
 */
export function setGrpcProxy(target: URL): void {
  const proxy = proxyFor(target);
  if (proxy?.url.protocol === 'https:') {
    throw new ProxyError(`gRPC cannot use the https:// proxy in ${proxy.variable}: export with http/protobuf`);
  }
  const user = proxy?.credentials?.split(':').map(encodeURIComponent).join(':');
  process.env.grpc_proxy = proxy ? `http://${user ? `${user}@` : ''}${proxy.url.host}` : '';
  process.env.no_grpc_proxy = proxy ? 'none.invalid' : unbracketed(target.hostname);
}

/** Rejects with the proxy's refusal, if it gives one. grpc-js reports only that it has no connection. */
export async function checkProxy(target: URL): Promise<void> {
  const proxy = proxyFor(target);
  if (proxy) (await openTunnel(proxy, target)).destroy();
}
