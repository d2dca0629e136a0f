import type { AgentEvent } from '../../model/agent-event.js';
import type { Call, Dialect, TaskListQuery } from '../../model/call.js';
import { Refusal } from '../../model/refusal.js';
import type { TaskState } from '../../model/task-state.js';
import type { UsageKey } from '../../model/usage.js';
import { asText, isObject, type JsonObject, RawJson } from '../../util/json.js';
import type { Meter } from '../../util/turns.js';
import type { EncodedRequest, Envelope, JsonView, RequestHead } from '../codec.js';
import { Losses } from '../translate/losses.js';
import { stateNamed } from '../translate/model.js';
import { writeResult } from '../translate/write-operations.js';
import { foldKey, readTime } from './fields.js';
import { itemsInTurns } from './raw/open.js';
import { writeJson } from './raw/write.js';
import { parseReply, readEvent, resultOf } from './reply.js';
import { readTaskState } from './task-states.js';

const DEFAULT_PAGE_SIZE = 50;
const MAX_PAGE_SIZE = 100;
const MAX_LISTED_TASKS = 10_000;
const MAX_LISTED_KEYS = 200_000;
const LIST_PARAMETER =
  /^(?:(?:task|context)?id|name|parent|status(?:timestampafter)?|page(?:size|token)|historylength|includeartifacts|a2aversion)$/;

/** `read` gives a parameter by its folded name. In a query string, every value is text. */
export function readListQuery(read: (name: string) => unknown): TaskListQuery {
  const given = <T>(name: string, convert: (value: unknown) => T | undefined, expected: string): T | undefined => {
    const value = read(name.toLowerCase());
    if (value === undefined || value === null || value === '') return undefined;
    const converted = convert(value);
    if (converted === undefined) throw new Refusal('INVALID_PARAMS', `${name} must be ${expected}.`);
    return converted;
  };
  const state = given('status', readTaskState, 'a task state, such as TASK_STATE_WORKING');
  return {
    state: state === 'unknown' ? undefined : state,
    changedSince: given('statusTimestampAfter', timestamp, 'an ISO 8601 time'),
    pageSize: given('pageSize', integerIn(1, MAX_PAGE_SIZE), `from 1 to ${MAX_PAGE_SIZE}`) ?? DEFAULT_PAGE_SIZE,
    pageToken: given('pageToken', (value) => (typeof value === 'string' ? value : undefined), 'a string'),
    historyLength: given('historyLength', integerIn(0, 2 ** 31 - 1), '0 or more'),
    includeArtifacts: given('includeArtifacts', boolean, 'true or false') ?? false,
  };
}

function integerIn(least: number, most: number) {
  return (value: unknown): number | undefined => {
    const number = typeof value === 'string' || typeof value === 'number' ? Number(value) : Number.NaN;
    return Number.isInteger(number) && number >= least && number <= most ? number : undefined;
  };
}

function timestamp(value: unknown): number | undefined {
  return typeof value === 'string' && /^\d{4}-\d\d-\d\d/.test(value) ? readTime(value) : undefined;
}

function boolean(value: unknown): boolean | undefined {
  if (typeof value !== 'string') return typeof value === 'boolean' ? value : undefined;
  return /^(?:true|false)$/i.test(value) ? value.toLowerCase() === 'true' : undefined;
}

