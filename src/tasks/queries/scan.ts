import { setImmediate as nextTurn } from 'node:timers/promises';
import { Refusal } from '../../model/refusal.js';
import type { Lifecycle, TaskRecord } from '../lifecycle/records.js';
import { readTask } from '../storage/format.js';
import { nameOf } from '../storage/keys.js';
import type { TaskStore } from '../storage/store.js';

const AGENTS_AT_ONCE = 25;
const FILTERED_BATCH = 250;

interface Found {
  readonly agent: string;
  readonly task: TaskRecord;
  readonly lifecycle: Lifecycle;
  /** Sorts tasks by their last status, across agents. */
  readonly position: string;
}

interface Scan {
  readonly agents: readonly string[];
  readonly indexes: readonly string[];
  readonly from?: string;
  /** Only tasks after this position. */
  readonly after?: string;
  readonly limit: number;
  readonly matches?: (task: TaskRecord, lifecycle: Lifecycle, agent: string) => boolean;
  /** The most records to look at. */
  readonly budget: number;
}

interface Candidate {
  readonly agent: string;
  readonly index: string;
  readonly member: string;
  readonly position: string;
}

/** Merges indexes, newest first. `next` is the position to go on from, if there may be more. */
export async function scan(store: TaskStore, query: Scan): Promise<{ found: Found[]; next?: string }> {
  const found: Found[] = [];
  let { after } = query;
  for (let examined = 0; examined < query.budget; ) {
    const size = examined === 0 ? Math.min(query.limit + 1, FILTERED_BATCH) : FILTERED_BATCH;
    const candidates = await newest(store, query, after, size);
    for (const next of await load(store, candidates)) {
      if (query.matches && !query.matches(next.task, next.lifecycle, next.agent)) continue;
      if (found.length === query.limit) return { found, next: found.at(-1)?.position };
      found.push(next);
    }
    if (candidates.length < size) return { found };
    examined += size;
    after = candidates.at(-1)?.position;
  }
  return { found, next: after };
}

/** Runs over agents a few at a time, letting traffic through in between. */
export async function eachAgent(agents: readonly string[], action: (agent: string) => Promise<void>): Promise<void> {
  for (let start = 0; start < agents.length; start += AGENTS_AT_ONCE) {
    await nextTurn();
    await Promise.all(agents.slice(start, start + AGENTS_AT_ONCE).map(action));
  }
}

async function newest(store: TaskStore, query: Scan, after: string | undefined, size: number): Promise<Candidate[]> {
  let best: Candidate[] = [];
  await eachAgent(query.agents, async (agent) => {
    const from = best[size - 1]?.member ?? query.from;
    // One more, because the member that `after` names sorts just below it.
    const ranges = await store.range(agent, query.indexes, { from, below: after, limit: size + 1, descending: true });
    const candidates = query.indexes.flatMap((index, nth) =>
      (ranges[nth] ?? []).map((member) => ({ agent, index, member, position: `${member}\t${agent}` })),
    );
    if (candidates.length === 0) return;
    best = [...best, ...candidates.filter(({ position }) => after === undefined || position < after)]
      .sort((a, b) => (a.position < b.position ? 1 : -1))
      .slice(0, size);
  });
  return best;
}

async function load(store: TaskStore, candidates: readonly Candidate[]): Promise<Found[]> {
  const found: Found[] = [];
  const agents = [...new Set(candidates.map(({ agent }) => agent))];
  await eachAgent(agents, async (agent) => {
    const own = candidates.filter((candidate) => candidate.agent === agent);
    const names = own.map(({ member }) => nameOf(member));
    const texts = await store.read(agent, names);
    const orphans = own.filter(({ position }, nth) => {
      const task = readTask(texts[nth]);
      if (task?.lifecycle) found.push({ agent, task, lifecycle: task.lifecycle, position });
      return !task;
    });
    // A record that expired while no gateway ran has left its entries behind.
    if (orphans.length > 0) await store.commit(agent, { writes: [], leave: orphans, join: [], keepMs: 0 });
  });
  return found.sort((a, b) => (a.position < b.position ? 1 : -1));
}

export function toCursor(position: string): string {
  return Buffer.from(position).toString('base64url');
}

export function fromCursor(cursor: string | undefined): string | undefined {
  if (!cursor) return undefined;
  const position = Buffer.from(cursor, 'base64url').toString();
  if (/^\d{13}t:[ -~]{1,160}\t[^\t]{1,255}$/.test(position)) return position;
  throw new Refusal('INVALID_PARAMS', 'This page token did not come from this gateway. List again from the first page');
}
