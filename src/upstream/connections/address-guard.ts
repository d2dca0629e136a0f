import { lookup } from 'node:dns/promises';
import { isIP, type LookupFunction } from 'node:net';
import { LRUCache } from 'lru-cache';
import type { buildConnector } from 'undici';
import type { AgentSource } from '../../config/settings.js';
import { forbiddenAddress, listsHost } from '../../util/reach.js';
import { unbracketed } from '../../util/url.js';

/** The ports on which this process listens, which port 0 in the config leaves open. */
export const boundPorts = new Set<number>();

const MAX_PORTS = 8;

/**
 * Keeps a team's agent from the addresses that it may not reach. The check is made on the very addresses that are then
 * dialled, so a name cannot pass with one answer and connect with another.
 */
export function guardedConnector(
  source: AgentSource,
  build: (options: { lookup: LookupFunction }) => buildConnector.connector,
): buildConnector.connector {
  // A lookup is not told the port, so each has a connector of its own.
  const byPort = new LRUCache<number, buildConnector.connector>({
    max: MAX_PORTS,
    memoMethod: (port) => build({ lookup: checkedLookup(source, port) }),
  });
  return (target, callback) => {
    const port = Number(target.port || (target.protocol === 'https:' ? 443 : 80));
    const address = unbracketed(target.hostname);
    // `host` keeps the name when one of its addresses is dialled.
    const name = target.host?.replace(/:\d+$/, '') ?? address;
    const refusal = isIP(address) ? refusalOf(source, name, address, port) : undefined;
    if (refusal) queueMicrotask(() => callback(refusal, null));
    else return byPort.memo(port)(target, callback);
  };
}

function checkedLookup(source: AgentSource, port: number): LookupFunction {
  return (name, options, callback) =>
    void lookup(name, { ...options, all: true }).then(
      (found) => {
        const refusal = found.map(({ address }) => refusalOf(source, name, address, port)).find(Boolean);
        if (refusal) callback(refusal, '');
        else if (options.all) callback(null, found);
        else callback(null, found[0]?.address ?? '', found[0]?.family);
      },
      (error) => callback(error, ''),
    );
}

function refusalOf({ hosts, ports = [] }: AgentSource, name: string, address: string, port: number) {
  const isListed = !hosts || listsHost(hosts, name) || listsHost(hosts, address);
  const what =
    forbiddenAddress(address, port, [...ports, ...boundPorts]) ?? (!isListed && 'outside sources.allowHosts');
  const where = name === address ? address : `${name} (${address})`;
  return what ? new Error(`${where}, port ${port}, is ${what}, where a team's agent may not be`) : undefined;
}
