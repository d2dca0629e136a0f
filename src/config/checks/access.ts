import { securitySettingProblem } from '../../a2a/card/security.js';
import { comparedWith, ruleProblem } from '../../model/access-rule.js';
import { isObject, type JsonObject } from '../../util/json.js';
import { closest, type KeyPath, type Report } from '../problems.js';
import { at, entriesOf, textsOf } from '../raw.js';
import { agentSchema } from '../schemas/agent.js';
import { GRANT_KINDS } from '../schemas/oauth.js';

/** The names that the config defines. */
interface Known {
  readonly consumers: ReadonlyMap<string, unknown>;
  readonly issuers: ReadonlyMap<string, unknown>;
  /** The groups and teams of consumers. */
  readonly group: ReadonlySet<unknown>;
  readonly team: ReadonlySet<unknown>;
}

const CLAIM_KEYS = { group: 'groupsClaim', team: 'teamClaim' };
const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
const FRAMING_HEADER = /^(connection|content-length|transfer-encoding|keep-alive|upgrade|expect|te|trailer)$/i;
// Beyond this, looking for a near miss would take longer than the rest of the load.
const MAX_NAMES_TO_SUGGEST_FROM = 500;

export function knownCallers(config: unknown): Known {
  const consumers = new Map(entriesOf(at(config, 'consumers')));
  const valuesOf = (key: string) => new Set([...consumers.values()].flatMap((consumer) => at(consumer, key)));
  const issuers = new Map(entriesOf(at(config, 'issuers')));
  return { consumers, issuers, group: valuesOf('groups'), team: valuesOf('team') };
}

/**
 * What one agent says about its callers, and about the credentials that it is sent. A name that matches no caller is
 * only a warning: it admits nobody, and an error would stop the reload that revokes that caller.
 */
export function checkAccess(agent: unknown, known: Known, report: Report): void {
  const security = agentSchema.shape.security.safeParse(at(agent, 'security')).data;
  const problem = security && securitySettingProblem(security);
  if (problem) report(['security'], problem);
  if (security && !security.requirements && Object.keys(security.schemes).length === 0) {
    report(
      ['security'],
      'has no scheme; add one under `schemes`, or write `requirements: []` to make the agent public',
    );
  }

  const warnOf = (path: KeyPath, message: string | undefined) => message && report(path, message, 'warning');
  const named = textsOf(at(agent, 'issuers'));
  for (const [index, issuer] of named) warnOf(['issuers', index], unknownName(known, 'issuers', issuer));
  const issuers = at(agent, 'issuers') ? named.map(([, name]) => name) : [...known.issuers.keys()];
  const rule = at(agent, 'require');
  const flaw = typeof rule === 'string' && ruleProblem(rule.trim());
  if (flaw) report(['require'], flaw);
  else if (typeof rule === 'string') checkRuleNames(rule.trim(), issuers, known, report);
  for (const key of ['allow', 'seeAllTasks']) {
    for (const [index, selector] of [at(agent, key)].flat().entries()) {
      if (typeof selector === 'string') checkCaller(selector.trim(), known, [key, index], report);
      else if (isObject(selector)) checkSelector(selector, issuers, known, [key, index], report);
    }
  }
  for (const [index, limit] of [at(agent, 'limits')].flat().entries()) {
    for (const [caller] of entriesOf(at(limit, 'overrides'))) {
      checkCaller(caller, known, ['limits', index, 'overrides', caller], report);
    }
  }

  for (const kind of GRANT_KINDS) {
    const grant = at(agent, 'upstreamAuth', kind);
    if (!isObject(grant)) continue;
    const unknown = typeof grant.issuer === 'string' && unknownName(known, 'issuers', grant.issuer.trim());
    if (unknown) report(['upstreamAuth', kind, 'issuer'], unknown);
    if (grant.issuer === undefined && grant.tokenUrl === undefined) {
      report(['upstreamAuth', kind], 'needs a token endpoint; set issuer or tokenUrl');
    }
  }
  checkHeaders(at(agent, 'upstreamAuth', 'headers'), report);
}

function unknownName(known: Known, section: 'consumers' | 'issuers', name: string): string | undefined {
  const entries = known[section];
  // An included file's consumers come and go without the file that names them.
  if (entries.has(name) || (section === 'consumers' && name.includes('/'))) return undefined;
  const meant = entries.size <= MAX_NAMES_TO_SUGGEST_FROM && closest(name, [...entries.keys()]);
  return `names no entry under \`${section}\`; ${meant ? `did you mean "${meant}"?` : 'add it there, or remove it here'}`;
}

