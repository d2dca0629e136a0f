import { statedDeclaration } from '../a2a/card/declaration.js';
import { resolveSecurity } from '../a2a/card/security.js';
import { type CredentialLocations, credentialLocations } from '../auth/forwarding.js';
import { DEFAULT_DECLARATION } from '../cards/downgrade-guard.js';
import type { DeclaredSecurity } from '../model/security.js';
import type { ServedAgent } from './snapshot.js';

export interface FleetLocations {
  readonly certain: CredentialLocations;
  /** Unset unless a team's agent takes a key where no other does. */
  readonly ofTeams?: CredentialLocations;
}

/** Where the agents take credentials. With `usesDefault`, callers send keys to the default places, card or no card. */
export function fleetLocations(agents: readonly ServedAgent[], usesDefault: boolean): FleetLocations {
  const declaredBy = (isTeams: boolean) =>
    agents.flatMap((agent) => (Boolean(agent.settings.source) === isTeams && securityOf(agent)) || []);
  const declared = declaredBy(false);
  if (usesDefault) declared.push(resolveSecurity(DEFAULT_DECLARATION));
  const [certain, ofTeams] = [credentialLocations(declared), credentialLocations(declaredBy(true))];
  const hasMore = (where: keyof CredentialLocations) => [...ofTeams[where]].some((name) => !certain[where].has(name));
  return { certain, ofTeams: hasMore('header') || hasMore('query') || hasMore('cookie') ? ofTeams : undefined };
}

/** The config can say where an agent's credentials go before its card has arrived. */
function securityOf({ cards, settings }: ServedAgent): DeclaredSecurity | undefined {
  return cards.current?.security ?? (settings.security && resolveSecurity(statedDeclaration(settings.security)));
}
