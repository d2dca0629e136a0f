import { randomUUID } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { open } from 'lmdb';
import { expect, test } from 'vitest';
import { API_KEY_SECURITY, scriptedAgent } from '../../support/agents.js';
import { answerTo, as, consumersNamed, saying, taskIn, times } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { hasRedis, startRedis } from '../../support/redis.js';

// docs/reference/storage.md gives the figures for TASKS=20000.
const TASKS = Number(process.env.TASKS ?? 300);
// Redis packs an index of up to 128 entries more tightly.
const WARM_UP = 150;
const PATIENTLY = { timeout: 60_000 + TASKS * 20 };
const STORAGE_PAGE = readFileSync(new URL('../../../docs/reference/storage.md', import.meta.url), 'utf8');

const allowanceFor = (store) => STORAGE_PAGE.match(`\\| ${store} \\|.*\\| ([\\d.]+) KB \\|\n`)?.[1] * 1000;

/** A gateway whose every send leaves a finished task with an owner and a context of its own. */
async function gatewayWith(config) {
  const agent = await scriptedAgent(({ result }) =>
    result({ task: { ...taskIn('COMPLETED'), contextId: randomUUID() } }),
  );
  const agents = { reports: { url: agent.url, security: API_KEY_SECURITY } };
  const gw = await gateway({ ...config, log: { access: false }, consumers: consumersNamed('ann'), agents });
  const send = () => answerTo(gw.agentUrl('reports'), 'SendMessage', saying('hi'), as('ann'));
  async function finish(tasks) {
    for (let sent = 0; sent < tasks; sent += 10) await times(10, send);
  }
  return { ...gw, finish };
}

test.skipIf(!hasRedis)(
  'a task takes no more of Redis than docs/reference/storage.md says to allow',
  PATIENTLY,
  async () => {
    const redis = await startRedis({ config: ['appendonly no'] });
    const gw = await gatewayWith({ store: { ...redis.store, timeout: '20s' } });
    const used = async () => Number((await redis.command('info', 'memory')).match(/used_memory:(\d+)/)[1]);
    await gw.finish(WARM_UP);
    const before = await used();
    await gw.finish(TASKS);
    const memory = ((await used()) - before) / TASKS;
    console.log('Redis, bytes for each task:', { memory });
    expect(await gw.metric('tasks_finished_total')).toBe(WARM_UP + TASKS);
    expect(memory).toBeLessThan(allowanceFor('Redis'));
  },
);

test('nor of the embedded store', PATIENTLY, async () => {
  const gw = await gatewayWith({});
  await gw.finish(TASKS);
  expect(await gw.metric('tasks_finished_total')).toBe(TASKS);
  await gw.stop();
  const path = join(gw.folder, 'store');
  const root = open({ path, noSubdir: false, readOnly: true });
  const { pageSize, treeBranchPageCount, treeLeafPageCount, overflowPages } = root.openDB({ name: 'tasks' }).getStats();
  await root.close();
  const pages = (pageSize * (treeBranchPageCount + treeLeafPageCount + overflowPages)) / TASKS;
  console.log('Embedded, bytes for each task:', { pages, file: statSync(join(path, 'data.mdb')).size / TASKS });
  expect(pages).toBeLessThan(allowanceFor('Embedded'));
});