/** Whether an agent might read this query parameter as part of a list or a get. */
export function isListParameter(name: string): boolean {
  return LIST_PARAMETER.test(foldKey(name.replace(/\[.*/s, '')));
}

const tasksOf = (result: unknown) => (isObject(result) ? result.tasks : result);

/** Fails closed, since a task that is not read could be another caller's. */
async function listedTasks(
  result: unknown,
  meter?: Meter,
  usage?: UsageKey,
): Promise<{ task: JsonObject; facts: AgentEvent }[]> {
  const tasks = [];
  let [items, keys] = [0, 0];
  for await (const task of itemsInTurns(tasksOf(result), meter)) {
    keys += task instanceof RawJson && task.type === 'object' ? Number.POSITIVE_INFINITY : countKeys(task);
    if (++items > MAX_LISTED_TASKS || keys > MAX_LISTED_KEYS) {
      const message = `The agent listed over ${MAX_LISTED_TASKS} tasks, or tasks with too many keys. Ask for a smaller page.`;
      throw new Refusal('AGENT_REPLY_UNUSABLE', message);
    }
    if (isObject(task)) tasks.push({ task, facts: readEvent('task', task, 0, { usage }) });
  }
  return tasks;
}

function countKeys(value: unknown): number {
  return isObject(value) ? Object.values(value).reduce<number>((sum, inner) => sum + 1 + countKeys(inner), 0) : 0;
}

/** One page of an agent's own list. */
export async function readTaskPage(reply: unknown, meter?: Meter, usage?: UsageKey) {
  const result = resultOf(reply);
  const page = isObject(result) ? result : {};
  const totalSize = page.totalSize ?? page.total_size;
  return {
    tasks: await listedTasks(result, meter, usage),
    nextPageToken: asText(page.nextPageToken ?? page.next_page_token),
    totalSize: typeof totalSize === 'number' ? totalSize : undefined,
  };
}

/** A caller's ListTasks request with another page token, or with none when that is empty. */
export function listRequestAt(
  head: RequestHead,
  { value, bytes }: Envelope<Call>,
  pageToken: string,
  view?: JsonView,
): EncodedRequest {
  const isToken = (name: string) => foldKey(name) === 'pagetoken';
  const { method, path, query } = head;
  if (method === 'GET') {
    const pairs = query.split('&').filter((pair) => pair && ![...new URLSearchParams(pair).keys()].some(isToken));
    if (pageToken) pairs.push(`pageToken=${encodeURIComponent(pageToken)}`);
    return { method, path, query: pairs.join('&'), headers: {} };
  }
  const request = isObject(value) ? value : {};
  if (view) return { method, path, query, headers: {}, body: view.write(writeJson({ ...request, pageToken }), bytes) };
  const params = Object.entries(isObject(request.params) ? request.params : {}).filter(([name]) => !isToken(name));
  if (pageToken) params.push(['pageToken', pageToken]);
  return { method, path, query, headers: {}, body: writeJson({ ...request, params: Object.fromEntries(params) }) };
}

/** A task that its replica could not give, as the gateway last saw it. */
export function rememberedTask(
  { id, contextId, state, statusAt }: { id: string; contextId?: string; state: TaskState; statusAt?: number },
  dialect: Dialect,
): JsonObject {
  const timestamp = statusAt === undefined ? undefined : new Date(statusAt).toISOString();
  const metadata = { 'a2a-gateway.dev/incomplete': true };
  const task = { id, contextId, status: { state: stateNamed(state), timestamp }, metadata };
  return writeResult({ task }, { method: 'GetTask', dialect }, new Losses()) as JsonObject;
}

/** The task in a GetTask reply, as a task list shows it. `size` is its bytes, when they are not the whole reply's. */
export function listedTask(reply: unknown, includeArtifacts: boolean): { task: JsonObject; size?: number } {
  const result = resultOf(reply);
  const task = isObject(result) ? (isObject(result.task) ? result.task : result) : {};
  if (includeArtifacts) return { task };
  // Copied, because its raw values would keep the artifacts' bytes alive.
  const bytes = writeJson({ ...task, artifacts: undefined });
  return { task: parseReply(bytes) as JsonObject, size: bytes.length };
}

/** A ListTasks reply without the tasks that `hidden` marks, by their index in `all`, which are its tasks. */
export function withoutTasks(reply: unknown, all: readonly JsonObject[], hidden: readonly boolean[]): Buffer {
  const result = resultOf(reply);
  const tasks = all.filter((_, nth) => !hidden[nth]);
  let page: unknown = tasks;
  if (isObject(result)) {
    const { totalSize } = result;
    const fewer = typeof totalSize === 'number' && { totalSize: Math.max(totalSize - (all.length - tasks.length), 0) };
    page = { ...result, tasks, ...fewer };
  }
  return writeJson(isObject(reply) && reply !== result ? { ...reply, result: page } : page);
}
