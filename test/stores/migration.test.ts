import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { DataFile } from '../../src/stores/embedded/data-file.js';
import { embeddedKeyValueStore } from '../../src/stores/embedded/key-value-store.js';
import { EmbeddedPushStore } from '../../src/stores/embedded/push-store.js';
import { fileOf } from '../cards/support.js';
import { API_KEY_SECURITY, scriptedAgent } from '../support/agents.js';
import { builtBinary } from '../support/build.js';
import { tempFolder } from '../support/cleanup.js';
import { answerTo, as, consumersNamed, saying, taskIn } from '../support/fleet.js';
import { gateway } from '../support/gateway.js';
import { freePort } from '../support/http.js';
import { launch } from '../support/programs.js';
import { stopClock } from '../tasks/ledger.js';
import { embeddedDatabase } from '../tasks/stores.js';

/** Just before the notification in the fixtures came, so that it is never due. */
const WRITTEN_AT = 1_798_543_609_472;

function folderFrom(fixture) {
  const folder = tempFolder();
  writeFileSync(
    join(folder, 'data.mdb'),
    gunzipSync(readFileSync(new URL(`fixtures/${fixture}.mdb.gz`, import.meta.url))),
  );
  return folder;
}

const formatOf = (folder) => DataFile.read(join(folder, 'data.mdb'), (file) => file.entries('meta').get('format'));

async function tasksIn(folder) {
  const database = embeddedDatabase(folder);
  const entries = [...database.tasks.getRange()];
  await database.close();
  return entries;
}

describe.each(['stopped', 'killed'])('a folder that version 0.1.0 left %s', (fixture) => {
  it('has its tasks, contexts, lists and counts', async () => {
    stopClock(WRITTEN_AT);
    const { url } = await scriptedAgent(({ json, result }) =>
      result(
        json.method === 'GetTask'
          ? taskIn(json.params.id === 'bob-1' ? 'INPUT_REQUIRED' : 'COMPLETED', json.params.id)
          : { task: taskIn('COMPLETED') },
      ),
    );
    const gw = await gateway({
      store: { path: folderFrom(fixture) },
      consumers: consumersNamed('ann', 'bob'),
      agents: { echo: { url, security: API_KEY_SECURITY } },
    });
    const call = (who, method, params) => answerTo(gw.agentUrl('echo'), method, params, as(who));
    const listed = async (who, params = {}) => (await call(who, 'ListTasks', params)).result.tasks.map(({ id }) => id);

    expect([await gw.metric('tasks_open'), await gw.metric('tasks_open', { state: 'input_required' })]).toEqual([1, 1]);
    expect(await listed('ann')).toEqual(Array.from({ length: 30 }, (_, nth) => `ann-${29 - nth}`));
    expect((await listed('bob')).sort()).toEqual(['bob-0', 'bob-1', 'bob-2']);
    expect(await listed('ann', { contextId: 'context-of-ann-7' })).toEqual(['ann-7']);
    for (const [who, verdict] of Object.entries({ bob: 'TASK_NOT_FOUND', ann: 'ok' })) {
      expect((await call(who, 'GetTask', { id: 'ann-29' })).verdict).toBe(verdict);
      expect((await call(who, 'SendMessage', saying('hi', { contextId: 'context-of-ann-29' }))).verdict).toBe(verdict);
    }
  });

  it("has its webhook, the waiting notification and the card's security", async () => {
    stopClock(WRITTEN_AT);
    const database = embeddedDatabase(folderFrom(fixture));
    const push = new EmbeddedPushStore(database);
    const [{ id }] = await push.ofTask('echo', 'bob-2');
    const { body } = await push.notification(id, 0);
    expect(JSON.parse(body).statusUpdate.status.state).toBe('TASK_STATE_FAILED');
    expect(await push.due(WRITTEN_AT + 60_000, 10)).toEqual([id]);
    expect(await push.backlog('echo')).toBeGreaterThanOrEqual(body.length);
    expect(await embeddedKeyValueStore(database).read('card-security:echo')).toContain('X-API-Key');
  });
});

it('makes of a journal exactly what version 0.1.0 made of it, even if the first try is killed', async () => {
  const folder = folderFrom('killed');
  // The format is encoded last, after the journal has been applied and emptied.
  const killer = `const encode = JSON.stringify;
    JSON.stringify = (...args) => args.length === 1 && args[0] === 1 ? process.kill(process.pid, 'SIGKILL') : encode(...args);`;
  const [listen, admin] = [await freePort(), await freePort()].map((port) => `127.0.0.1:${port}`);
  const config = fileOf({ listen, admin: { listen: admin }, store: { path: folder }, agents: {} });
  const args = [
    '--import',
    `data:text/javascript,${encodeURIComponent(killer)}`,
    await builtBinary(),
    '--config',
    config,
  ];
  expect(await launch(process.execPath, args).exited).toBe('SIGKILL');
  expect([formatOf(folder), existsSync(join(folder, 'lock.mdb'))]).toEqual([2, true]);

  const expected = await tasksIn(folderFrom('stopped'));
  expect(expected).toHaveLength(232);
  expect(await tasksIn(folder)).toEqual(expected);
  expect(formatOf(folder)).toBe(1);
});

it('goes back to the last flushed commit when a power cut tore the next one of version 0.1.0', async () => {
  const folder = folderFrom('killed');
  const file = join(folder, 'data.mdb');
  const bytes = readFileSync(file);
  const [ROOT, TRANSACTION, BOOT] = [136, 152, 160];
  const [older, newer] = [bytes.subarray(0, 168), bytes.subarray(4096, 4096 + 168)].sort(
    (a, b) => a.readUInt32LE(TRANSACTION) - b.readUInt32LE(TRANSACTION),
  );
  // The next header reached the disk in an earlier boot, and the page that it points to did not.
  newer.copy(older, 24, 24);
  older.writeUInt32LE(newer.readUInt32LE(TRANSACTION) + 1, TRANSACTION);
  older.writeUInt32LE(1_000, ROOT);
  for (const header of [older, newer]) header.writeBigInt64LE(1n, BOOT);
  writeFileSync(file, bytes);
  expect(await tasksIn(folder)).toEqual(await tasksIn(folderFrom('stopped')));
});
