import { isObject, type JsonObject } from '../../util/json.js';
import { foldKey } from './fields.js';
import { resultOf } from './reply.js';

const LIST_PARAMETER =
  /^(?:(?:task|context)?id|name|parent|status(?:timestampafter)?|page(?:size|token)|historylength|includeartifacts|a2aversion)$/;

/** Whether an agent might read this query parameter as part of a list or a get. */
export function isListParameter(name: string): boolean {
  return LIST_PARAMETER.test(foldKey(name.replace(/\[.*/s, '')));
}

/** The task in a GetTask reply, as a task list shows it. */
export function listedTask(reply: unknown, includeArtifacts: boolean): JsonObject {
  const result = isObject(reply) ? resultOf(reply) : undefined;
  const task = isObject(result) ? (isObject(result.task) ? result.task : result) : {};
  return includeArtifacts ? task : { ...task, artifacts: undefined };
}

/** A ListTasks reply without the tasks that `hidden` marks, by their place in `readListedTasks`. It changes `reply`. */
export function withoutTasks(reply: unknown, hidden: readonly boolean[]): Buffer {
  const result = isObject(reply) ? resultOf(reply) : reply;
  const tasks = isObject(result) ? result.tasks : result;
  if (Array.isArray(tasks)) {
    const all = tasks.splice(0);
    for (const [nth, task] of all.filter(isObject).entries()) if (!hidden[nth]) tasks.push(task);
    if (isObject(result) && typeof result.totalSize === 'number') {
      Object.assign(result, { totalSize: Math.max(result.totalSize - (all.length - tasks.length), 0) });
    }
  }
  return Buffer.from(JSON.stringify(reply));
}
