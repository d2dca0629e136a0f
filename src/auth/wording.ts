import type { Caller } from '../model/caller.js';
import type { Scheme, SchemeDemand } from '../model/security.js';
import type { Alternative } from './requirements.js';

const MAX_GROUPS_SHOWN = 10;
const PLACE_WORDS = { header: 'header', query: 'query parameter', cookie: 'cookie' };
const SCHEME_WORDS = {
  basic: 'HTTP Basic credentials',
  bearer: 'a bearer token',
  oauth2: 'an OAuth access token',
  mtls: 'a client certificate',
  unsupported: 'an unsupported credential',
};

function describeScheme(scheme: Scheme): string {
  if (scheme.kind !== 'apiKey') return SCHEME_WORDS[scheme.kind];
  return `an API key in the ${scheme.name} ${PLACE_WORDS[scheme.in]}`;
}

export function describeScopes(scopes: readonly string[]): string {
  return `the ${scopes.length > 1 ? 'scopes' : 'scope'} ${scopes.join(' ')}`;
}

function describeDemand({ scheme, scopes }: SchemeDemand): string {
  return scopes.length > 0 ? `${describeScheme(scheme)} with ${describeScopes(scopes)}` : describeScheme(scheme);
}

export function describeAlternatives(alternatives: readonly Alternative[]): string {
  return [...new Set(alternatives.map((demands) => demands.map(describeDemand).join(' and ')))].join(', or ');
}

/** What a selector could have matched the caller by. */
export function describeMemberships({ groups = [], team }: Caller): string {
  const more = groups.length > MAX_GROUPS_SHOWN ? ` and ${groups.length - MAX_GROUPS_SHOWN} more` : '';
  const inGroups = groups.length > 0 ? ` Its groups: ${groups.slice(0, MAX_GROUPS_SHOWN).join(', ')}${more}.` : '';
  return team === undefined ? inGroups : `${inGroups} Its team: ${team}.`;
}
