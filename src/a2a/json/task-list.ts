import type { AgentEvent } from '../../model/agent-event.js';
import type { TaskListQuery } from '../../model/call.js';
import { Refusal } from '../../model/refusal.js';
import { isObject, type JsonObject } from '../../util/json.js';
import { foldKey } from './fields.js';
import { readEvent, resultOf } from './reply.js';
import { readTaskState } from './task-states.js';

const DEFAULT_PAGE_SIZE = 50;
const MAX_PAGE_SIZE = 100;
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
  const time = typeof value === 'string' && /^\d{4}-\d\d-\d\d/.test(value) ? Date.parse(value) : Number.NaN;
  return Number.isNaN(time) ? undefined : time;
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

/** The tasks in a ListTasks reply. */
export function readListedTasks(reply: unknown): AgentEvent[] {
  const tasks = tasksOf(resultOf(reply));
  return Array.isArray(tasks) ? tasks.filter(isObject).map((task) => readEvent('task', task, 0)) : [];
}

/** The task in a GetTask reply, as a task list shows it. */
export function listedTask(reply: unknown, includeArtifacts: boolean): JsonObject {
  const result = resultOf(reply);
  const task = isObject(result) ? (isObject(result.task) ? result.task : result) : {};
  return includeArtifacts ? task : { ...task, artifacts: undefined };
}

/** A ListTasks reply without the tasks that `hidden` marks, by their index in `readListedTasks`. It changes `reply`. */
export function withoutTasks(reply: unknown, hidden: readonly boolean[]): Buffer {
  const result = resultOf(reply);
  const tasks = tasksOf(result);
  if (Array.isArray(tasks)) {
    const all = tasks.splice(0);
    for (const [nth, task] of all.filter(isObject).entries()) if (!hidden[nth]) tasks.push(task);
    if (isObject(result) && typeof result.totalSize === 'number') {
      Object.assign(result, { totalSize: Math.max(result.totalSize - (all.length - tasks.length), 0) });
    }
  }
  return Buffer.from(JSON.stringify(reply));
}
