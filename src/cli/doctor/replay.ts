import { Socket } from 'node:net';
import { knownPlaces } from '../../auth/known-places.js';
import { CredentialFilter } from '../../auth/outgoing.js';
import { credentialAlternatives } from '../../auth/requirements.js';
import type { DeclaredSecurity, KeyPlace, Scheme, SchemeDemand } from '../../model/security.js';
import { allowedConsumers, allowedIssuers, keyMeets, type TrustedIssuer, takesKey, takesToken } from './access.js';
import { type Finding, listed, warning } from './finding.js';
import type { Clinic, Patient } from './patient.js';

/** Credentials that the config knows: API keys by their consumers' names, and tokens by their issuers. */
interface Credentials {
  readonly keys: ReadonlySet<string>;
  readonly tokens: readonly TrustedIssuer[];
}

function placeOf(scheme: Scheme): KeyPlace {
  return scheme.kind === 'apiKey' ? scheme : { in: 'header', name: 'authorization' };
}

/** Puts a stand-in for the scheme's credential through the filter that calls pass. */
function isForwarded(scheme: Scheme, filter: CredentialFilter, security: DeclaredSecurity): boolean {
  const { in: where, name } = placeOf(scheme);
  const value = `${scheme.kind === 'basic' ? 'Basic' : 'Bearer'} x`;
  const headers = { header: { [name.toLowerCase()]: value }, cookie: { cookie: `${name}=x` }, query: {} }[where];
  const query = where === 'query' ? `${encodeURIComponent(name)}=x` : '';
  const presented = { headers, query, rawHeaders: [], address: '', socket: new Socket() };
  return filter.apply(presented, knownPlaces([security])).forwardsCredential;
}

function credentialsFor(ways: readonly (readonly SchemeDemand[])[], { settings }: Patient, clinic: Clinic) {
  const holders = allowedConsumers(settings, clinic).filter(([, consumer]) =>
    ways.some((demands) => demands.every((demand) => keyMeets(consumer, demand))),
  );
  const tokens = ways.some((demands) => demands.every(takesToken)) ? allowedIssuers(settings, clinic) : [];
  return { keys: new Set(holders.map(([name]) => name)), tokens };
}

function received(patient: Patient, clinic: Clinic): Credentials {
  const { settings, cards, policy } = patient;
  const security = cards.current?.security;
  if (!security || policy?.problem) return credentialsFor([], patient, clinic);
  const filter = new CredentialFilter(settings, security);
  const forwarded = credentialAlternatives(security)
    .flat()
    .filter((demand) => (takesKey(demand) || takesToken(demand)) && isForwarded(demand.scheme, filter, security));
  return credentialsFor(
    forwarded.map((demand) => [demand]),
    patient,
    clinic,
  );
}

/** Those that are enough on their own. */
function accepted(patient: Patient, clinic: Clinic): Credentials {
  const { policy } = patient;
  return credentialsFor(policy?.hasRequirements && !policy.problem ? policy.usable : [], patient, clinic);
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

const SEPARATE = {
  key: 'Give the agent a credential of its own in `upstreamAuth`, or keep callers apart with `allow`.',
  token:
    'Give each agent its own audience (an entry under `issuers`, named in its `issuers`), or set `upstreamAuth.tokenExchange`.',
};

/** For each agent, the other agents at which it could replay the credentials that it is forwarded. */
export function replayFindings(patients: readonly Patient[], clinic: Clinic): (patient: Patient) => Finding[] {
  const doors = patients.map((patient) => ({ patient, ...accepted(patient, clinic) }));
  return (patient) => {
    const { keys, tokens } = received(patient, clinic);
    const holders = [...keys];
    const opened = (opens: (door: Credentials) => boolean) =>
      doors.filter((door) => door.patient !== patient && opens(door)).map((door) => door.patient.settings.name);
    const report = (what: string, names: string[], remedy: string) => {
      const message = `The agent is forwarded callers' ${what}, which also open ${listed(names)}. It could use them there.`;
      return names.length > 0 ? [warning({ message, remedy })] : [];
    };
    const byKey = opened((door) => holders.some((name) => door.keys.has(name)));
    const byToken = opened((door) => tokens.some((one) => door.tokens.some((other) => acceptSameToken(one, other))));
    return [...report('API keys', byKey, SEPARATE.key), ...report('tokens', byToken, SEPARATE.token)];
  };
}
