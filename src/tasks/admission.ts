import type { AgentEvent } from '../model/agent-event.js';
import type { Awaitable } from '../model/awaitable.js';
import { type Call, isSend } from '../model/call.js';
import { Refusal } from '../model/refusal.js';
import type { Desk } from './desk.js';
import { Folio } from './folio.js';
import { readContext, readTask } from './format.js';
import { contextName, taskName } from './keys.js';
import { isSomeoneElses, mayUseTask, storeUnavailable, taskNotFound } from './ownership.js';
import type { RecordText } from './store.js';
import type { TaskAgent } from './types.js';

const READ_BATCH = 1_000;
const NONE: readonly string[] = [];

/** Whether the agent's contexts have records: for their owner, or for the replica that holds them. */
export function tracksContexts({ settings, hasOwnership }: TaskAgent): boolean {
  return hasOwnership || settings.url.length > 1;
}

/**
 * Looks up a call's task and context, and refuses the call unless all that it names belongs to `mustOwn`.
 * Undefined means that the store is down and the agent, having no owners, can do without it.
 */
export function admit(desk: Desk, agent: TaskAgent, call: Call, mustOwn?: string): Awaitable<Folio | undefined> {
  // A list's context is only a filter over the caller's own tasks.
  const readsContext = (mustOwn !== undefined || tracksContexts(agent)) && !call.list;
  const folio = Folio.of(call.taskId, readsContext ? call.contextId : undefined);
  const references =
    mustOwn === undefined ? NONE : [...(call.referenceTaskIds ?? NONE), ...(call.possibleTaskIds ?? NONE)];
  const names = references.length > 0 ? [...folio.names, ...references.map(taskName)] : folio.names;
  // Even with nothing to look up, a task must not start when its owner could not be recorded.
  if (names.length === 0 && !(agent.hasOwnership && isSend(call.method))) return folio;

  const failsClosed = agent.hasOwnership || (mustOwn !== undefined && desk.book.hasOwners.get(agent.name) !== false);
  const judge = (texts: readonly RecordText[]) => {
    folio.load(texts);
    if (mustOwn !== undefined) requireOwner(agent, call, mustOwn, folio, texts.slice(names.length - references.length));
    return folio;
  };
  try {
    const { store } = desk.book;
    const texts =
      failsClosed && desk.recorder.isBehind(agent.name)
        ? desk.recorder.catchUp(agent.name).then(() => store.read(agent.name, names))
        : store.read(agent.name, names);
    return texts instanceof Promise ? texts.then(judge).catch((error) => fail(desk, failsClosed, error)) : judge(texts);
  } catch (error) {
    return fail(desk, failsClosed, error);
  }
}

/** For each task, whether it or its context belongs to someone other than `mustOwn`. */
export async function findHidden(desk: Desk, agent: TaskAgent, tasks: readonly AgentEvent[], mustOwn?: string) {
  const hidden: boolean[] = [];
  if (mustOwn === undefined) return hidden;
  const failsClosed = desk.book.hasOwners.get(agent.name) !== false;
  try {
    if (failsClosed && desk.recorder.isBehind(agent.name)) await desk.recorder.catchUp(agent.name);
    while (hidden.length < tasks.length) {
      const batch = tasks.slice(hidden.length, hidden.length + READ_BATCH);
      const names = batch.flatMap(({ taskId = '', contextId = '' }) => [taskName(taskId), contextName(contextId)]);
      const texts = await desk.book.store.read(agent.name, names);
      const isHidden = (position: number) => isSomeoneElses(readContext(texts[position]), mustOwn);
      hidden.push(...batch.map((_, nth) => isHidden(2 * nth) || isHidden(2 * nth + 1)));
    }
  } catch (error) {
    fail(desk, failsClosed, error);
  }
  return hidden;
}

export function requireOwner(
  agent: TaskAgent,
  call: Call,
  mustOwn: string,
  { task, context }: Folio,
  references: readonly RecordText[] = NONE,
): void {
  if (call.taskId !== undefined && !mayUseTask(task, mustOwn, agent, call)) throw taskNotFound(task, mustOwn);
  if (isSomeoneElses(context, mustOwn)) throw taskNotFound(context, mustOwn, 'context');
  for (const [index, text] of references.entries()) {
    const reference = readTask(text);
    const mayBeUnknown = index >= (call.referenceTaskIds?.length ?? 0);
    const isRefused = mayBeUnknown ? isSomeoneElses(reference, mustOwn) : !mayUseTask(reference, mustOwn, agent);
    if (isRefused) throw taskNotFound(reference, mustOwn);
  }
}

function fail(desk: Desk, failsClosed: boolean, error: unknown): undefined {
  if (error instanceof Refusal) throw error;
  desk.monitor.storeError('read');
  if (failsClosed) throw storeUnavailable(error);
  return undefined;
}
