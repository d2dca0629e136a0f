import { createHash } from 'node:crypto';
import { z } from 'zod';
import type { Codec } from '../../a2a/codec.js';
import { listRequestAt, readTaskPage } from '../../a2a/json/task-list.js';
import type { AgentEvent } from '../../model/agent-event.js';
import type { TaskListQuery } from '../../model/call.js';
import type { PlainReply } from '../../model/http.js';
import { Refusal } from '../../model/refusal.js';
import { unusableReply } from '../../upstream/failures.js';
import type { Replica } from '../../upstream/replica.js';
import type { JsonObject } from '../../util/json.js';
import type { CallContext } from '../context.js';
import { callAsOwner } from '../own-requests/get-task.js';
import type { ListRequests } from './requests.js';

/** Two pages of a replica always hold a whole page after the task where the last one stopped. */
const PAGES_PER_REPLICA = 2;
const MAX_TOKEN_LENGTH = 64 * 1024;
/** A page has no field that could say so. */
const MISSING_HEADER = 'x-a2a-gateway-missing-replicas';

/** Where one replica's list goes on: the agent's token for a page, and the digest of the last task used of that page. */
const place = z.object({ token: z.string(), after: z.string().optional() });
/** By the digest of a replica's id. A replica that is not in it has no more tasks, or is one of the `missing`. */
const cursor = z.object({ places: z.record(z.string(), place), totalSize: z.number(), missing: z.number() });

type Place = z.infer<typeof place>;

interface Entry {
  readonly task: JsonObject;
  readonly facts: AgentEvent;
  /** Where the list goes on once this task is used. Unset after a replica's last. */
  readonly next: Place | undefined;
}

/** One replica's tasks that have not been used yet. */
interface Source {
  readonly replica: Replica;
  readonly entries: Entry[];
  readonly totalSize: number;
  place: Place | undefined;
}

/** An error that a replica answered with. */
class AgentAnswer {
  constructor(readonly reply: PlainReply) {}
}

/** A page token reaches the caller, who may learn neither a replica's address nor the id of a task that is hidden. */
const digest = (text = '') => createHash('sha256').update(text).digest('base64url').slice(0, 12);

/** Asks each replica for its own list, and merges them with the newest status first. */
export async function mergedTasks(
  context: CallContext,
  query: TaskListQuery,
  requests: ListRequests,
  replicas: readonly Replica[],
): Promise<PlainReply> {
  const from = readCursor(query.pageToken);
  const placeOf = ({ id }: Replica) => (from ? from.places[digest(id)] : { token: '' });
  const wanted = replicas.filter(placeOf);
  const working = wanted.filter(({ ejection }) => ejection.problem === undefined);
  const results = await Promise.allSettled(
    (working.length > 0 ? working : wanted).map((it) => readSource(context, query, requests, it, placeOf(it))),
  );
  const sources = results.flatMap((result) => (result.status === 'fulfilled' ? result.value : []));
  const failures = results.flatMap((result) => (result.status === 'rejected' ? [result.reason] : []));
  for (const failure of failures) {
    const isOfReplica =
      failure instanceof AgentAnswer || (failure instanceof Refusal && failure.outcome === 'upstream_failure');
    if (isOfReplica && sources.length > 0) continue;
    if (failure instanceof AgentAnswer) return failure.reply;
    throw failure;
  }

  const totalSize = from?.totalSize ?? totalOf(sources);
  const merged = merge(sources, query.pageSize);
  const hidden = (await context.task?.findHidden(merged.map(({ facts }) => facts))) ?? [];
  const tasks = merged.filter((_, nth) => !hidden[nth]).map(({ task }) => task);
  const places = sources.flatMap(({ replica, place }) => (place ? [[digest(replica.id), place]] : []));
  const missing = (from?.missing ?? 0) + wanted.length - sources.length;
  if (missing > 0) context.downstream.addHeaders({ [MISSING_HEADER]: String(missing) });
  const next = {
    places: Object.fromEntries(places),
    totalSize: Math.max(totalSize - merged.length + tasks.length, 0),
    missing,
  };
  const nextPageToken = places.length > 0 ? Buffer.from(JSON.stringify(next)).toString('base64url') : '';
  const page = { tasks, nextPageToken, pageSize: query.pageSize, totalSize: next.totalSize };
  return context.codec.encodeResult(page, context.call);
}

