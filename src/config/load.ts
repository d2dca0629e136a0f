import { dirname, resolve } from 'node:path';
import { isObject } from '../util/json.js';
import { withBaseUrls } from './card-url.js';
import { checkAgents } from './checks/agents.js';
import { checkCallers } from './checks/callers.js';
import { checkFiles } from './checks/files.js';
import { checkGateway } from './checks/gateway.js';
import type { Environment } from './prepare.js';
import { prepare } from './prepare.js';
import {
  ConfigError,
  describeProblem,
  explainIssue,
  keyOf,
  type Problem,
  type Report,
  reportIssues,
} from './problems.js';
import { withDefaults, writtenAt } from './raw.js';
import { configSchema } from './schema.js';
import type { Settings } from './settings.js';
import { readYamlFile, type YamlFile } from './yaml-file.js';

export { filesOf } from './checks/files.js';
export { ConfigError };

interface Source {
  readonly folder: string;
  readonly env?: Environment;
  readonly yaml?: YamlFile;
}

/** Reads and checks a config file. Throws a ConfigError that lists every problem, in the file's order. */
export function loadConfig(file: string, env: Environment = process.env): Settings {
  const yaml = readYamlFile(file);
  return parse(yaml.value, { folder: dirname(resolve(file)), env, yaml });
}

/** The same checks for a config that is not in a file. Variables are not expanded. */
export function settingsFrom(plain: unknown, folder = process.cwd()): Settings {
  return parse(plain, { folder });
}

function parse(raw: unknown, { folder, env, yaml }: Source): Settings {
  const errors = [...(yaml?.problems ?? [])];
  const failure = () => new ConfigError(errors.sort((a, b) => (a.line ?? 0) - (b.line ?? 0)));
  if (!isObject(raw)) {
    const message = 'is required; write "agents:", and under it a name and a url for each agent';
    errors.push({ ...yaml?.locate([]), key: 'agents', message });
    throw failure();
  }
  const warnings: Problem[] = [];
  // One report for each key: a later one is usually a consequence, or the same default seen through another agent.
  const reported = new Set<string>();
  const report: Report = (found, message, level = 'error') => {
    const path = writtenAt(found, raw);
    const key = keyOf(path);
    if (!reported.has(level + key))
      (level === 'error' ? errors : warnings).push({ ...yaml?.locate(path), key, message });
    reported.add(level + key);
  };
  const suppressed = new Set<string>();
  const reportUnlessSuppressed: Report = (path, ...rest) => {
    if (!suppressed.has(keyOf(writtenAt(path, raw)))) report(path, ...rest);
  };

  const config = withDefaults(prepare(raw, { folder, env, report, suppress: (path) => suppressed.add(keyOf(path)) }));
  const { data, error } = configSchema.safeParse(config, { error: explainIssue });
  reportIssues(error?.issues ?? [], reportUnlessSuppressed);
  for (const check of [checkGateway, checkCallers, checkAgents, checkFiles]) check(config, reportUnlessSuppressed);
  if (!data || errors.length > 0) throw failure();

  const { $schema: _schema, defaults: _defaults, agents, ...rest } = data;
  // With the spread first, V8 gives each agent a hidden class of its own, and every read of a setting is a slow one.
  const named = Object.entries(agents).map(([name, agent]) => [name, { name, ...withBaseUrls(agent) }]);
  return { ...rest, agents: Object.fromEntries(named), warnings: warnings.map(describeProblem) };
}
