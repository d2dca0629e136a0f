import { spawnSync } from 'node:child_process';
import { chmodSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { open } from 'lmdb';
import { expect, test } from 'vitest';
import { fileOf } from '../../cards/support.js';
import { builtBinary } from '../../support/build.js';
import { cleanUp, tempFolder } from '../../support/cleanup.js';
import { freePort } from '../../support/http.js';
import { launch, program } from '../../support/programs.js';
import { embeddedDatabase } from '../../tasks/stores.js';

const RESTORE = 'restore the folder from a backup';
const AS_PROCESS_1 = ['unshare', '--map-root-user', '--pid', '--fork', '--kill-child'];
const hasNamespaces = spawnSync('unshare', ['--map-root-user', '--pid', '--mount', '--fork', 'true']).status === 0;

async function usedStore() {
  const path = tempFolder();
  const database = embeddedDatabase(path);
  await database.batch(() => Array.from({ length: 500 }, (_, nth) => database.tasks.put(`a\t${nth}`, 'x'.repeat(400))));
  await database.close();
  return path;
}

/** `wrapper` is a command that runs the rest of the line. */
async function start(command, path, wrapper = []) {
  const [listen, admin] = [await freePort(), await freePort()].map((port) => `127.0.0.1:${port}`);
  const config = fileOf({ listen, admin: { listen: admin }, store: { path }, agents: {} });
  const [first, ...rest] = [...wrapper, process.execPath, await builtBinary(), ...command, '--config', config];
  return launch(first, rest);
}

async function doctorOn(path, wrapper?) {
  const doctor = await start(['doctor', '--json'], path, wrapper);
  const code = await doctor.exited;
  const lines = JSON.parse(doctor.stdout).store.findings.map((it) => `${it.level}: ${it.message} ${it.remedy}`);
  return { code, lines };
}

async function expectRefusal(path, says, { wrapper = [], level = 'error' } = {}) {
  const serve = await start(['serve'], path, wrapper);
  expect(await serve.exited).toBe(1);
  const line = `the store at ${path} ${says}.*`;
  expect(serve.stderr).toMatch(new RegExp(`^${line}\n$`));
  const lines = [expect.stringMatching(new RegExp(`^${level}: ${line}$`, 'i'))];
  expect(await doctorOn(path, wrapper)).toEqual({ code: level === 'error' ? 1 : 0, lines });
}

test.each([
  ['cut to half', (bytes) => bytes.subarray(0, bytes.length / 2), 'cut short'],
  ['cut to 0 bytes', () => '', 'cut short, at 0 bytes'],
  ['replaced by garbage', () => 'not a database '.repeat(2_000), 'not an LMDB file'],
  ['overwritten in the middle', (bytes) => bytes.fill(7, bytes.length / 2, bytes.length / 2 + 40_000), 'overwritten'],
])('data.mdb %s is refused, and left as it is', async (_, damage, cause) => {
  const path = await usedStore();
  const file = join(path, 'data.mdb');
  const damaged = Buffer.from(damage(readFileSync(file)));
  writeFileSync(file, damaged);
  await expectRefusal(path, `is damaged .*${cause}.*${RESTORE}`);
  expect(readFileSync(file).equals(damaged)).toBe(true);
});

test('a newer format is refused', async () => {
  const path = await usedStore();
  const root = open({ path, noSubdir: false });
  await root.openDB({ name: 'meta', encoding: 'json' }).put('format', 3);
  await root.close();
  await expectRefusal(path, 'has format 3 and this gateway reads up to format 2. upgrade a2a-gateway');
});

test('a damaged lock file is named', async () => {
  const path = await usedStore();
  writeFileSync(join(path, 'gateway.lock'), 'not a lock '.repeat(2_000));
  await expectRefusal(path, 'has a damaged lock .* remove gateway.lock');
});

test('a folder that version 0.1.0 holds, without a lock file, is refused', async () => {
  const path = await usedStore();
  const root = open({ path, noSubdir: false });
  cleanUp(() => root.close());
  root.get('anything');
  const serve = await start(['serve'], path);
  expect(await serve.exited).toBe(1);
  expect(serve.stderr).toContain(`is in use by another gateway (process ${process.pid})`);
});

test.skipIf(!hasNamespaces)(
  'a second container is refused, though both are process 1, until the first is killed',
  async () => {
    const path = await usedStore();
    const first = await start(['serve'], path, AS_PROCESS_1);
    await first.prints(/"listening"/);
    const says = 'is in use by another gateway \\(process 1\\).* set .?store.path.? to another folder';
    await expectRefusal(path, says, { wrapper: AS_PROCESS_1, level: 'warning' });
    await first.stop('SIGKILL');
    await (await start(['serve'], path, AS_PROCESS_1)).prints(/"listening"/);
  },
);

test.skipIf(!program('prlimit'))('a limit on address space is named', async () => {
  const wrapper = ['prlimit', `--as=${2 ** 35}`];
  await expectRefusal(await usedStore(), 'cannot be opened .*memory.* set `ulimit -v` to unlimited', { wrapper });
});

test.skipIf(!hasNamespaces)('a file that this user may not write is named', async () => {
  const path = await usedStore();
  chmodSync(join(path, 'data.mdb'), 0o400);
  // Root could write it all the same, so the gateway runs as an ordinary user who owns the files.
  const wrapper = ['unshare', '--map-user=1000'];
  await expectRefusal(path, 'cannot be opened .*EACCES.*data.mdb.* make the folder and its files writable', {
    wrapper,
  });
});

/** A disk of 2 MB that only the wrapped command sees, with a copy of `from` and no room left. */
function fullDisk(path, from = tempFolder()) {
  const script = `mount -t tmpfs -o size=2m none ${path} && cp -r ${from}/. ${path} && cat /dev/zero 2>/dev/null >${path}/filler; exec "$@"`;
  return ['unshare', '--map-root-user', '--mount', 'sh', '-c', script, 'sh'];
}

test.skipIf(!hasNamespaces)('a full disk is named, and stops only a gateway that has no store yet', async () => {
  const path = tempFolder();
  const says = 'cannot be written \\(No space left on device\\). make room on its disk';
  await expectRefusal(path, says, { wrapper: fullDisk(path) });

  const wrapper = fullDisk(path, await usedStore());
  const serve = await start(['serve'], path, wrapper);
  await serve.prints(/"listening"/);
  expect(serve.stdout).toMatch(new RegExp(`the store at ${path} ${says}`));
  expect(await serve.stop()).toBe(0);
  expect(await doctorOn(path, wrapper)).toEqual({ code: 1, lines: [expect.stringMatching(new RegExp(says, 'i'))] });
});

test('doctor makes no file in a restored folder', async () => {
  const path = join(tempFolder(), 'restored');
  mkdirSync(path);
  writeFileSync(join(path, 'data.mdb'), readFileSync(join(await usedStore(), 'data.mdb')));
  expect(await doctorOn(path)).toEqual({ code: 0, lines: [] });
  expect(readdirSync(path)).toEqual(['data.mdb']);
});

test('doctor and a second gateway neither disturb nor misjudge a store that is being written', async () => {
  const path = tempFolder();
  const database = embeddedDatabase(path);
  let [written, isDone] = [0, false];
  const writer = async () => {
    while (!isDone) await database.batch(() => database.tasks.put(`${Math.sin(written++)}`, 'x'.repeat(400)));
  };
  const writers = Promise.all(Array.from({ length: 20 }, writer));
  await expectRefusal(path, 'is in use by another gateway', { level: 'warning' }).finally(() => {
    isDone = true;
  });
  await writers;
  expect(database.tasks.getKeysCount()).toBe(written);
});
