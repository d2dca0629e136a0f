import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { consumerPrefix } from '../../model/source-status.js';
import { isObject, type JsonObject } from '../../util/json.js';
import { withBaseUrls } from '../card-url.js';
import { checkAgents } from '../checks/agents.js';
import { checkCallers } from '../checks/callers.js';
import { prepare } from '../prepare.js';
import { collectProblems, describeProblem, explainIssue, type Report, reportIssues } from '../problems.js';
import { at, entriesOf, textsOf, withDefaults } from '../raw.js';
import { agentSchema } from '../schemas/agent.js';
import { consumerSchema } from '../schemas/consumer.js';
import type { AgentSettings, AgentSource, ConsumerSettings, Settings, SourceContent } from '../settings.js';
import type { YamlFile } from '../yaml-file.js';
import { allowedHosts, checkAddresses, ownPorts } from './addresses.js';
import { checkAllowedKeys } from './allowed-keys.js';

const agentsSchema = z.object({ agents: z.record(z.string(), agentSchema).prefault({}) });
const CONSUMER_KEYS = ['apiKeys', 'disabled'];
const MAX_AGENTS = 1000;
const MAX_CONSUMERS = 1000;
const MIN_CHECK_INTERVAL_MS = 1000;
/** Stands in while a Service's keys are checked. Nothing connects to it. */
const ANY_ENDPOINT = 'http://endpoint.invalid';

/**
 * Checks the keys of a Kubernetes Service's one agent. Its `url` comes back empty, for the caller to fill with the
 * Service's endpoints.
 */
export function compileService(id: string, name: string, keys: unknown, main: Settings): SourceContent {
  const content = compileSource({ id, kind: 'service' }, { value: { agents: { [name]: keys ?? {} } } }, main);
  const agents = Object.values(content.agents).map((agent) => [agent.name, { ...agent, url: [] }]);
  return { ...content, agents: Object.fromEntries(agents) };
}

/** An earlier version of the same file, and what it gave. */
export interface Compiled {
  readonly main: Settings;
  readonly value: unknown;
  readonly content: SourceContent;
}

/** The agents that need no second look, since nothing that they depend on has changed. */
function unchangedAgents(value: unknown, main: Settings, earlier: Compiled | undefined): Map<string, AgentSettings> {
  if (earlier?.main !== main || earlier.content.warnings.length > 0) return new Map();
  const namesIn = (file: unknown) => entriesOf(at(file, 'consumers')).map(([name]) => name);
  if (!isDeepStrictEqual(namesIn(value), namesIn(earlier.value))) return new Map();
  // A host must be compared with those of the agents that did change.
  const isUnchanged = ([name, { host }]: [string, AgentSettings]) =>
    !host && isDeepStrictEqual(at(value, 'agents', name), at(earlier.value, 'agents', name));
  return new Map(Object.entries(earlier.content.agents).filter(isUnchanged));
}

