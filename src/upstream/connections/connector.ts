import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createSecureContext, type SecureContext } from 'node:tls';
import { buildConnector, type Client } from 'undici';
import type { AgentSettings } from '../../config/settings.js';
import { messageOf } from '../../util/logger.js';
import { outboundConnector } from '../../util/outbound-proxy.js';
import { guardedConnector } from './address-guard.js';

/** How every connection to an agent is opened and timed. */
export interface Connector {
  /** Equal for two agents only if they can share connections. */
  readonly fingerprint: string;
  readonly options: Client.Options & { readonly connect: buildConnector.connector };
  /** Offers HTTP/2 in a TLS handshake. */
  readonly connectHttp2: buildConnector.connector;
  readonly connectTimeout: number;
}

/** Certificates are verified whatever NODE_TLS_REJECT_UNAUTHORIZED says. */
export function connectorFor(agent: AgentSettings): Connector {
  const { connect: timeout, response: headersTimeout, idle: bodyTimeout, keepAlive } = agent.timeouts;
  const { pems, secureContext } = tlsOf(agent);
  // A connection that a team's agent may not open is not one that it may borrow.
  const reach = agent.source && [agent.source.hosts, agent.source.ports];
  const basis = JSON.stringify([timeout, headersTimeout, bodyTimeout, keepAlive, pems, agent.proxy, reach]);
  const connector = (allowH2: boolean) => {
    const options = { timeout, rejectUnauthorized: true, secureContext, allowH2 };
    if (agent.source) return guardedConnector(agent.source, (checked) => buildConnector({ ...options, ...checked }));
    return (agent.proxy ? outboundConnector : buildConnector)(options);
  };
  const connect = connector(false);
  return {
    connectHttp2: connector(true),
    connectTimeout: timeout,
    fingerprint: createHash('sha256').update(basis).digest('base64'),
    options: { connect, headersTimeout, bodyTimeout, keepAliveTimeout: keepAlive, keepAliveMaxTimeout: keepAlive },
  };
}

/** Dials `address` wherever `hostname` is asked for. The name stays in Host, and is what the certificate must show. */
export function dialing(connector: Connector, hostname: string, address: string): Connector {
  const redirect =
    (connect: buildConnector.connector): buildConnector.connector =>
    (target, callback) =>
      connect(
        target.hostname === hostname ? { ...target, host: target.host ?? hostname, hostname: address } : target,
        callback,
      );
  return {
    ...connector,
    fingerprint: `${connector.fingerprint} ${address}`,
    connectHttp2: redirect(connector.connectHttp2),
    options: { ...connector.options, connect: redirect(connector.options.connect) },
  };
}

function tlsOf({ name, tls }: AgentSettings): { pems?: object; secureContext?: SecureContext } {
  if (!tls.ca && !tls.cert) return {};
  const read = (file: string | undefined) => (file ? readFileSync(file) : undefined);
  try {
    const pems = { ca: read(tls.ca), cert: read(tls.cert), key: read(tls.key) };
    return { pems, secureContext: createSecureContext(pems) };
  } catch (error) {
    throw new Error(
      `agents.${name}.tls is unusable (${messageOf(error)}): name readable PEM files, and the key that belongs to cert`,
    );
  }
}
