import { accessSync, constants, existsSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import type { StoreSettings } from '../../config/settings.js';
import type { KeyValueStore } from '../../model/key-value-store.js';
import { messageOf } from '../../model/logger.js';
import { openEmbedded } from '../../stores/embedded/database.js';
import { embeddedNoteReader } from '../../stores/embedded/notes.js';
import { connectRedis } from '../../stores/redis/connection.js';
import { redisNotes } from '../../stores/redis/notes.js';
import { adviceFrom, type Checked, error, type Finding, warning } from './finding.js';
import { SILENT } from './patient.js';

export interface StoreReport extends Checked {
  readonly kind: 'embedded' | 'redis';
  readonly location: string;
  /** False for an embedded store that no gateway has made yet. */
  readonly exists: boolean;
}

/** The store, opened to be read and never written. One that cannot be read holds no notes, and has a finding. */
export interface StoreVisit {
  readonly report: StoreReport;
  readonly readNote: KeyValueStore['read'];
  close(): Promise<void>;
}

const CLOSED = { readNote: async () => undefined, close: async () => {} };

export async function visitStore(settings: StoreSettings): Promise<StoreVisit> {
  return settings.redis ? visitRedis(settings, settings.redis) : visitFolder(settings.path ?? resolve('.a2a-gateway'));
}

function assertWritable(path: string): void {
  let nearest = path;
  while (!existsSync(nearest)) nearest = dirname(nearest);
  if (!statSync(nearest).isDirectory()) throw new Error(`${nearest} is not a folder`);
  accessSync(nearest, constants.W_OK);
}

function visitFolder(path: string): StoreVisit {
  const file = join(path, 'data.mdb');
  const exists = existsSync(file);
  const reportOf = (...findings: Finding[]): StoreReport => ({ kind: 'embedded', location: path, exists, findings });
  try {
    assertWritable(path);
    if (!exists) return { ...CLOSED, report: reportOf() };
    accessSync(file, constants.W_OK);
    const root = openEmbedded(path, { readOnly: true });
    return { report: reportOf(), readNote: embeddedNoteReader(root), close: () => root.close() };
  } catch (thrown) {
    const { message, remedy } = adviceFrom(messageOf(thrown), 'Set `store.path` to a folder that this user may write.');
    return { ...CLOSED, report: reportOf(error({ message: `The store is unusable. ${message}`, remedy })) };
  }
}

async function visitRedis(settings: StoreSettings, urls: readonly string[]): Promise<StoreVisit> {
  const location = urls
    .map((url) => new URL(url))
    .map(({ protocol, host, pathname }) => `${protocol}//${host}${pathname}`);
  const reportOf = (findings: Finding[]): StoreReport => ({
    kind: 'redis',
    location: location.join(', '),
    exists: true,
    findings,
  });
  const connection = connectRedis(settings, SILENT);
  await connection.ready;
  try {
    if (connection.problem) throw new Error(connection.problem);
    // The gateway does all its work in scripts, which an ACL can forbid.
    await connection.script('return redis.call("exists", KEYS[1])')([`${connection.prefix}doctor`], []);
    const findings = serverFindings(await connection.client.info().catch(() => ''));
    return { report: reportOf(findings), readNote: redisNotes(connection).read, close: () => connection.close() };
  } catch (thrown) {
    await connection.close();
    const fallback = 'Check that Redis is running at `store.redis`, and lets this user run scripts on `store.prefix`.';
    const { message, remedy } = adviceFrom(`Redis cannot be used: ${messageOf(thrown)}`, fallback);
    return { ...CLOSED, report: reportOf([error({ message, remedy })]) };
  }
}

function serverFindings(info: string): Finding[] {
  const field = (name: string) => new RegExp(`^${name}:(\\S+)`, 'm').exec(info)?.[1];
  if (field('role') === 'slave') {
    const remedy = 'Put the master in `store.redis`, or use `store.sentinel`.';
    return [error({ message: 'This Redis is a replica, so nothing can be written to it.', remedy })];
  }
  const policy = field('maxmemory_policy') ?? 'noeviction';
  if (policy === 'noeviction' || field('maxmemory') === '0') return [];
  const message = `When it is full, Redis evicts keys (${policy}), and tasks would lose their owners.`;
  return [warning({ message, remedy: 'Set `maxmemory-policy noeviction` in Redis.' })];
}
