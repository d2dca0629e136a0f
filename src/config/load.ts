import { dirname, resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { isObject, type JsonObject } from '../util/json.js';
import { withBaseUrls } from './card-url.js';
import { checkAgents } from './checks/agents.js';
import { checkCallers } from './checks/callers.js';
import { checkFiles, readKeyFiles } from './checks/files.js';
import { checkGateway } from './checks/gateway.js';
import { type Environment, prepare } from './prepare.js';
import { ConfigError, collectProblems, describeProblem, explainIssue, reportIssues } from './problems.js';
import { at, entriesOf, withDefaults, writtenAt } from './raw.js';
import { configSchema } from './schema.js';
import type { AgentSettings, Settings } from './settings.js';
import { inheritable } from './sources/allowed-keys.js';
import { readYamlFile, type YamlFile } from './yaml-file.js';

export { filesOf, withoutLostKeys } from './checks/files.js';
export { ConfigError };

interface Source {
  readonly folder: string;
  readonly file?: string;
  readonly env?: Environment;
  readonly yaml?: YamlFile;
}

/** The last version of a file that was accepted. */
export interface LoadMemo {
  last?: { readonly raw: unknown; readonly settings: Settings };
}

/**
 * Reads and checks a config file. Throws a ConfigError that lists every problem, in the file's order. Loads that share
 * a `memo`, and so an environment, check only the agents in which they differ.
 */
export function loadConfig(file: string, env: Environment = process.env, memo: LoadMemo = {}): Settings {
  const yaml = readYamlFile(file);
  const source = { folder: dirname(resolve(file)), file: resolve(file), env, yaml };
  memo.last = { raw: yaml.value, settings: parse(yaml.value, source, memo.last) };
  return memo.last.settings;
}

/** The same checks for a config that is not in a file. Variables are not expanded. */
export function settingsFrom(plain: unknown, folder = process.cwd()): Settings {
  return parse(plain, { folder });
}

function unchangedAgents(raw: JsonObject, last: LoadMemo['last']): Map<string, AgentSettings> {
  if (!last || !isObject(last.raw) || last.settings.warnings.length > 0) return new Map();
  if (!isDeepStrictEqual({ ...raw, agents: null }, { ...last.raw, agents: null })) return new Map();
  // A host must be compared with the others, and a file may have gone.
  const standsAlone = ({ host, tls, card, upstreamAuth }: AgentSettings) =>
    !(host || tls.ca || tls.cert || card.file || card.trustedKeys) && typeof upstreamAuth !== 'object';
  return new Map(
    Object.entries(last.settings.agents).filter(
      ([name, agent]) => standsAlone(agent) && isDeepStrictEqual(at(raw, 'agents', name), at(last.raw, 'agents', name)),
    ),
  );
}

function parse(raw: unknown, { folder, file, env, yaml }: Source, last?: LoadMemo['last']): Settings {
  if (!isObject(raw)) {
    const message = 'is required; write "agents:", and under it a name and a url for each agent';
    throw new ConfigError([...(yaml?.problems ?? []), { ...yaml?.locate([]), key: 'agents', message }]);
  }
  const { report, reportFirst, suppress, errors, warnings, sorted } = collectProblems(yaml, (it) => writtenAt(it, raw));
  const unchanged = unchangedAgents(raw, last);
  const changed = Object.fromEntries(entriesOf(raw.agents).filter(([name]) => !unchanged.has(name)));
  const typed = unchanged.size > 0 ? { ...raw, agents: changed } : raw;
  const config = withDefaults(prepare(typed, { folder, env, report: reportFirst, suppress }));
  const { data, error } = configSchema.safeParse(config, { error: explainIssue });
  reportIssues(error?.issues ?? [], report);
  readKeyFiles(config, data, report);
  for (const check of [checkGateway, checkCallers, checkAgents, checkFiles]) check(config, report);
  if (!data || errors.length > 0) throw new ConfigError(sorted());

  const { $schema: _schema, defaults: _defaults, agents = {}, ...rest } = data;
  // With the spread first, V8 gives each agent a hidden class of its own, and every read of a setting is a slow one.
  const named = entriesOf(raw.agents).flatMap(([name]) => {
    const agent = unchanged.get(name) ?? (agents[name] && { name, ...withBaseUrls(agents[name]) });
    return agent ? [[name, agent]] : [];
  });
  return {
    ...rest,
    agents: Object.fromEntries(named),
    includeFrom: rest.include.length > 0 ? { folder, file } : undefined,
    sourceDefaults: inheritable(config.defaults),
    warnings: warnings.map(describeProblem),
  };
}
