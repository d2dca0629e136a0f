import type { AgentSettings } from '../config/settings.js';
import { readsCaller } from '../model/access-rule.js';
import { describeSelector } from '../model/caller.js';
import { admitsAnonymous, type DeclaredSecurity, type Scheme } from '../model/security.js';
import { commaList } from '../util/text.js';
import { isReserved } from './request-credentials.js';
import { type Alternative, credentialAlternatives, describeAlternatives } from './requirements.js';
import type { Verifiers } from './verifiers/verifiers.js';

export const PUBLIC = 'security: { requirements: [] }';

/** What can be enforced for one agent, given what it declares and whom the config trusts. */
export interface Policy {
  /** The alternatives that the config can verify. */
  readonly usable: readonly Alternative[];
  /** Every declared scheme whose credential is looked at, with the remedy if nothing can verify it. */
  readonly schemes: readonly { readonly scheme: Scheme; readonly gap: string | undefined }[];
  readonly anonymous: boolean;
  /** The agent is neither public nor delegated. */
  readonly hasRequirements: boolean;
  /** The requirements are the gateway's default ones. */
  readonly byDefault: boolean;
  /** Why every call is refused, with the remedy. */
  readonly problem: string | undefined;
  /** What does not work although calls are served, each with its remedy. */
  readonly warnings: readonly string[];
  readonly summary: string;
}

export function policyOf(agent: AgentSettings, declared: DeclaredSecurity, verifiers: Verifiers): Policy {
  const key = `agents.${agent.name}`;
  const delegated = agent.auth === 'delegate';
  const alternatives = delegated ? [] : credentialAlternatives(declared);
  const hasRequirements = !delegated && declared.alternatives.some((demands) => demands.length > 0);
  const anonymous = delegated || admitsAnonymous(declared);

  const gapOf = (scheme: Scheme) => verifierGap(scheme, agent, verifiers);
  const usable = alternatives.filter((demands) => !demands.some(({ scheme }) => gapOf(scheme)));
  const byDefault = declared.byDefault === true;
  const schemes = alternatives.flat().map(({ name, scheme }) => {
    // The default offers both a key and a token, and a config need not have both.
    const gap = byDefault ? undefined : gapOf(scheme);
    const ways = `state other requirements in ${key}.security, or set ${key}.auth: delegate`;
    return { scheme, gap: gap && `Nothing verifies the scheme "${name}": ${gap}, ${ways}.` };
  });
  const gaps = [...new Set(schemes.flatMap(({ gap }) => gap ?? []))];

  const needsCallers =
    (agent.allow && 'allow is set') ||
    (Object.values(agent.operationScopes).flat().length > 0 && 'operationScopes is set') ||
    (agent.require && readsCaller(agent.require) && 'require reads `caller` or `claims`');
  const noCallers = delegated
    ? `the agent has auth: delegate, so the gateway identifies nobody. Remove one of the two.`
    : `the agent is public, so the gateway identifies nobody. Remove it, or state requirements in ${key}.security.`;
  let problem = delegated ? undefined : declared.problem;
  if (needsCallers && !hasRequirements) problem ??= `${key}.${needsCallers}, but ${noCallers}`;
  if (byDefault && usable.length === 0) {
    const ways = `Add one under \`consumers\` or \`issuers\`, or make the agent public with ${key}.${PUBLIC}.`;
    problem ??= `The agent needs an API key or a token, and the config has none for it. ${ways}`;
  }
  if (usable.length === 0 && (!anonymous || agent.allow)) problem ??= gaps.join(' ');

  const warnings = problem ? [] : gaps;
  if (agent.card.requireCredential && alternatives.length === 0) {
    warnings.push(`The card is refused to everyone: ${key}.card.requireCredential is set, but ${noCallers}`);
  }
  const exchange = ['tokenExchange', 'onBehalfOf'].find((kind) => kind in Object(agent.upstreamAuth));
  if (exchange && !usable.flat().some(({ scheme }) => ['bearer', 'oauth2'].includes(scheme.kind))) {
    warnings.push(
      `${key}.upstreamAuth.${exchange} has no verified token to exchange, so the agent is shown none. ` +
        `Require a token in ${key}.security with auth: enforce, or use clientCredentials.`,
    );
  }

  const unchecked = delegated ? 'Delegated: the agent checks credentials itself.' : 'Public: no credential is needed.';
  const served = [
    hasRequirements ? summarize(agent, usable, anonymous) : unchecked,
    byDefault && 'That is the default, as its card declares nothing.',
    hasRequirements && agent.allow && `Allowed: ${commaList(agent.allow.map(describeSelector)) || 'nobody'}.`,
    agent.require && `Every call must meet: ${agent.require}`,
  ];
  const summary = problem ? `Every call is refused. ${problem}` : served.filter(Boolean).join(' ');
  return { usable, schemes, anonymous, hasRequirements, byDefault, problem, warnings, summary };
}

/** What the config lacks to verify a scheme, as a remedy. */
function verifierGap(scheme: Scheme, agent: AgentSettings, verifiers: Verifiers): string | undefined {
  const keys = verifiers.apiKeys.configured ? undefined : 'add an API key under `consumers`';
  const tokens = verifiers.issuersOf(agent).length > 0 ? undefined : 'add its token issuer under `issuers`';
  switch (scheme.kind) {
    case 'apiKey':
      return isReserved(scheme) ? `the protocol itself uses ${scheme.name}. Move the key` : keys;
    case 'basic':
      return keys;
    case 'bearer':
      return keys && tokens && `${tokens}, ${keys}`;
    case 'oauth2':
      return tokens;
    case 'mtls':
      return verifiers.certificates.configured
        ? undefined
        : 'set tls.clientCa and list `certificates` under `consumers`';
    case 'unsupported':
      return `${scheme.why.replace(/\.$/, '')}. Change the card`;
  }
}

function summarize(agent: AgentSettings, usable: readonly Alternative[], anonymous: boolean): string {
  const ways = describeAlternatives(usable);
  if (agent.allow || !anonymous) return `Needs ${ways}.`;
  return ways ? `Admits anonymous callers, and accepts ${ways}.` : 'Admits anonymous callers only.';
}
