// A claim on an address reads `url:HOST/PORT/SEGMENT/.../`, so it starts with the claim on every address above it.
import type { AgentSettings } from '../../config/settings.js';
import { specOf } from '../../model/replica-spec.js';
import { looseSegments, withoutTrailingSlash } from '../../util/url.js';

const PREFIX = 'url:';
/** A deeper path counts as the one above it at this depth. */
const MAX_SEGMENTS = 32;
const THIS_MACHINE = /^(?:(?:.+\.)?localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\])$/;

const known = new WeakMap<AgentSettings, ReadonlyMap<string, string>>();

/** The claim on each address that an agent uses, with the key that names it. A Service has every port of its name. */
export function addressClaims(agent: AgentSettings): ReadonlyMap<string, string> {
  if (agent.source?.kind === 'service') return new Map([[`${PREFIX}${agent.name}/`, 'url']]);
  const claims = known.get(agent) ?? configuredAddresses(agent);
  known.set(agent, claims);
  return claims;
}

function configuredAddresses({ url, card, endpoints }: AgentSettings): Map<string, string> {
  const claims = new Map<string, string>();
  const others = { 'card.url': card.url, 'endpoints.jsonrpc': endpoints.jsonrpc, 'endpoints.rest': endpoints.rest };
  for (const entry of url) {
    const base = new URL(specOf(entry).url);
    const own = addressClaim(base);
    claims.set(own, 'url');
    const add = (key: string, address: URL | null) => {
      const claim = address && addressClaim(address);
      if (claim && !claim.startsWith(own)) claims.set(claim, key);
    };
    for (const [key, text] of Object.entries(others)) {
      if (text !== undefined) add(key, URL.parse(text, `${withoutTrailingSlash(base.origin + base.pathname)}/`));
    }
    const grpc = endpoints.grpc?.replace(/^\w+:\/\//, '').replace(/^:/, `${base.hostname}:`);
    if (grpc) add('endpoints.grpc', URL.parse(`http://${grpc}`));
  }
  return claims;
}

/** The same for the usual spellings of one address. A server on port 80 is taken to be the one on 443. */
export function addressClaim({ hostname, port, pathname }: URL): string {
  const host = hostname
    .replace(/\.$/, '')
    .replace(/^([^.]+\.[^.]+)\.svc(?:\..+)?$/, '$1')
    .replace(/^\[::ffff:(\w+):(\w+)\]$/, (_, ...halves: string[]) => halves.slice(0, 2).map(twoBytes).join('.'));
  const segments = looseSegments(pathname).slice(0, MAX_SEGMENTS);
  const place = [THIS_MACHINE.test(host) ? 'localhost' : host, ['', '443'].includes(port) ? '80' : port];
  return `${PREFIX}${[...place, ...segments].join('/')}/`;
}

function twoBytes(hex: string): string {
  const value = Number.parseInt(hex, 16);
  return `${value >> 8}.${value & 255}`;
}

export const isAddressClaim = (claim: string) => claim.startsWith(PREFIX);

/** Only a Service claims a whole host. */
export const isServiceClaim = (claim: string) => isAddressClaim(claim) && claim.indexOf('/') === claim.length - 1;

/** The claims on the addresses above this one. None for another kind of claim. */
export function claimsAbove(claim: string): string[] {
  if (!isAddressClaim(claim)) return [];
  return Array.from(claim.slice(0, -1).matchAll(/\//g), ({ index }) => claim.slice(0, index + 1));
}
