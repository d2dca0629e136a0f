import { BlockList, isIP } from 'node:net';
import { networkInterfaces } from 'node:os';

function rangesOf(ranges: readonly string[]): BlockList {
  const list = new BlockList();
  for (const range of ranges) {
    const [address = '', bits] = range.split('/');
    list.addSubnet(address, Number(bits ?? (isIP(address) === 4 ? 32 : 128)), familyOf(address));
  }
  return list;
}

const familyOf = (address: string) => (isIP(address) === 4 ? 'ipv4' : 'ipv6');
const holds = (list: BlockList, address: string) => list.check(address.replace(/%.*/, ''), familyOf(address));

/** With the same range behind NAT64, and the cloud metadata addresses that lie outside it. */
const LINK_LOCAL = rangesOf([
  '169.254.0.0/16',
  'fe80::/10',
  '64:ff9b::a9fe:0/112',
  'fd00:ec2::/64',
  'fd20:ce::254',
  '100.100.100.200',
  '168.63.129.16',
]);
const THIS_MACHINE = rangesOf(['127.0.0.0/8', '0.0.0.0/8', '::1', '::']);

export const isLinkLocalOrMetadata = (address: string) => holds(LINK_LOCAL, address);

/** Why a team's agent may never be at this IP address and port, if it may not. */
export function forbiddenAddress(address: string, port: number, ownPorts: readonly number[]): string | undefined {
  if (isLinkLocalOrMetadata(address)) return 'a link-local or metadata address';
  if (!ownPorts.includes(port)) return undefined;
  const own = Object.values(networkInterfaces()).flatMap((all) => all?.map((it) => it.address) ?? []);
  return holds(THIS_MACHINE, address) || holds(rangesOf(own), address)
    ? "one of the gateway's own listeners"
    : undefined;
}

/** Whether a list of names, `*.suffix` patterns, addresses and CIDR ranges holds a host name or an IP address. */
export function listsHost(patterns: readonly string[], host: string): boolean {
  if (isIP(host)) return holds(rangesOf(patterns.filter(isRange)), host);
  const name = host.replace(/\.$/, '').toLowerCase();
  return patterns.some((it) => (it.startsWith('*.') ? name.endsWith(it.slice(1)) : name === it));
}

export function isRange(pattern: string): boolean {
  return isIP(pattern.replace(/\/\d+$/, '')) !== 0;
}
