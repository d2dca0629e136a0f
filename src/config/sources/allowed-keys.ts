import { isObject, type JsonObject } from '../../util/json.js';
import type { KeyPath, Report } from '../problems.js';
import { at, entriesOf } from '../raw.js';
import { agentSchema } from '../schemas/agent.js';

/** What a team may set on its agent. `card.url` allows that key alone, and `health` every key under it. */
export const TEAM_KEYS = [
  'url',
  'host',
  'maintainer',
  'listed',
  'card.url',
  'card.refresh',
  'endpoints',
  'health',
  'resolve',
  'affinity',
  'allow',
  'limits',
  'maxConcurrentCalls',
  'timeouts',
  'translate',
  'usage.key',
  'usage.counts',
];

/** These read the gateway's files, switch off its checks, or connect where no address check applies. */
const MAIN_FILE_KEYS = ['auth', 'tls', 'proxy', 'guardrails', 'card.file', 'card.trustedKeys'];

/** Why the main file cannot add this to the list, if it cannot. */
export function allowKeyProblem(key: string): string | undefined {
  const [outer = '', inner, ...deeper] = key.split('.');
  if (!Object.hasOwn(agentSchema.shape, outer) || inner === '' || deeper.length > 0) {
    return "write one of an agent's keys, such as passthrough or push.mode";
  }
  if (MAIN_FILE_KEYS.includes(key) || MAIN_FILE_KEYS.includes(outer)) return 'only the main file can set it; remove it';
  return undefined;
}

export function checkAllowedKeys(agent: unknown, extra: readonly string[], report: Report): void {
  const allowed = [...TEAM_KEYS, ...extra];
  const check = (path: string[]) => {
    if (MAIN_FILE_KEYS.includes(path.join('.'))) report(path, 'only the main file can set this; remove it');
    else if (!allowed.includes(path[0] ?? '') && !allowed.includes(path.join('.')))
      report(
        path,
        "is not among the keys that a team may set; remove it, or have it added to the main file's sources.allowKeys",
      );
  };
  for (const [key, value] of entriesOf(agent)) {
    if (!isObject(value) || Object.keys(value).length === 0 || MAIN_FILE_KEYS.includes(key)) {
      if (!isObject(value) || !allowed.some((it) => it.startsWith(`${key}.`))) check([key]);
    } else for (const inner of Object.keys(value)) check([key, inner]);
  }
  for (const [kind, grant] of entriesOf(at(agent, 'upstreamAuth'))) {
    const path: KeyPath = ['upstreamAuth', kind, 'tokenUrl'];
    if (kind !== 'headers' && at(grant, 'tokenUrl') !== undefined)
      report(path, 'only the main file can set this; name an issuer instead');
  }
  if (admitsAnonymous(at(agent, 'security')))
    report(['security'], 'only the main file can make an agent public; name a scheme in each requirement');
}

/** `defaults` without what would hand a team a credential, or open its agent. */
export function inheritable(defaults: unknown): JsonObject {
  const {
    upstreamAuth: _credential,
    auth: _delegation,
    // A proxy resolves names itself, where no address can be checked.
    proxy: _proxy,
    tls,
    security,
    ...rest
  } = isObject(defaults) ? defaults : ({} as JsonObject);
  const ca = at(tls, 'ca');
  return { ...rest, ...(ca ? { tls: { ca } } : {}), ...(security && !admitsAnonymous(security) ? { security } : {}) };
}

function admitsAnonymous(security: unknown): boolean {
  const requirements = at(security, 'requirements');
  return (
    Array.isArray(requirements) && (requirements.length === 0 || requirements.some((it) => entriesOf(it).length === 0))
  );
}
