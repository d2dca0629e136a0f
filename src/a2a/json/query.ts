import { Refusal } from '../../model/refusal.js';
import { CONTAINER_KINDS } from './containers.js';
import { foldKey } from './fields.js';

/** A query's parameters, by folded name. */
export function foldQuery(query: string): [name: string, value: string][] {
  return queryPairs(query).map(([name, value]) => {
    // Some servers read `id[]` and `[id]` as `id`, and make an object of `message.taskId` or `message[taskId]`.
    const [key = '', member] = name
      .split(/[.[\]]/)
      .filter(Boolean)
      .map(foldKey);
    if (CONTAINER_KINDS.has(key) && (member !== undefined || /^\s*[{[]/.test(value))) {
      throw new Refusal('INVALID_REQUEST', `The query holds \`${key}\`. Send it in the body.`);
    }
    return [key, value];
  });
}

/** Older servers also split a query at semicolons. */
export function queryPairs(query: string): [name: string, value: string][] {
  if (query === '') return [];
  const afterSemicolons = query.split('&').flatMap((pair) => pair.split(';').slice(1));
  return [...new URLSearchParams([query, ...afterSemicolons].join('&'))];
}
