import { forwardsAll } from '../auth/forwarding.js';
import type { AgentSettings, Settings } from '../config/settings.js';
import { Refusal } from '../model/refusal.js';
import type { Logger } from '../util/logger.js';
import { type CredentialHeaders, GrantedTokens } from './credentials-grant.js';

/** The credentials that the gateway itself sends to an agent. Header names are in lower case. */
export interface UpstreamCredentials {
  /** For a call, given its caller's verified token. Rejects with a Refusal when no token can be had. */
  headers(subjectToken?: string): Promise<CredentialHeaders>;
  /** For a request of the gateway's own, such as a card fetch. */
  own(): Promise<CredentialHeaders>;
  /** The agent's token is made from the caller's, so nothing can be asked on a caller's behalf later. */
  readonly needsCaller: boolean;
  /**
   * The agent answered 401, so the cached token is no longer worth sending. Returns the answer for the caller unless the
   * credential was the caller's: the agent's own would blame the caller, and may quote the gateway's credential.
   */
  rejected(subjectToken?: string): Refusal | undefined;
}

export function upstreamCredentials(
  agent: AgentSettings,
  issuers: Settings['issuers'],
  log: Logger,
): UpstreamCredentials {
  const auth = agent.upstreamAuth;
  if (auth === 'declared' || forwardsAll(agent)) return fixed({}, () => undefined);
  if (typeof auth !== 'object') return fixed({}, () => credentialMissing(agent));
  const refusal = () => credentialRefused(agent);
  if ('headers' in auth) {
    const headers = Object.entries(auth.headers).map(([name, value]) => [name.toLowerCase(), value]);
    return fixed(Object.fromEntries(headers), refusal);
  }
  if ('clientCredentials' in auth) {
    const tokens = new GrantedTokens(agent.name, auth.clientCredentials, issuers, log, 'clientCredentials');
    const own = () => tokens.headers();
    return {
      headers: own,
      own,
      needsCaller: false,
      rejected() {
        tokens.drop();
        return refusal();
      },
    };
  }
  const tokens =
    'onBehalfOf' in auth
      ? new GrantedTokens(agent.name, auth.onBehalfOf, issuers, log, 'onBehalfOf')
      : new GrantedTokens(agent.name, auth.tokenExchange, issuers, log, 'tokenExchange');
  return {
    // A caller with no token gets none: lending it the gateway's own would raise its rights.
    headers: async (subjectToken) => (subjectToken ? tokens.headers(subjectToken) : {}),
    // A client may be allowed to exchange tokens and nothing else, and most cards are public anyway.
    own: () => tokens.headers().catch(() => ({})),
    needsCaller: true,
    rejected(subjectToken) {
      tokens.drop(subjectToken);
      return subjectToken ? refusal() : undefined;
    },
  };
}

function credentialRefused({ name }: AgentSettings): Refusal {
  const message = "The agent refused the gateway's own credential. Tell the gateway's operator.";
  const detail = `The agent answered 401. Check agents.${name}.upstreamAuth.`;
  return new Refusal('UPSTREAM_AUTH_FAILED', message, { detail });
}

function credentialMissing({ name }: AgentSettings): Refusal {
  const message =
    'The agent asks for a credential, and the gateway sends it none. Its operator must set `upstreamAuth`.';
  const detail =
    `The agent answered 401. In agents.${name}.upstreamAuth, give the gateway a credential of its own, ` +
    "or pass on the caller's with `declared`.";
  return new Refusal('UPSTREAM_AUTH_FAILED', message, { detail });
}

function fixed(headers: CredentialHeaders, rejected: UpstreamCredentials['rejected']): UpstreamCredentials {
  return { headers: async () => headers, own: async () => headers, needsCaller: false, rejected };
}