function readCursor(pageToken: string | undefined) {
  if (pageToken === undefined) return undefined;
  const { data } = cursor.safeParse(parseToken(pageToken));
  if (data) return data;
  throw new Refusal('INVALID_PARAMS', 'pageToken is not one that this list gave. List again from the first page.');
}

function parseToken(pageToken: string): unknown {
  try {
    return pageToken.length > MAX_TOKEN_LENGTH ? undefined : JSON.parse(Buffer.from(pageToken, 'base64url').toString());
  } catch {
    return undefined;
  }
}

async function readSource(
  context: CallContext,
  { pageSize }: TaskListQuery,
  requests: ListRequests,
  replica: Replica,
  from: Place | undefined,
): Promise<Source> {
  const source = { replica, entries: [] as Entry[], totalSize: 0, place: from };
  let at = from;
  for (let pages = 0; at && pages < PAGES_PER_REPLICA && source.entries.length < pageSize; pages++) {
    const { token, after } = at;
    const { tasks, nextPageToken, totalSize } = await readPage(context, requests, replica, token);
    at = nextPageToken ? { token: nextPageToken } : undefined;
    const first = after === undefined ? 0 : tasks.findIndex(({ facts }) => digest(facts.taskId) === after) + 1;
    for (const [nth, { task, facts }] of tasks.entries()) {
      const next = nth === tasks.length - 1 ? at : { token, after: digest(facts.taskId) };
      if (nth >= first) source.entries.push({ task, facts, next });
    }
    if (source.entries.length === 0) source.place = at;
    source.totalSize = totalSize ?? source.entries.length;
  }
  return source;
}

async function readPage(context: CallContext, requests: ListRequests, replica: Replica, token: string) {
  const { route, card, call, head, request, forwarding, share } = context;
  const address = { id: '', replica: replica.id, dialect: call.dialect, tenant: call.tenant };
  const encode = ({ requestJson }: Codec) =>
    listRequestAt({ ...head, query: forwarding.query }, request, token, requestJson);
  const { status, reply } = await requests.make((options) =>
    callAsOwner(route.agent, card, address, encode, { ...options, method: 'ListTasks', query: '', isRead: true }),
  );
  if (reply.facts.kind === 'error') {
    const type = reply.value === undefined ? 'text/plain' : 'application/json';
    throw new AgentAnswer({ status, headers: { 'content-type': type }, body: reply.bytes });
  }
  if (reply.value === undefined) throw unusableReply('a list of tasks is not JSON');
  requests.keep(reply.bytes.length);
  const page = await readTaskPage(reply.value, share, route.agent.settings.usage);
  recordListed(
    context,
    replica.id,
    page.tasks.map(({ facts }) => facts),
  );
  return page;
}

/** Tells the ledger of the tasks in a replica's list, without waiting for it. */
export function recordListed({ services, route, info }: CallContext, replica: string | undefined, tasks: AgentEvent[]) {
  const origin = { replica, requestedAt: info.startedAt };
  // A conflict concerns only the record, which keeps its owner.
  void Promise.allSettled(tasks.map((facts) => services.ledger.observe(route.agent.name, facts, origin)));
}

/** Replicas over one database all list the same tasks, which are then counted once. */
function totalOf(sources: readonly Source[]): number {
  const seen = new Set<string | undefined>();
  let total = 0;
  for (const { entries, totalSize } of sources) {
    if (!entries.some(({ facts }) => seen.has(facts.taskId))) total += totalSize;
    for (const { facts } of entries) seen.add(facts.taskId);
  }
  return total;
}

/** Takes a page from the fronts of the sources, and moves their places on. */
function merge(sources: readonly Source[], pageSize: number): Entry[] {
  const taken = new Map<string | undefined, Entry>();
  const timeOf = ({ entries }: Source) => entries[0]?.facts.statusAt ?? 0;
  for (;;) {
    for (const source of sources) {
      while (source.entries[0] && taken.has(source.entries[0].facts.taskId))
        source.place = source.entries.shift()?.next;
    }
    // A replica's next task may be newer than the others', so the page ends where the fetched ones of any run out.
    const isCutOff = taken.size > 0 && sources.some(({ entries, place }) => entries.length === 0 && place);
    const [newest] = sources.filter(({ entries }) => entries.length > 0).sort((a, b) => timeOf(b) - timeOf(a));
    const entry = newest?.entries[0];
    if (!entry || isCutOff || taken.size === pageSize) return [...taken.values()];
    taken.set(entry.facts.taskId, entry);
  }
}
