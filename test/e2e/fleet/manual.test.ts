import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loadConfig } from '../../../src/config/load.js';
import { tempFolder } from '../../support/cleanup.js';
import { STORAGE_PAGE } from '../../support/fleet.js';

const pages = ['operations', 'limits', 'replicas'].map((name) => readFileSync(`docs/${name}.md`, 'utf8'));
const examples = Array.from(pages.join('').matchAll(/```yaml\n(.*?)```/gs), ([, text]) => text);

function load(text) {
  const file = join(tempFolder(), 'gateway.yaml');
  writeFileSync(file, text);
  const secret = 'a-secret-that-is-long-enough';
  return loadConfig(file, { BILLING_KEY: secret, ADMIN_TOKEN: secret, PASSWORD: secret, REDIS_URL: 'redis://redis' });
}

test('the configs in the guides to operations, storage, limits and replicas are valid', () => {
  const stores = Array.from(STORAGE_PAGE.matchAll(/`(\{ redis: .*\})`/g), ([, store]) => store);
  const configs = [
    ...examples,
    ...stores.map((store) => `store: ${store}\nagents: { reports: { url: "http://reports" } }`),
  ];
  expect(configs.map((text) => Object.keys(load(text).agents))).toEqual(Array(7).fill(['reports']));
});
