import { Socket } from 'node:net';
import { CredentialFilter, credentialLocations } from '../../auth/forwarding.js';
import { credentialAlternatives } from '../../auth/requirements.js';
import type { DeclaredSecurity, KeyPlace, Scheme, SchemeDemand } from '../../model/security.js';
import { allowedConsumers, allowedIssuers, keyMeets, type TrustedIssuer, takesKey, takesToken } from './access.js';
import { andList, type Finding, warning } from './finding.js';
import type { AgentProbe, DoctorContext } from './probe.js';

/** Credentials that the config knows: API keys by their consumers' names, and tokens by their issuers. */
interface KnownCredentials {
  readonly keys: ReadonlySet<string>;
  readonly tokens: readonly TrustedIssuer[];
}

function placeOf(scheme: Scheme): KeyPlace {
  return scheme.kind === 'apiKey' ? scheme : { in: 'header', name: 'authorization' };
}

/** Runs a dummy credential of the scheme through the filter that real calls pass. */
function isForwarded(scheme: Scheme, filter: CredentialFilter, security: DeclaredSecurity): boolean {
  const { in: where, name } = placeOf(scheme);
  const value = `${scheme.kind === 'basic' ? 'Basic' : 'Bearer'} x`;
  const headers = { header: { [name.toLowerCase()]: value }, cookie: { cookie: `${name}=x` }, query: {} }[where];
  const query = where === 'query' ? `${encodeURIComponent(name)}=x` : '';
  const credentials = { headers, query, rawHeaders: [], address: '', socket: new Socket() };
  return filter.apply(credentials, credentialLocations([security])).forwardsCredential;
}

function credentialsFor(
  alternatives: readonly (readonly SchemeDemand[])[],
  { settings }: AgentProbe,
  context: DoctorContext,
) {
  const holders = allowedConsumers(settings, context).filter(([, consumer]) =>
    alternatives.some((demands) => demands.every((demand) => keyMeets(consumer, demand))),
  );
  const tokens = alternatives.some((demands) => demands.every(takesToken)) ? allowedIssuers(settings, context) : [];
  return { keys: new Set(holders.map(([name]) => name)), tokens };
}

function received(probe: AgentProbe, context: DoctorContext): KnownCredentials {
  const { settings, cards, policy } = probe;
  const security = cards.current?.security;
  if (!security || policy?.problem) return credentialsFor([], probe, context);
  const filter = new CredentialFilter(settings, security);
  const forwarded = credentialAlternatives(security)
    .flat()
    .filter((demand) => (takesKey(demand) || takesToken(demand)) && isForwarded(demand.scheme, filter, security));
  const alternatives = forwarded.map((demand) => [demand]);
  return credentialsFor(alternatives, probe, context);
}

/** The credentials that the agent accepts with no second one. */
function accepted(probe: AgentProbe, context: DoctorContext): KnownCredentials {
  const { policy } = probe;
  return credentialsFor(policy?.hasRequirements && !policy.problem ? policy.usable : [], probe, context);
}

function overlap(one: readonly string[] | undefined, other: readonly string[] | undefined): boolean {
  return !one || !other || one.some((item) => other.includes(item));
}

function acceptSameToken(one: TrustedIssuer, other: TrustedIssuer): boolean {
  return (
    one.settings.issuer === other.settings.issuer &&
    overlap([one.settings.audience].flat(), [other.settings.audience].flat()) &&
    overlap(one.subjects, other.subjects)
  );
}

const REMEDIES = {
  key: 'Give the agent a credential of its own in `upstreamAuth`, or keep callers apart with `allow`.',
  token:
    'Give each agent its own audience (an entry under `issuers`, named in its `issuers`), or set `upstreamAuth.tokenExchange`.',
};

/** For each agent, the other agents at which it could replay the credentials that it is forwarded. */
export function replayFindings(probes: readonly AgentProbe[], context: DoctorContext) {
  const targets = probes.map((probe) => ({ probe, ...accepted(probe, context) }));
  return (probe: AgentProbe): Finding[] => {
    const { keys, tokens } = received(probe, context);
    const holders = [...keys];
    const accepting = (accepts: (target: KnownCredentials) => boolean) =>
      targets.filter((target) => target.probe !== probe && accepts(target)).map((target) => target.probe.settings.name);
    const report = (what: string, names: string[], remedy: string) => {
      const message = `The agent is forwarded callers' ${what}, which also open ${andList(names)}. It could use them there.`;
      return names.length > 0 ? [warning({ message, remedy })] : [];
    };
    const byKey = accepting((target) => holders.some((name) => target.keys.has(name)));
    const byToken = accepting((target) =>
      tokens.some((one) => target.tokens.some((other) => acceptSameToken(one, other))),
    );
    return [...report('API keys', byKey, REMEDIES.key), ...report('tokens', byToken, REMEDIES.token)];
  };
}
