import { hash, randomUUID } from 'node:crypto';
import { addressKey } from '../../model/client-key.js';
import { keysUnder, type OrderedStore } from '../../model/ordered-store.js';
import { Refusal } from '../../model/refusal.js';
import { type Logger, messageOf } from '../../util/logger.js';
import { AUDIT_KINDS, type AuditKind, type AuditRecord } from '../api/schemas/action.js';

const DAY_MS = 86_400_000;
const MINUTE_MS = 60_000;
/** Of actions, and again of looks. Nothing is dropped to make room, so nobody can push a record out. */
const DAILY = { each: 1_000, all: 20_000 };
/** Addresses that get a record of their own from one gateway. The rest are summed as one. */
const ADDRESSES = { aMinute: 20, aDay: 5_000 };
const OTHER_ADDRESSES = '(others)';
const MAX_UNWRITTEN_SUMS = 1_000;
const PRUNE_BATCH = 500;

/** Who is signed in to the admin listener. */
export interface Actor {
  readonly name: string;
  readonly address: string;
  readonly isOperator: boolean;
}

type Entry = Pick<AuditRecord, 'action' | 'agent' | 'target' | 'note'>;

const stamp = (at: number) => String(Math.max(0, at)).padStart(14, '0');
const startOf = (at: number, periodMs: number) => stamp(at - (at % periodMs));
const prefixOf = (kind: AuditKind) => `audit/${kind}/`;

/** What operators did, who saw content, and who failed to sign in. Keys sort by kind, then by time. */
export class AuditLog {
  readonly #store: OrderedStore;
  readonly #retention: () => number;
  readonly #log: Logger;
  readonly #daily: typeof DAILY;
  /** Failed sign-ins that are not yet stored, by key. */
  readonly #sums = new Map<string, number>();
  #named = { day: '', today: 0, minute: '', addresses: new Set<string>() };
  #sequence = 0;

  constructor(store: OrderedStore, retention: () => number, log: Logger, daily = DAILY) {
    this.#store = store;
    this.#retention = retention;
    this.#log = log;
    this.#daily = daily;
  }

  /**
   * Resolves once the record is stored, and otherwise rejects with a Refusal. The function that it gives adds how the
   * action ended, and never rejects.
   */
  async record(actor: Actor, entry: Entry): Promise<(result: string) => Promise<void>> {
    const kind = entry.action === 'read_reason' ? 'look' : 'action';
    const record = { at: Date.now(), actor: actor.name, address: actor.address, ...entry };
    const unique = `${stamp(this.#sequence++).slice(-6)}${randomUUID().slice(0, 8)}`;
    const key = `${prefixOf(kind)}${stamp(record.at)}/${unique}`;
    try {
      await this.#count(kind, actor, record.at);
      await this.#store.write({ [key]: JSON.stringify(record) });
    } catch (error) {
      if (error instanceof Refusal) throw error;
      const message =
        'This is refused, because its audit record cannot be stored. Run a2a-gateway doctor to test the store.';
      throw new Refusal('OVERLOADED', message, { detail: messageOf(error) });
    }
    this.#log.info({ ...record, at: undefined }, 'audit');
    return (result) =>
      this.#store
        .write({ [key]: JSON.stringify({ ...record, result }) })
        .catch((error) => this.#log.error({ result, problem: messageOf(error) }, "an action's result was not stored"));
  }

  /** Only counts, so that a flood costs the store no more than a trickle. */
  signInFailed(from: string, now = Date.now()): void {
    const [day, minute] = [startOf(now, DAY_MS), startOf(now, MINUTE_MS)];
    if (this.#named.minute !== minute) {
      this.#named = { day, today: this.#named.day === day ? this.#named.today : 0, minute, addresses: new Set() };
    }
    const { addresses } = this.#named;
    const address = encodeURIComponent(addressKey(from).slice(0, 64));
    if (!addresses.has(address) && addresses.size < ADDRESSES.aMinute && this.#named.today < ADDRESSES.aDay) {
      addresses.add(address);
      this.#named.today++;
    }
    this.#addToSum(`${prefixOf('sign_in')}${minute}/${addresses.has(address) ? address : OTHER_ADDRESSES}`, 1);
  }

  /** Stores the failed sign-ins. Those that cannot be stored wait for the next time. */
  async flush(): Promise<void> {
    const sums = [...this.#sums];
    this.#sums.clear();
    await Promise.all(sums.map(([key, count]) => this.#store.add(key, count).catch(() => this.#addToSum(key, count))));
  }

  /** The latest first. */
  async list({ kind, limit, cursor }: { kind?: AuditKind; limit: number; cursor?: string }) {
    await this.flush();
    const oldest = stamp(Date.now() - this.#retention());
    const lists = (kind ? [kind] : AUDIT_KINDS).map(async (one) => {
      const prefix = prefixOf(one);
      const to = cursor ? prefix + cursor : keysUnder(prefix).to;
      const entries = await this.#store.list({ from: prefix + oldest, to }, limit + 1);
      return entries.map(([key, text]) => recordOf(one, key.slice(prefix.length), text));
    });
    const all = (await Promise.all(lists)).flat().sort((a, b) => (a.id < b.id ? 1 : -1));
    return { records: all.slice(0, limit), next: all.length > limit ? all[limit - 1]?.id : undefined };
  }

  /** Removes some of what is past its time, and resolves to whether there may be more. */
  async prune(now = Date.now()): Promise<boolean> {
    const ranges = [
      ...AUDIT_KINDS.map(prefixOf).map((from) => ({ from, to: from + stamp(now - this.#retention()) })),
      { from: 'count/', to: `count/${startOf(now - DAY_MS, DAY_MS)}` },
    ];
    const expired = (await Promise.all(ranges.map((range) => this.#store.list(range, PRUNE_BATCH)))).flat();
    if (expired.length > 0) await this.#store.write(Object.fromEntries(expired.map(([key]) => [key, undefined])));
    return expired.length >= PRUNE_BATCH;
  }

  async #count(kind: AuditKind, { name }: Actor, at: number): Promise<void> {
    const key = `count/${startOf(at, DAY_MS)}/${kind}`;
    const { each, all } = this.#daily;
    const full = (who: string) =>
      new Refusal('RATE_LIMITED', `This is refused, because ${who}. The count starts again at midnight UTC.`);
    if ((await this.#store.add(`${key}/${hash('sha256', name)}`, 1)) > each) {
      throw full(`the audit log takes ${each} ${kind}s a day from ${name}`);
    }
    if ((await this.#store.add(key, 1)) > all) throw full(`the audit log takes ${all} ${kind}s a day in all`);
  }

  #addToSum(key: string, count: number): void {
    const sum = this.#sums.get(key);
    if (sum !== undefined || this.#sums.size < MAX_UNWRITTEN_SUMS) this.#sums.set(key, (sum ?? 0) + count);
  }
}

function recordOf(kind: AuditKind, id: string, text: string): AuditRecord {
  if (kind !== 'sign_in') return { id, ...JSON.parse(text) };
  const [minute, address = ''] = id.split('/');
  return {
    id,
    at: Number(minute),
    action: 'failed_sign_in',
    address: decodeURIComponent(address),
    count: Number(text),
  };
}
