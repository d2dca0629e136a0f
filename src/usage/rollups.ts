import { randomBytes } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { ANONYMOUS_NAME } from '../model/caller.js';
import type { Charge } from '../model/usage.js';
import { CHARGES, readCharge } from '../tasks/storage/charges.js';
import type { Entry, RecordText, TaskStore } from '../tasks/storage/store.js';
import { type Budget, spendingNames, withCharges } from './budgets.js';
import { addFigures, DayTable, NO_TEAM, parseRecord, type Row, readRows } from './day-table.js';

/** Roll-ups are kept in the task store under this name, which no agent can have. */
export const USAGE = '_usage';
export const DAY_MS = 86_400_000;
/** Thirteen whole months, whichever they are, and the month under way. */
const KEPT_DAYS = 428;
const KEEP_MS = (KEPT_DAYS + 1) * DAY_MS;
/** Members are `DATE AGENT` for each day's table, and `DATE NAME` for each record of spending, by its last charge. */
const DAYS = 'days';
const SPENDERS = 'spenders';
const MAX_CHARGES = 200;
const MAX_TRIES = 30;
const REMEMBERED_BATCHES = 32;
const READ_AT_ONCE = 16;

/** Counts that only this process has, by agent and then by day. */
export interface Batch {
  readonly id: string;
  readonly counts: ReadonlyMap<string, ReadonlyMap<number, DayTable>>;
}

/** What was last added for an agent: the latest batches, and the charges that may still be in its index. */
type Head = [batches: string[], charges: string[]];

export const dayOf = (at: number) => Math.floor(at / DAY_MS);
export const dateOf = (day: number) => new Date(day * DAY_MS).toISOString().slice(0, 10);
export const newBatch = (counts: Batch['counts']): Batch => ({ id: randomBytes(6).toString('base64url'), counts });

const headName = (agent: string) => `head:${agent}`;
const tableName = (member: string) => `day:${member}`;
const lastChargeDate = (text: RecordText) => dateOf(dayOf(parseRecord<number[][]>(text)?.[0]?.[0] ?? 0));

/** The stored sums of usage. Any gateway may add any charge, and each is added once. */
export class Rollups {
  readonly #store: TaskStore;

  constructor(store: TaskStore) {
    this.#store = store;
  }

  /** Adds a batch and its agents' charges. It may be repeated after a failure. Resolves to the agents that have more. */
  async add(batch: Batch, budgets: readonly Budget[]): Promise<string[]> {
    for (let tries = 1; tries <= MAX_TRIES; tries++) {
      const unfinished = await this.#tryToAdd(batch, budgets);
      if (unfinished) return unfinished;
      await delay(Math.random() * 4 * tries);
    }
    throw new Error(`the roll-ups changed ${MAX_TRIES} times while they were being written`);
  }