/** Checks what a team wrote, which is not trusted as the main file is. It reads no file and no variable. */
export function compileSource(
  source: AgentSource,
  yaml: Partial<YamlFile>,
  main: Settings,
  earlier?: Compiled,
): SourceContent {
  const found = collectProblems(yaml);
  const { report, reportFirst, suppress } = found;
  const raw = yaml.value ?? {};
  if (!isObject(raw)) report([], 'write "agents:" or "consumers:", with the entries under it');
  for (const [key, value] of entriesOf(raw)) {
    if (key !== 'agents' && key !== 'consumers' && key !== '$schema')
      report([key], 'an included file holds only agents and consumers; remove it, or check its indentation');
    else if (key !== '$schema' && value !== null && !isObject(value)) report([key], 'write each entry under its name');
  }
  const section = (key: string, max: number): JsonObject => {
    const entries = entriesOf(at(raw, key));
    if (entries.length > max) report([key], `has over ${max} entries; split the file`);
    return Object.fromEntries(entries.slice(0, max));
  };
  const typed = { agents: section('agents', MAX_AGENTS), consumers: section('consumers', MAX_CONSUMERS) };
  const unchanged = unchangedAgents(raw, main, earlier);
  for (const name of unchanged.keys()) delete typed.agents[name];
  const own = prepare(typed, { report: reportFirst, suppress });

  const watched = textsOf(at(main, 'discovery', 'kubernetes', 'namespaces'));
  for (const [name, agent] of entriesOf(own.agents)) {
    const reportOn: Report = (path, ...rest) => reportFirst(['agents', name, ...path], ...rest);
    const namespace = source.kind === 'file' && watched.find(([, it]) => name.endsWith(`.${it}`))?.[1];
    if (namespace)
      reportOn([], `names that end in .${namespace} are kept for that namespace's Services; choose another`);
    checkAllowedKeys(agent, main.sources.allowKeys, reportOn);
    checkAddresses(agent, source, main, reportOn);
  }
  const { consumers, issuers, publicUrl, sourceDefaults } = main;
  const fixed = source.kind === 'service' && { url: ANY_ENDPOINT };
  const config = withDefaults({ agents: own.agents, defaults: { ...sourceDefaults, ...fixed } });
  const parsed = agentsSchema.safeParse(config, { error: explainIssue });
  reportIssues(parsed.error?.issues ?? [], report);
  checkAgents({ ...config, publicUrl, issuers, consumers: { ...consumers, ...(own.consumers as JsonObject) } }, report);
  checkCallers(own, report);

  const prefix = consumerPrefix(source.id);
  const stated = statedConsumers(own, source, prefix, found);
  const qualified = (name: string) => (at(own, 'consumers', name) === undefined ? name : `${prefix}/${name}`);
  const ports = ownPorts(main);
  const hosts = source.kind === 'file' ? allowedHosts(source.id, main) : undefined;
  const agents = Object.entries(parsed.data?.agents ?? {}).map(([name, agent]) => [
    name,
    withOwnCallers(
      {
        name,
        ...withBaseUrls(agent),
        health: slowed(agent.health, at(own, 'agents', name)),
        source: { ...source, hosts, ports },
      },
      at(own, 'agents', name),
      qualified,
    ),
  ]);
  const problems = found.sorted().map(describeProblem);
  return {
    agents: problems.length > 0 ? {} : Object.fromEntries([...unchanged, ...agents]),
    consumers: stated,
    problems,
    warnings: found.warnings.map(describeProblem),
  };
}

/** Health checks are charged to no share, so a team could spend the whole gateway on its own. */
function slowed(health: AgentSettings['health'], typed: unknown): AgentSettings['health'] {
  if (at(typed, 'health') === undefined || health.interval === 0) return health;
  return { ...health, interval: Math.max(health.interval, MIN_CHECK_INTERVAL_MS) };
}

/** The consumers that have no mistake of their own, named under their file. */
function statedConsumers(
  own: JsonObject,
  source: AgentSource,
  prefix: string,
  { report, errors }: ReturnType<typeof collectProblems>,
): Record<string, ConsumerSettings> {
  const entries = entriesOf(own.consumers);
  if (entries.length > 0 && !/^[\w./@+-]{1,127}$/.test(prefix)) {
    report(['consumers'], 'are named under this file, so keep its path to 127 ASCII letters, digits, ".", "_" and "-"');
    return {};
  }
  const parsed = entries.map(([name, consumer]) => {
    for (const [key] of entriesOf(consumer)) {
      if (!CONSUMER_KEYS.includes(key)) report(['consumers', name, key], 'only the main file can set this; remove it');
    }
    const { data, error } = consumerSchema.safeParse(consumer, { error: explainIssue });
    reportIssues(error?.issues ?? [], report, ['consumers', name]);
    return { name, data };
  });
  const isFaulty = (name: string) =>
    errors.some(({ key }) => key === 'consumers' || `${key}.`.startsWith(`consumers.${name}.`));
  return Object.fromEntries(
    parsed.flatMap(({ name, data }) =>
      data && !isFaulty(name) ? [[`${prefix}/${name}`, { ...data, source: source.id }]] : [],
    ),
  );
}

/** In its own keys, a file names its consumers without their prefix. A name in `defaults` is the main file's. */
function withOwnCallers(agent: AgentSettings, typed: unknown, qualified: (name: string) => string): AgentSettings {
  for (const key of ['allow', 'seeAllTasks'] as const) {
    const selectors = at(typed, key) === undefined ? undefined : agent[key];
    if (selectors) agent[key] = selectors.map((it) => (typeof it === 'string' ? qualified(it) : it));
  }
  for (const limit of at(typed, 'limits') === undefined ? [] : agent.limits) {
    limit.overrides = Object.fromEntries(Object.entries(limit.overrides).map(([name, n]) => [qualified(name), n]));
  }
  return agent;
}
