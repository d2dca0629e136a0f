import type { TaskListQuery } from '../../model/call.js';
import { Refusal } from '../../model/refusal.js';
import { readTaskState } from './task-states.js';

const DEFAULT_PAGE_SIZE = 50;
const MAX_PAGE_SIZE = 100;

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
