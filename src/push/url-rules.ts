import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';
import type { AgentSettings } from '../config/settings.js';
import { isLinkLocalOrMetadata } from '../util/reach.js';

export type UrlRules = Pick<AgentSettings['push'], 'allow' | 'allowPrivate' | 'allowLoopback'>;

type Reach = 'public' | 'loopback' | 'private' | 'never';

const MAX_URL_LENGTH = 4096;

// Only text that every URL parser reads alike: in passthrough it is the agent's parser that decides where to connect.
const PLAIN_URL =
  /^[a-zA-Z]+:\/\/(?:[\w.~%!$&'()*+,;=:-]*@)?(\[[\da-fA-F:.]+\]|[\w.-]+)(?::\d*)?(?:[/?#][^\s\p{Cc}\p{Cs}"<>\\]*)?$/u;

const METADATA_NAMES = new Set(['metadata', 'metadata.google.internal', 'metadata.goog', 'instance-data']);
const LOOPBACK_NAME = /(?:^|\.)localhost$/;
const LOCAL_NAME = /^[^.]+$|\.(?:localdomain|local|internal|svc|lan|home\.arpa)$/;
const NEVER_RANGES = new Set(['unspecified', 'multicast', 'broadcast']);
const GLOBAL_IPV6 = ipaddr.IPv6.parseCIDR('2000::/3');
const COMPATIBLE_IPV6 = ipaddr.IPv6.parseCIDR('::/96');

/** Why a webhook URL is refused, from its text alone. The answer never quotes the URL, which can be a secret. */
export function urlProblem(text: string, rules: UrlRules): string | undefined {
  if (text.length > MAX_URL_LENGTH) return `it is longer than ${MAX_URL_LENGTH} characters`;
  if (!/^https?:\/\//i.test(text)) return 'it must start with http:// or https://';
  const written = PLAIN_URL.exec(text)?.[1];
  if (!written || !URL.canParse(text)) {
    return 'write its host in plain ASCII, and percent-encode any space, quote or backslash';
  }
  const url = new URL(text);
  if (!written.startsWith('[') && written.toLowerCase() !== url.hostname) {
    return 'write its IPv4 address as four decimal numbers';
  }
  const host = bareHost(url);
  const problem = reachProblem(isIP(host) ? reachOfAddress(host) : reachOfName(host), rules);
  if (problem || !rules.allow || rules.allow.some((entry) => matches(entry, url))) return problem;
  return "its host is not one that the gateway's `push.allow` lists for this agent";
}

/** Why a webhook may not be at an IP address. */
export function addressProblem(address: string, rules: UrlRules): string | undefined {
  return reachProblem(reachOfAddress(address), rules);
}

/** The host name to resolve for a valid URL. One that holds an IP address has none. */
export function hostNameIn(text: string): string | undefined {
  const url = new URL(text);
  return isIP(bareHost(url)) ? undefined : url.hostname;
}

export function isLoopback(host: string): boolean {
  return (isIP(host) ? reachOfAddress(host) : reachOfName(host.toLowerCase())) === 'loopback';
}

function reachProblem(reach: Reach, { allowPrivate, allowLoopback }: UrlRules): string | undefined {
  if (reach === 'never') return 'its address is link-local, multicast or unspecified, or that of a metadata service';
  if (reach === 'public' || allowPrivate || (reach === 'loopback' && allowLoopback)) return undefined;
  return "its address is private or loopback, which needs `push.allowPrivate: true` in the gateway's config file";
}

function reachOfName(name: string): Reach {
  if (METADATA_NAMES.has(name)) return 'never';
  if (LOOPBACK_NAME.test(name)) return 'loopback';
  return LOCAL_NAME.test(name) ? 'private' : 'public';
}

function reachOfAddress(text: string): Reach {
  if (!ipaddr.isValid(text)) return 'never';
  const address = ipaddr.parse(text);
  const range = address.range();
  if (NEVER_RANGES.has(range) || isLinkLocalOrMetadata(address.toString())) return 'never';
  if (ipaddr.process(text).range() === 'loopback') return 'loopback';
  if (address instanceof ipaddr.IPv6) {
    const inner = embeddedIPv4(address);
    const reach = inner ? reachOfAddress(inner) : undefined;
    // A local NAT64 prefix can put the IPv4 address elsewhere, so only the well-known one is taken at its word.
    const local = range === 'rfc6052' && address.parts[2] !== 0;
    if (reach) return reach === 'loopback' || (local && reach === 'public') ? 'private' : reach;
    if (!address.match(GLOBAL_IPV6)) return 'private';
  }
  return range === 'unicast' ? 'public' : 'private';
}

/** The IPv4 address to which a mapped, translated or tunnelled IPv6 address leads. */
function embeddedIPv4(address: ipaddr.IPv6): string | undefined {
  const bytes = address.toByteArray();
  const range = address.range();
  if (range === '6to4') return bytes.slice(2, 6).join('.');
  const atEnd = range === 'ipv4Mapped' || range === 'rfc6145' || range === 'rfc6052' || address.match(COMPATIBLE_IPV6);
  return atEnd ? bytes.slice(12).join('.') : undefined;
}

/** An entry is a host or `*.domain`, with or without a port. */
function matches(entry: string, url: URL): boolean {
  const [, wildcard, host, port] = /^(\*\.)?(.*?)(?::(\d+))?$/.exec(isIP(entry) === 6 ? `[${entry}]` : entry) ?? [];
  if (!URL.canParse(`http://${host}`)) return false;
  if (port && Number(port) !== Number(url.port || (url.protocol === 'https:' ? 443 : 80))) return false;
  const allowed = bareHost(new URL(`http://${host}`));
  return wildcard ? bareHost(url).endsWith(`.${allowed}`) : bareHost(url) === allowed;
}

function bareHost(url: URL): string {
  return url.hostname.replace(/^\[|\]$|\.$/g, '');
}