/** A rule that bars a name which no caller can have bars nobody. */
function checkRuleNames(rule: string, issuers: string[], known: Known, report: Report): void {
  const withClaim = (key: string) => issuers.filter((name) => at(known.issuers.get(name), key));
  const isUnder = (names: string[], text: string) => names.some((name) => text.startsWith(`${name}:`));
  const fields: [field: string, isPossible: (text: string) => boolean, form: string][] = [
    [
      'name',
      (text) => known.consumers.has(text) || text.includes('/') || isUnder(issuers, text),
      'a consumer, or ISSUER:SUBJECT',
    ],
    ['issuer', (text) => issuers.includes(text), "the name of one of the agent's entries under `issuers`"],
    [
      'team',
      (text) => known.team.has(text) || withClaim('teamClaim').length > 0,
      "a consumer's team, or set teamClaim",
    ],
    [
      'groups',
      (text) => known.group.has(text) || isUnder(withClaim('groupsClaim'), text),
      `a consumer's group, or ${withClaim('groupsClaim')[0] ?? 'ISSUER'}:GROUP for an issuer with groupsClaim`,
    ],
  ];
  const warnings = fields.flatMap(([field, isPossible, form]) =>
    comparedWith(rule, `caller.${field}`).flatMap((text) => {
      if (text.includes('*')) return `"*" is not a pattern in "${text}"; use startsWith() or matches()`;
      return text === '' || isPossible(text) ? [] : `no caller can have "${text}" in caller.${field}; write ${form}`;
    }),
  );
  if (warnings.length > 0) report(['require'], warnings.join('. '), 'warning');
}

function checkCaller(caller: string, known: Known, path: KeyPath, report: Report): void {
  const [account = '', ...rest] = caller.split(':');
  const subject = rest.join(':');
  const isOverride = path[0] === 'limits';
  const forAll = isOverride ? 'name each caller' : `write { issuer: ${account} } for all of its callers`;
  if (account.includes('*')) {
    const instead = isOverride ? 'set `requests`' : 'write { issuer: NAME } or { group: NAME }';
    report(path, `"*" is not a pattern; ${instead}`);
  } else if (subject.includes('*')) {
    report(path, `"*" is not a pattern; ${forAll}`);
  } else if (subject === '' && known.issuers.has(account) && !known.consumers.has(caller)) {
    report(path, `names an issuer; write ${account}:SUBJECT for one of its callers, or ${forAll}`, 'warning');
  } else {
    const unknown = unknownName(known, rest.length > 0 ? 'issuers' : 'consumers', account);
    if (unknown) report(path, unknown, 'warning');
  }
}

function checkSelector(selector: JsonObject, issuers: string[], known: Known, path: KeyPath, report: Report): void {
  if (Object.keys(selector).length === 0) report(path, 'selects nobody in particular; give it issuer, group or team');
  if (Object.values(selector).some((value) => String(value).includes('*'))) {
    report(path, '"*" is not a pattern; write each name in full, or { issuer: NAME } for all of its callers');
    return;
  }
  const issuer = typeof selector.issuer === 'string' ? selector.issuer.trim() : undefined;
  const unknown = issuer && unknownName(known, 'issuers', issuer);
  if (unknown) {
    report([...path, 'issuer'], unknown, 'warning');
    return;
  }

  for (const kind of ['group', 'team'] as const) {
    const name = selector[kind];
    if (typeof name !== 'string') continue;
    const sources = (issuer ? [issuer] : issuers).filter((it) => at(known.issuers.get(it), CLAIM_KEYS[kind]));
    const prefixed = issuer ? undefined : sources.find((it) => name.startsWith(`${it}:`));
    if (prefixed) {
      report(path, `write { issuer: ${prefixed}, ${kind}: ${name.slice(prefixed.length + 1)} }`);
    } else if (sources.length > 1) {
      const whose = `${sources.join(' and ')} each have ${kind}s`;
      report(path, `${whose}, so any of them could admit a caller; write { issuer: ${sources[0]}, ${kind}: ${name} }`);
    } else if (sources.length === 0 && (issuer || !known[kind].has(name))) {
      const remedy = `set issuers.${issuer ?? 'NAME'}.${CLAIM_KEYS[kind]}${issuer ? '' : ', or give it to a consumer'}`;
      report([...path, kind], `no caller can have this ${kind}; ${remedy}`, 'warning');
    }
  }
}

function checkHeaders(headers: unknown, report: Report): void {
  const path = ['upstreamAuth', 'headers'];
  for (const [name, value] of entriesOf(headers)) {
    // An invalid name may include the secret value, so the message leaves it out.
    if (!HEADER_NAME.test(name)) report(path, 'holds something that is not a header name; write "Name: value"');
    else if (FRAMING_HEADER.test(name)) report([...path, name], 'belongs to the connection; remove it');
    else if (/[^\0-~]/.test(String(value).trim()))
      report([...path, name], 'a header carries only ASCII; encode the value');
  }
}
