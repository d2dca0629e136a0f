import { dirname, resolve } from 'node:path';
import { isObject } from '../util/json.js';
import { withBaseUrls } from './card-url.js';
import { checkAgents } from './checks/agents.js';
import { checkCallers } from './checks/callers.js';
import { checkFiles, readKeyFiles } from './checks/files.js';
import { checkGateway } from './checks/gateway.js';
import type { Environment } from './prepare.js';
import { prepare } from './prepare.js';
import { ConfigError, collectProblems, describeProblem, explainIssue, reportIssues } from './problems.js';
import { withDefaults, writtenAt } from './raw.js';
import { configSchema } from './schema.js';
import type { Settings } from './settings.js';
import { inheritable } from './sources/allowed-keys.js';
import { readYamlFile, type YamlFile } from './yaml-file.js';

export { filesOf } from './checks/files.js';
export { ConfigError };

interface Source {
  readonly folder: string;
  readonly file?: string;
  readonly env?: Environment;
  readonly yaml?: YamlFile;
}

/** Reads and checks a config file. Throws a ConfigError that lists every problem, in the file's order. */
export function loadConfig(file: string, env: Environment = process.env): Settings {
  const yaml = readYamlFile(file);
  return parse(yaml.value, { folder: dirname(resolve(file)), file: resolve(file), env, yaml });
}

/** The same checks for a config that is not in a file. Variables are not expanded. */
export function settingsFrom(plain: unknown, folder = process.cwd()): Settings {
  return parse(plain, { folder });
}

function parse(raw: unknown, { folder, file, env, yaml }: Source): Settings {
  if (!isObject(raw)) {
    const message = 'is required; write "agents:", and under it a name and a url for each agent';
    throw new ConfigError([...(yaml?.problems ?? []), { ...yaml?.locate([]), key: 'agents', message }]);
  }
  const { report, reportFirst, suppress, errors, warnings, sorted } = collectProblems(yaml, (it) => writtenAt(it, raw));
  const config = withDefaults(prepare(raw, { folder, env, report: reportFirst, suppress }));
  const { data, error } = configSchema.safeParse(config, { error: explainIssue });
  reportIssues(error?.issues ?? [], report);
  readKeyFiles(config, data, report);
  for (const check of [checkGateway, checkCallers, checkAgents, checkFiles]) check(config, report);
  if (!data || errors.length > 0) throw new ConfigError(sorted());

  const { $schema: _schema, defaults: _defaults, agents = {}, ...rest } = data;
  // With the spread first, V8 gives each agent a hidden class of its own, and every read of a setting is a slow one.
  const named = Object.entries(agents).map(([name, agent]) => [name, { name, ...withBaseUrls(agent) }]);
  return {
    ...rest,
    agents: Object.fromEntries(named),
    includeFrom: rest.include.length > 0 ? { folder, file } : undefined,
    sourceDefaults: inheritable(config.defaults),
    warnings: warnings.map(describeProblem),
  };
}
