import { mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { vi } from 'vitest';
import { stringify } from 'yaml';
import { tempFolder } from '../../support/cleanup.js';
import { gateway } from '../../support/gateway.js';
import { ask, CONSUMERS } from '../auth/setup.js';

export const PATIENCE = { timeout: 20_000, interval: 25 };
export const keyFor = (name) => `key-of-${name}-0123456789`;
export const holding = (name) => ({ 'x-api-key': keyFor(name) });

/** Replaces a file in one step. A string is written as it is. */
export function save(path, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(`${path}.new`, typeof content === 'string' ? content : stringify(content));
  renameSync(`${path}.new`, path);
}

/** A gateway that includes teams/*.yaml, which start as `files`. */
export async function withTeams(files, config = {}, start = gateway) {
  const configOf = (extra) => ({ include: ['teams/*.yaml'], consumers: CONSUMERS, ...config, ...extra });
  let pending = files;
  const gw = await start(({ folder }) => {
    for (const [name, content] of Object.entries(pending)) save(join(folder, 'teams', `${name}.yaml`), content);
    pending = {};
    return configOf();
  });
  const pathOf = (name) => join(gw.folder, 'teams', `${name}.yaml`);
  const events = () => gw.logs.filter(({ source }) => source !== undefined).length;
  return {
    ...gw,
    pathOf,
    configOf,
    ask: (name, headers, options) => ask(gw.agentUrl(name), headers, options),
    /** Resolves once the gateway has logged something about a source. */
    async write(name, content) {
      const before = events();
      save(pathOf(name), content);
      await vi.waitUntil(() => events() > before, PATIENCE);
    },
    names: async () => (await gw.admin('/api/gateway')).agents.sort(),
    problems: async () => (await gw.admin('/api/sources')).sources.flatMap(({ problems }) => problems),
  };
}

export function folderWith(files) {
  const folder = tempFolder();
  for (const [name, content] of Object.entries(files)) save(join(folder, name), content);
  return folder;
}