  async hasCharges(agent: string): Promise<boolean> {
    return (await this.#store.range(agent, [CHARGES], { limit: 1 })).flat().length > 0;
  }

  /** Every row from one day to another, both included. */
  async *rows(
    from: number,
    to: number,
    onlyAgent?: string,
  ): AsyncGenerator<{ day: string; agent: string; rows: Iterable<Row> }> {
    for (let start = dateOf(from); ; ) {
      const [members = []] = await this.#store.range(USAGE, [DAYS], {
        from: start,
        below: dateOf(to + 1),
        limit: 1000,
      });
      if (members.length === 0) return;
      start = `${members.at(-1)}!`;
      const wanted = members.filter((member) => onlyAgent === undefined || member.slice(11) === onlyAgent);
      while (wanted.length > 0) {
        const some = wanted.splice(0, READ_AT_ONCE);
        const texts = await this.#store.read(USAGE, some.map(tableName));
        for (const [nth, member] of some.entries())
          yield { day: member.slice(0, 10), agent: member.slice(11), rows: readRows(texts[nth]) };
      }
    }
  }

  /** Deletes what is older than KEPT_DAYS. */
  async prune(): Promise<void> {
    const range = { below: dateOf(dayOf(Date.now()) - KEPT_DAYS), limit: READ_AT_ONCE };
    for (const index of [DAYS, SPENDERS]) {
      for (;;) {
        const [members = []] = await this.#store.range(USAGE, [index], range);
        if (members.length === 0) break;
        const names = members.map((member) => (index === DAYS ? tableName(member) : member.slice(11)));
        const texts = await this.#store.read(USAGE, names);
        const writes = names
          .map((name, nth) => ({ name, expected: texts[nth], text: undefined }))
          .filter(({ expected }) => index === DAYS || lastChargeDate(expected) < range.below);
        const leave = members.map((member) => ({ index, member }));
        await this.#store.commit(USAGE, { writes, leave, join: [], keepMs: KEEP_MS, frees: true });
      }
    }
  }

  /**
   * A Cluster cannot change an agent's charges and the roll-ups in one step. So the agent's head, which is read first,
   * lists the charges that were added, and they leave the index before the head is replaced.
   */
  async #tryToAdd({ id, counts }: Batch, budgets: readonly Budget[]): Promise<string[] | undefined> {
    const agents = [...counts.keys()];
    const heads = await this.#store.read(USAGE, agents.map(headName));
    const tables = new Map<string, DayTable>();
    const spending = new Map<string, [string, Charge][]>();
    const tableOf = (agent: string, day: number) => {
      const member = `${dateOf(day)} ${agent}`;
      return tables.get(member) ?? (tables.set(member, new DayTable()).get(member) as DayTable);
    };

    const taken = await Promise.all(
      agents.map(async (agent, nth) => {
        const [batches, added] = parseRecord<Head>(heads[nth]) ?? [[], []];
        await this.#removeCharges(agent, added);
        const [members = []] = await this.#store.range(agent, [CHARGES], { limit: MAX_CHARGES });
        if (!batches.includes(id)) for (const [day, table] of counts.get(agent) ?? []) tableOf(agent, day).add(table);
        for (const charge of members.map(readCharge)) {
          const { at, payer, input, output, cost, unpriced, isFirst } = charge;
          const figures = tableOf(agent, dayOf(at)).figuresOf(payer.team ?? NO_TEAM, payer.name ?? ANONYMOUS_NAME);
          const tokens = { inputTokens: input, outputTokens: output, unpricedTokens: unpriced };
          addFigures(figures, { ...tokens, cost, reported: Number(isFirst) });
          for (const name of spendingNames(payer, budgets))
            spending.set(name, [...(spending.get(name) ?? []), [agent, charge]]);
        }
        const head: Head = [[...batches.slice(1 - REMEMBERED_BATCHES), id], members];
        const write = { name: headName(agent), expected: heads[nth], text: JSON.stringify([1, head]) };
        return { agent, members, write };
      }),
    );
    if (tables.size === 0) return [];

    const texts = [...(await this.#store.read(USAGE, [...Array.from(tables.keys(), tableName), ...spending.keys()]))];
    const writes = taken.map(({ write }) => write);
    const [leave, join]: [Entry[], Entry[]] = [[], []];
    for (const [member, more] of tables) {
      const expected = texts.shift();
      const table = DayTable.read(expected);
      table.add(more);
      writes.push({ name: tableName(member), expected, text: table.toString() });
      if (expected === undefined) join.push({ index: DAYS, member });
    }
    for (const [name, charges] of spending) {
      const expected = texts.shift();
      const text = withCharges(expected, charges, budgets, Date.now());
      writes.push({ name, expected, text });
      if (expected) leave.push({ index: SPENDERS, member: `${lastChargeDate(expected)} ${name}` });
      join.push({ index: SPENDERS, member: `${lastChargeDate(text)} ${name}` });
    }
    if ((await this.#store.commit(USAGE, { writes, leave, join, keepMs: KEEP_MS })) !== 'done') return undefined;
    await Promise.all(taken.map(({ agent, members }) => this.#removeCharges(agent, members)));
    return taken.filter(({ members }) => members.length === MAX_CHARGES).map(({ agent }) => agent);
  }

  async #removeCharges(agent: string, members: readonly string[]): Promise<void> {
    if (members.length === 0) return;
    const leave = members.map((member) => ({ index: CHARGES, member }));
    await this.#store.commit(agent, { writes: [], leave, join: [], keepMs: KEEP_MS, frees: true });
  }
}
