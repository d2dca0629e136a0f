import { dirname, resolve } from 'node:path';
import { isObject } from '../util/json.js';
import { checkAgents } from './checks/agents.js';
import { checkCallers } from './checks/callers.js';
import { checkFiles } from './checks/files.js';
import { checkGateway } from './checks/gateway.js';
import { withDefaults, writtenAt } from './defaults.js';
import { explainIssue, reportIssues } from './issues.js';
import { prepare } from './prepare.js';
import { ConfigError, describeProblem, type KeyPath, keyOf, type Problem, type Report } from './problems.js';
import { configSchema } from './schema.js';
import type { Settings } from './settings.js';
import type { Environment } from './variables.js';
import { readYamlFile } from './yaml-file.js';

export { filesOf } from './checks/files.js';
export { ConfigError };

/** Reads and checks a config file. Throws a ConfigError that lists every problem, in the file's order. */
export function loadConfig(file: string, env: Environment = process.env): Settings {
  const yaml = readYamlFile(file);
  const locate = ({ path, key, message }: Mistake) => ({ file, line: yaml.lineOf(path), key, message });
  const { settings, mistakes } = examine(yaml.value, dirname(resolve(file)), locate, env);
  if (settings && yaml.problems.length === 0) return settings;
  throw new ConfigError([...yaml.problems, ...mistakes.map(locate)].sort((a, b) => (a.line ?? 0) - (b.line ?? 0)));
}

/** The same checks for a config that is not in a file. Variables are not expanded. */
export function settingsFrom(plain: unknown, folder = process.cwd()): Settings {
  const locate = ({ key, message }: Mistake) => ({ key, message });
  const { settings, mistakes } = examine(plain, folder, locate);
  if (settings) return settings;
  throw new ConfigError(mistakes.map(locate));
}

type Mistake = Problem & { path: KeyPath };

function examine(
  typed: unknown,
  folder: string,
  locate: (mistake: Mistake) => Problem,
  env?: Environment,
): { settings?: Settings; mistakes: Mistake[] } {
  if (!isObject(typed)) {
    const message = 'is required; write "agents:", and under it a name and a url for each agent';
    return { mistakes: [{ path: [], key: 'agents', message }] };
  }
  const mistakes: Mistake[] = [];
  const warnings: Mistake[] = [];
  // One report for each key: a later one is usually a consequence, or the same default seen through another agent.
  const settled = new Set<string>();
  const report: Report = (found, message, level = 'error') => {
    const path = writtenAt(found, typed);
    const key = keyOf(path);
    if (!settled.has(level + key)) (level === 'error' ? mistakes : warnings).push({ path, key, message });
    settled.add(level + key);
  };
  const excused = new Set<string>();
  const excuse = (path: KeyPath) => excused.add(keyOf(path));

  const config = withDefaults(prepare(typed, { folder, env, report, excuse }));
  const { data, error } = configSchema.safeParse(config, { error: explainIssue });
  const reportUnlessExcused: Report = (path, ...rest) => {
    if (!excused.has(keyOf(writtenAt(path, typed)))) report(path, ...rest);
  };
  reportIssues(error?.issues ?? [], reportUnlessExcused);
  for (const check of [checkGateway, checkCallers, checkAgents, checkFiles]) check(config, reportUnlessExcused);
  if (!data || mistakes.length > 0) return { mistakes };

  const { $schema: _schema, defaults: _defaults, agents, ...rest } = data;
  // With the spread first, V8 gives each agent a hidden class of its own, and every read of a setting is a slow one.
  const named = Object.entries(agents).map(([name, agent]) => [name, { name, ...agent }]);
  const described = warnings.map((warning) => describeProblem(locate(warning)));
  return { settings: { ...rest, agents: Object.fromEntries(named), warnings: described }, mistakes };
}
