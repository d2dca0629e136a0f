import type { DeclaredSecurity, KeyPlace } from '../model/security.js';

/** Every place in which some agent takes a credential. All names are in lower case. */
export type CredentialLocations = Readonly<Record<KeyPlace['in'], ReadonlySet<string>>>;

const RESERVED = {
  header:
    /^(accept(-.*)?|content-.*|host|cookie|connection|transfer-encoding|user-agent|last-event-id|(x-)?a2a-(version|extensions|gateway-.*)|trace(parent|state)|baggage|x-request-id|x-forwarded-(for|host|proto|port|prefix))$/i,
  query:
    /^(a2a-(version|extensions)|id|tenant|(task|context)_?id|history_?length|page_?(size|token)|status(_?timestamp_?after)?|include_?artifacts)$/i,
};

/** HTTP or A2A needs this name. A card that called it a key would have it stripped from every other agent's calls. */
export function isReserved(place: KeyPlace): boolean {
  return place.in !== 'cookie' && RESERVED[place.in].test(place.name);
}

export function credentialLocations(all: Iterable<DeclaredSecurity>): CredentialLocations {
  const known = { header: new Set(['authorization']), query: new Set<string>(), cookie: new Set<string>() };
  for (const declared of all) {
    for (const scheme of [...Object.values(declared.schemes), ...Object.values(declared.own?.schemes ?? {})]) {
      if (scheme.kind === 'apiKey' && !isReserved(scheme)) known[scheme.in].add(scheme.name.toLowerCase());
    }
  }
  return known;
}
