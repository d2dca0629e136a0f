import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Book, Shelf } from './book.js';
import { abandonment, type Decision, rewatched } from './decisions.js';
import { type Draft, Folio } from './folio.js';
import { NewerFormatError } from './format.js';
import {
  DUE_CLOSED,
  DUE_OPEN,
  HAS_OWNERS,
  isTaskName,
  keyOf,
  nameOf,
  OPEN_STATES,
  STUCK,
  timeKey,
  timeOf,
} from './keys.js';
import { indexesOfStates } from './lists.js';
import { boundOwnerRecords } from './owner-records.js';
import { isOpen, isOwnerRecord, keepsOwner, toOwnerRecord, toTaskOwnerRecord } from './records.js';
import { scan } from './scan.js';
import { backstop, canAsk, contextExpiry, dueTime, type Timing, taskExpiry } from './schedule.js';
import type { Entry } from './store.js';

const BATCH = 100;
/** One batch is deleted in each turn of the event loop, and a busy turn adds several hundred records. */
const MAX_DELETIONS = 1_000;
const BATCHES_PER_TURN = 50;

export interface Sweep {
  readonly book: Book;
  readonly agent: Shelf;
  /** Starts a follow-up, or says that there is no room for one. Unset for an agent that has left the config. */
  readonly followUp?: (folio: Folio) => boolean;
  readonly maxOwnerRecords: number;
  stopped(): boolean;
}

/** Does what is due for one agent, and returns when something next is. */
export async function sweep(job: Sweep): Promise<number> {
  const heads = await job.book.store.range(job.agent.name, [DUE_OPEN, DUE_CLOSED, HAS_OWNERS.index], { limit: 1 });
  if (!job.book.hasOwners.get(job.agent.name)) job.book.hasOwners.set(job.agent.name, heads[2]?.length === 1);
  const dueAt = (nth: number) => (heads[nth]?.[0] === undefined ? Infinity : timeOf(heads[nth][0]));
  const now = Date.now();
  if (dueAt(0) <= now) await sweepIndex(job, DUE_OPEN, Infinity);
  // A long backlog of deletions is taken in turns with the follow-ups.
  if (dueAt(1) <= now) await sweepIndex(job, DUE_CLOSED, job.followUp ? BATCHES_PER_TURN : Infinity);
  return Math.min(dueAt(0), dueAt(1));
}

async function sweepIndex(job: Sweep, index: string, batches: number): Promise<void> {
  const { book, agent } = job;
  const below = timeKey(Date.now() + 1);
  let from: string | undefined;
  for (let batch = 0; batch < batches && !job.stopped(); batch++) {
    const limit = index === DUE_CLOSED ? Math.min(BATCH * 2 ** batch, MAX_DELETIONS) : BATCH;
    const [members = []] = await book.store.range(agent.name, [index], { from, below, limit });
    if (members.length === 0 || !(await sweepBatch(job, index, members)) || members.length < limit) return;
    from = `${members.at(-1)} `;
    await nextTurn();
  }
}

/** False when follow-ups have to wait for room. */
async function sweepBatch(
  { book, agent, followUp, maxOwnerRecords }: Sweep,
  index: string,
  members: string[],
): Promise<boolean> {
  const texts = await book.store.read(agent.name, members.map(nameOf));
  const now = Date.now();
  const draft: Draft = { writes: [], leave: [], join: [] };
  const orphans: Entry[] = [];
  const decisions: Decision[] = [];
  let room = true;
  for (const [nth, member] of members.entries()) {
    const folio = open(nameOf(member), texts[nth]);
    const record = folio?.task ?? folio?.context;
    if (folio && record?.dueAt !== timeOf(member)) orphans.push({ index, member });
    if (!folio || record?.dueAt !== timeOf(member)) continue;
    const decision = decide(folio, agent.tasks, now);
    if (decision === 'ask') {
      if (followUp) room &&= followUp(folio);
    } else if (followUp || !decision.task || isOwnerRecord(decision.task)) {
      book.markOwners(agent.name, decision, folio.draft(decision, draft));
      decisions.push(decision);
    }
  }

  const keepMs = backstop(agent.tasks);
  if (draft.writes.length > 0 && (await book.store.commit(agent.name, { ...draft, keepMs })) === 'done') {
    for (const { tally } of decisions) if (tally && followUp) book.count(agent.name, tally);
    const kept = decisions.map(({ task, context }) => task ?? context).filter(isOwnerRecord);
    const owners = [...new Set(kept.map((record) => keyOf(record?.owner ?? '')))];
    await boundOwnerRecords(book.store, agent.name, owners, maxOwnerRecords, (records) =>
      book.monitor.ownerRecordsEvicted(agent.name, records),
    );
  }
  if (orphans.length > 0) await book.store.commit(agent.name, { writes: [], leave: orphans, join: [], keepMs });
  if (index === DUE_OPEN && texts.includes(undefined)) await mendGauges(book, agent.name);
  return room;
}

/** A record that a newer gateway wrote is that gateway's to sweep. */
function open(name: string, text: string | undefined): Folio | undefined {
  try {
    return (isTaskName(name) ? new Folio(name) : new Folio(undefined, name)).load([text]);
  } catch (error) {
    if (error instanceof NewerFormatError) return undefined;
    throw error;
  }
}

/** Times are worked out again here, since the settings may have changed since the record was written. */
function decide({ task, context }: Folio, timing: Timing, now: number): Decision | 'ask' {
  if (context) {
    const dueAt = contextExpiry(context.usedAt, timing);
    if (dueAt > now) return { context: { ...context, dueAt } };
    return keepsOwner(context) ? { context: toOwnerRecord(context) } : {};
  }
  if (!task) return {};
  if (taskExpiry(task.usedAt, timing) <= now) {
    return { task: keepsOwner(task) ? toTaskOwnerRecord(task) : undefined, tally: abandonment(task) };
  }
  const dueAt = dueTime(task, timing);
  if (dueAt > now || !isOpen(task.life)) return { task: { ...task, dueAt } };
  return canAsk(task, timing) ? 'ask' : { task: rewatched(task, { condition: 'unobserved' }, timing) };
}

/** Open tasks have expired from the store while no gateway ran. A scan drops the entries that they left behind. */
async function mendGauges({ store }: Book, agent: string): Promise<void> {
  const indexes = [STUCK, ...indexesOfStates(OPEN_STATES)];
  await scan(store, { agents: [agent], indexes, limit: 1, matches: () => false, budget: Infinity });
}
