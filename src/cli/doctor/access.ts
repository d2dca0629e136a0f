import type { Alternative } from '../../auth/requirements.js';
import { describeAlternatives } from '../../auth/requirements.js';
import type { AgentSettings, ConsumerSettings, IssuerSettings } from '../../config/settings.js';
import { type CallerSelector, isSelected } from '../../model/caller.js';
import type { SchemeDemand } from '../../model/security.js';
import { adviceFrom, error, type Finding, warning } from './finding.js';
import type { AgentProbe, DoctorContext } from './probe.js';

const SECURITY_REMEDY = 'State the requirements in `security`, or set `auth: delegate`.';

export const takesKey = ({ scheme }: SchemeDemand) => ['apiKey', 'basic', 'bearer'].includes(scheme.kind);

export const takesToken = ({ scheme }: SchemeDemand) => ['oauth2', 'bearer'].includes(scheme.kind);

const holdsScopes = (consumer: ConsumerSettings, { scopes }: SchemeDemand) =>
  scopes.every((scope) => consumer.scopes.includes(scope));

export function keyMeets(consumer: ConsumerSettings, demand: SchemeDemand): boolean {
  return takesKey(demand) && consumer.apiKeys.length > 0 && holdsScopes(consumer, demand);
}

function certificateMeets(consumer: ConsumerSettings, demand: SchemeDemand): boolean {
  return demand.scheme.kind === 'mtls' && consumer.certificates.length > 0 && holdsScopes(consumer, demand);
}

export function allowedConsumers({ allow }: AgentSettings, { settings }: DoctorContext): [string, ConsumerSettings][] {
  return Object.entries(settings.consumers).filter(
    ([name, { groups, team }]) => !allow || isSelected(allow, { name, groups, team }),
  );
}

export interface TrustedIssuer {
  readonly name: string;
  readonly settings: IssuerSettings;
  /** Undefined: all of them. */
  readonly subjects: readonly string[] | undefined;
}

/** The issuers with at least one subject whom the agent allows. */
export function allowedIssuers(agent: AgentSettings, { verifiers }: DoctorContext): TrustedIssuer[] {
  return verifiers.issuersOf(agent).flatMap(({ name, settings }) => {
    const selectsMany = (selector: CallerSelector) =>
      typeof selector !== 'string' &&
      (selector.issuer ?? name) === name &&
      (!selector.group || settings.groupsClaim) &&
      (!selector.team || settings.teamClaim);
    const named = agent.allow?.some(selectsMany) ? undefined : agent.allow?.filter((it) => typeof it === 'string');
    const subjects = named?.filter((it) => it.startsWith(`${name}:`)).map((it) => it.slice(name.length + 1));
    return subjects?.length === 0 ? [] : { name, settings, subjects };
  });
}

/** A token may hold any scope, and names the caller when it is shown beside a consumer's key or certificate. */
function canBeMet(demands: Alternative, agent: AgentSettings, context: DoctorContext): boolean {
  const meets = (consumer: ConsumerSettings) => (demand: SchemeDemand) =>
    keyMeets(consumer, demand) || certificateMeets(consumer, demand);
  if (allowedConsumers(agent, context).some(([, consumer]) => demands.every(meets(consumer)))) return true;
  if (!demands.some(takesToken) || allowedIssuers(agent, context).length === 0) return false;
  const consumers = Object.values(context.settings.consumers);
  return demands.every((demand) => takesToken(demand) || consumers.some((consumer) => meets(consumer)(demand)));
}

/** Whether the config can verify what the agent requires, and knows anyone who can meet it. */
export function accessFindings({ settings, policy }: AgentProbe, context: DoctorContext): Finding[] {
  if (!policy) return [];
  if (policy.problem) {
    const { message, remedy } = adviceFrom(policy.problem, SECURITY_REMEDY);
    return [error({ message: `Every call is refused. ${message}`, remedy })];
  }
  const findings = policy.warnings.map((text) => warning(adviceFrom(text, SECURITY_REMEDY)));
  if (!policy.hasRequirements) return findings;
  if (settings.allow?.length === 0) {
    const remedy = 'Name its callers in `allow`, or remove `allow`.';
    return [...findings, warning({ message: '`allow` is empty, so nobody may call this agent.', remedy })];
  }
  const unmet = policy.usable.filter((demands) => !canBeMet(demands, settings, context));
  // The default offers both a key and a token, and few configs have both.
  if (unmet.length === 0 || (policy.byDefault && unmet.length < policy.usable.length)) return findings;
  const shutsOutAll = unmet.length === policy.usable.length && (!policy.anonymous || settings.allow);
  const advice = {
    message: `No caller${settings.allow ? ' in `allow`' : ''} has ${describeAlternatives(unmet)}.`,
    remedy: `Give that to an entry under \`consumers\`${settings.allow ? ', or add a caller who has it to `allow`' : ''}.`,
  };
  return [...findings, shutsOutAll ? error(advice) : warning(advice)];
}

export function describeOwnership({ settings, policy }: AgentProbe): string | undefined {
  if (!policy?.hasRequirements || policy.problem) return undefined;
  return {
    strict: 'Each belongs to the caller who started it.',
    adopt: 'Each belongs to the caller who started it, or else to the first who asks for it.',
    off: 'Any caller may use any task.',
  }[settings.ownership];
}
