import type { Authenticator } from '../auth/authenticator.js';
import type { CredentialLocations } from '../auth/forwarding.js';
import type { RequestCredentials } from '../auth/request-credentials.js';
import type { Verifiers } from '../auth/verifiers/verifiers.js';
import type { AgentCards } from '../cards/agent-cards.js';
import type { CardSigner } from '../cards/signer.js';
import type { AgentSettings, Settings } from '../config/settings.js';
import type { Limits } from '../limits/limits.js';
import type { DeclaredSecurity } from '../model/security.js';
import type { UpstreamCredentials } from '../upstream/credentials.js';
import type { Upstream } from '../upstream/upstream.js';

/** One agent, compiled from one config. */
export interface ServedAgent {
  readonly name: string;
  readonly settings: AgentSettings;
  readonly upstream: Upstream;
  readonly credentials: UpstreamCredentials;
  readonly cards: AgentCards;
  readonly limits: Limits;
  readonly passthrough: RegExp | undefined;
  authenticatorFor(security: DeclaredSecurity): Authenticator;
}

/** One config, compiled. A call keeps the snapshot that it started with. */
export interface Snapshot {
  readonly settings: Settings;
  readonly agents: ReadonlyMap<string, ServedAgent>;
  /** By host name in lower case. */
  readonly hosts: ReadonlyMap<string, ServedAgent>;
  readonly publicUrl: URL | undefined;
  readonly verifiers: Verifiers;
  readonly signer: CardSigner | undefined;
  /** Unset when no proxy is trusted. */
  readonly trustsProxy: ((address: string, hop: number) => boolean) | undefined;
  /** Also for an agent that this snapshot no longer has, whose calls may still be open. */
  authenticatorOf(agent: AgentSettings, security: DeclaredSecurity): Authenticator;
  /** Where this request may hold a credential. */
  credentialLocations(request: Pick<RequestCredentials, 'headers' | 'query'>): CredentialLocations;
}
