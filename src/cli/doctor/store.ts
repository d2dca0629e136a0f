import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Advice } from '../../cards/advice.js';
import type { StoreSettings } from '../../config/settings.js';
import type { KeyValueStore } from '../../model/key-value-store.js';
import type { StoredValue } from '../../stores/embedded/database.js';
import {
  checkAddressSpace,
  checkDataFile,
  checkFolder,
  DATA_FILE,
  heldByGateway,
  type StoreError,
  storeError,
} from '../../stores/embedded/folder.js';
import { unexpiredText } from '../../stores/embedded/key-value-store.js';
import { folderOf } from '../../stores/open.js';
import { RedisConnection } from '../../stores/redis/connection.js';
import { redisKeyValueStore } from '../../stores/redis/key-value-store.js';
import { messageOf, SILENT } from '../../util/logger.js';
import { adviceFrom, type Checked, error, type Finding, sentence, warning } from './finding.js';

export interface StoreReport extends Checked {
  readonly kind: 'embedded' | 'redis';
  readonly location: string;
  /** False for an embedded store that no gateway has made yet. */
  readonly exists: boolean;
}

/** The store, opened to be read and never written. One that cannot be read holds no values, and has a finding. */
interface StoreCheck {
  readonly report: StoreReport;
  readonly readValue: KeyValueStore['read'];
  close(): Promise<void>;
}

const IF_HELD = 'To start a second gateway, set `store.path` to another folder, or share a `store.redis`.';
const CLOSED = { readValue: async () => undefined, close: async () => {} };

export async function checkStore(settings: StoreSettings): Promise<StoreCheck> {
  return settings.redis ? checkRedis(settings, settings.redis) : checkEmbedded(folderOf(settings));
}

async function checkEmbedded(path: string): Promise<StoreCheck> {
  const exists = existsSync(join(path, DATA_FILE));
  const findings: Finding[] = [];
  const report: StoreReport = { kind: 'embedded', location: path, exists, findings };
  try {
    const diskFull = checkFolder(path);
    if (diskFull) findings.push(error(adviceOf(diskFull)));
    await checkAddressSpace();
    const keyValues = checkDataFile(path, Infinity, (file) => file.entries<StoredValue>('notes'));
    const held = await heldByGateway(path);
    // Not an error, since that gateway may well be the one that this config is for.
    if (held) findings.push(warning({ message: adviceOf(held).message, remedy: IF_HELD }));
    return { ...CLOSED, report, readValue: async (name) => unexpiredText(keyValues?.get(name)) };
  } catch (thrown) {
    findings.push(error(adviceOf(storeError(path, 'cannot be opened', thrown))));
    return { ...CLOSED, report };
  }
}

function adviceOf({ problem, remedy }: StoreError): Advice {
  return { message: sentence(problem), remedy: sentence(remedy) };
}

async function checkRedis(settings: StoreSettings, urls: readonly string[]): Promise<StoreCheck> {
  const location = urls
    .map((url) => new URL(url))
    .map(({ protocol, host, pathname }) => `${protocol}//${host}${pathname}`);
  const reportOf = (findings: Finding[]): StoreReport => ({
    kind: 'redis',
    location: location.join(', '),
    exists: true,
    findings,
  });
  const connection = new RedisConnection(settings, SILENT);
  await connection.ready;
  try {
    if (connection.problem) throw new Error(connection.problem);
    // The gateway does all its work in scripts, which an ACL can forbid.
    await connection.script('return redis.call("exists", KEYS[1])')([`${connection.prefix}doctor`], []);
    const findings = serverFindings(await connection.client.info().catch(() => ''));
    return {
      report: reportOf(findings),
      readValue: redisKeyValueStore(connection).read,
      close: () => connection.close(),
    };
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
