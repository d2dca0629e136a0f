import { resolve } from 'node:path';
import { type Command, Option } from 'commander';
import { ConfigError, type LoadMemo, loadConfig, settingsFrom } from '../config/load.js';
import type { Settings } from '../config/settings.js';
import { isLoopback } from '../push/url-rules.js';

export interface SourceOptions {
  config?: string;
  agent?: string[];
  listen?: string;
  adminListen?: string;
}

/** The two ways to say what to serve: a file, or flags. */
export function withSourceOptions(command: Command): Command {
  const flag = (flags: string, description: string) => new Option(flags, description).conflicts('config');
  return command
    .option('-c, --config <file>', 'a YAML or JSON config file')
    .addOption(
      flag(
        '--agent <name=url...>',
        "an agent's base URL or its card's, to serve with no file; repeat a name to add replicas",
      ),
    )
    .addOption(flag('--listen <host:port>', 'with --agent: where clients connect (default: 127.0.0.1:8080)'))
    .addOption(flag('--admin-listen <host:port>', 'with --agent: console and metrics (default: 127.0.0.1:9464)'));
}

export function sourceOf(options: SourceOptions): { load: () => Settings; file?: string } {
  const { config, agent } = options;
  const memo: LoadMemo = {};
  if (config !== undefined) return { load: () => loadConfig(config, process.env, memo), file: resolve(config) };
  if (agent) return { load: () => settingsFromFlags(agent, options) };
  throw new Error('No agents are named. Pass --agent NAME=URL or --config FILE; see a2a-gateway --help');
}

function settingsFromFlags(pairs: string[], { listen, adminListen }: SourceOptions): Settings {
  const agents = new Map<string, { url: string[] }>();
  for (const pair of pairs) {
    const [, name, url] = /^([^=:]+)=(.*)$/.exec(pair) ?? [];
    if (name === undefined || url === undefined) {
      throw new Error('--agent: write NAME=URL, such as --agent mine=http://localhost:9999');
    }
    agents.set(name, { url: [...(agents.get(name)?.url ?? []), url] });
  }
  try {
    const settings = settingsFrom({ listen, admin: { listen: adminListen }, agents: Object.fromEntries(agents) });
    // Only this machine's own programs can call, and they reach its loopback ports anyway.
    const allowLoopback = isLoopback(settings.listen.host);
    for (const agent of Object.values(settings.agents)) agent.push = { ...agent.push, allowLoopback };
    return { ...settings, fromFlags: true };
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    throw new ConfigError(error.problems.map(({ key, message }) => ({ key: flagFor(key), message })));
  }
}

function flagFor(key: string): string {
  if (key.startsWith('agents.')) return key.replace(/^agents\.(.*?)(\.url.*)?$/, '--agent $1');
  return `--${key.replace('.', '-')}`;
}
