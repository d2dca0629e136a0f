import { isActive, openingTask } from '../../a2a/translate/events.js';
import type { Losses } from '../../a2a/translate/losses.js';
import type { A2aReply, StatusUpdate } from '../../a2a/translate/model.js';
import { withoutRepeatedChunks } from '../../a2a/translate/repeated-chunks.js';
import { type EventReader, PEEK_MS } from './event-reader.js';
import { fetchTask } from './fetch-task.js';
import type { Translation } from './translation.js';

/** How many reads of a busy stream are held, to be compared with the Task that was fetched for it. */
const MAX_EARLY_BATCHES = 32;

/** The frames of the caller's stream. */
export async function* translatedStream(translation: Translation, events: EventReader, replica: string) {
  const { context, losses, crossesVersions } = translation;
  const { codec, call, share } = context;
  const toModern = call.dialect.version === '1.0';
  const batches = !crossesVersions
    ? all(events, losses)
    : toModern
      ? asModern(translation, events, replica)
      : asLegacy(events, losses);
  try {
    for await (const batch of batches) {
      const frames = share.timed(() => batch.map((event) => codec.encodeEvent(event, call, losses)));
      translation.countLosses();
      yield frames.length === 1 ? (frames[0] as Buffer) : Buffer.concat(frames);
    }
  } finally {
    translation.countLosses();
  }
}

/** Ends at a final event, whether or not the agent then closes its stream. */
async function* all(
  events: EventReader,
  losses: Losses,
  change: (event: A2aReply, isLatest: boolean) => A2aReply | Promise<A2aReply> = same,
) {
  for (let batch = await events.take(); batch.length > 0; batch = await events.take()) {
    const changed: A2aReply[] = [];
    for (const [index, original] of batch.entries()) {
      const pending = change(original, index === batch.length - 1);
      const event = pending instanceof Promise ? await pending : pending;
      changed.push(event);
      if (!event.statusUpdate?.final) continue;
      yield changed;
      // An agent that is let finish keeps its connection, and does not take this for a caller who left.
      const late = [...batch.slice(index + 1), ...((await events.peek()) ?? [])];
      for (const _ of late) losses.add('event_after_final');
      return;
    }
    yield changed;
  }
}

const same = (event: A2aReply) => event;

/** A 1.0 stream begins with a Task or a message. In 0.3 it may begin with an update, or with silence. */
async function* asModern(translation: Translation, events: EventReader, replica: string) {
  const subscribes = translation.call.method === 'SubscribeToTask';
  const fetched = subscribes && !(await events.peek())?.[0]?.task ? await currentTask(translation, replica) : undefined;
  if (fetched) yield [{ task: fetched }];
  if (fetched?.artifacts) events.putBack(withoutRepeatedChunks(fetched, await earlyEvents(events)));
  let isFirst = true;
  for await (const batch of all(events, translation.losses)) {
    const [first] = isFirst ? batch : [];
    isFirst = false;
    const made = first && !fetched ? openingTask(first) : undefined;
    if (made && subscribes) translation.losses.add('task_snapshot');
    const isRepeat = fetched && first?.task?.status.state === fetched.status.state;
    yield made ? [{ task: made }, ...batch] : isRepeat ? batch.slice(1) : batch;
  }
}

/** What the agent has sent by now, or is just sending. */
async function earlyEvents(events: EventReader): Promise<A2aReply[]> {
  const batches: A2aReply[][] = [];
  const until = performance.now() + PEEK_MS;
  while (batches.length < MAX_EARLY_BATCHES && performance.now() < until && (await events.peek())?.length) {
    batches.push(await events.take());
  }
  return batches.flat();
}

function currentTask({ context, call, headers, query, losses }: Translation, replica: string) {
  const { route, card, identity, downstream } = context;
  const address = { id: call.taskId ?? '', dialect: call.dialect, tenant: call.tenant, replica };
  const options = { headers, query, subjectToken: identity.subjectToken, signal: downstream.signal };
  return fetchTask(route.agent, card, address, options, losses);
}

/** 0.3 marks the status that ends a stream. In 1.0 the stream may go on after `auth-required`, and only it can tell. */
async function* asLegacy(events: EventReader, losses: Losses) {
  let unfinished: StatusUpdate | undefined;
  const mark = (event: A2aReply, isLatest: boolean) => {
    const update = event.statusUpdate;
    unfinished = undefined;
    if (!update || isActive(update.status.state)) return event;
    const final = { statusUpdate: { ...update, final: true } };
    if (update.status.state !== 'TASK_STATE_AUTH_REQUIRED') return final;
    if (!isLatest) return event;
    return events.peek().then((next) => {
      if (next?.length === 0) return final;
      unfinished = final.statusUpdate;
      return event;
    });
  };
  yield* all(events, losses, mark);
  if (unfinished) yield [{ statusUpdate: unfinished }];
}
