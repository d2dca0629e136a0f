import type { Call } from '../../api/schemas/call.js';
import type { Delivery, Step, StreamEvent, TaskDetail } from '../../api/schemas/task.js';

const MAX_LAG_MS = 500;

export type Entry = { readonly at: number } & (
  | { readonly type: 'step'; readonly step: Step }
  | { readonly type: 'call'; readonly call: Call; times: number }
  | { readonly type: 'event'; readonly event: StreamEvent; times: number; size: number }
  | { readonly type: 'delivery'; readonly delivery: Delivery; times: number }
);

/** Everything that happened to a task, in order. A run of similar polls, chunks or deliveries is one entry. */
export function entriesOf(task: TaskDetail): Entry[] {
  const entries: Entry[] = [];
  for (const entry of inOrder(task)) {
    const last = entries.at(-1);
    if (last?.type === 'call' && entry.type === 'call' && areSimilarCalls(last.call, entry.call)) {
      last.times++;
    } else if (last?.type === 'event' && entry.type === 'event' && areSimilarEvents(last.event, entry.event)) {
      last.times++;
      last.size += entry.size;
    } else if (
      last?.type === 'delivery' &&
      entry.type === 'delivery' &&
      areSimilarDeliveries(last.delivery, entry.delivery)
    ) {
      last.times++;
    } else entries.push(entry);
  }
  return entries;
}

function inOrder({ calls, events, deliveries, timeline }: TaskDetail): Entry[] {
  const entries: Entry[] = [
    ...calls.map((call) => ({ type: 'call' as const, at: call.at, call, times: 1 })),
    ...events.map((event) => ({ type: 'event' as const, at: event.at, event, times: 1, size: event.size })),
    ...deliveries.map((delivery) => ({ type: 'delivery' as const, at: delivery.receivedAt, delivery, times: 1 })),
  ].sort((a, b) => a.at - b.at);
  let position = 0;
  for (const step of timeline) {
    // A state is recorded just before the event that reported it is relayed, but is shown after that event.
    const cause = entries.findIndex((entry, nth) => nth >= position && reports(entry, step));
    if (cause >= 0) position = cause + 1;
    else while ((entries[position]?.at ?? Infinity) <= step.at) position++;
    entries.splice(position, 0, { type: 'step', at: Math.max(step.at, entries[position - 1]?.at ?? 0), step });
    position++;
  }
  return entries;
}

function reports(entry: Entry, { state, at }: Step): boolean {
  const message = entry.type === 'event' ? entry.event : entry.type === 'delivery' ? entry.delivery : undefined;
  return message?.state === state && entry.at >= at && entry.at - at < MAX_LAG_MS;
}

const areSimilarCalls = (a: Call, b: Call) =>
  a.method === b.method && a.caller === b.caller && a.outcome === b.outcome && a.explanation === b.explanation;

const areSimilarEvents = (a: StreamEvent, b: StreamEvent) =>
  a.kind === b.kind && a.state === b.state && a.artifactId === b.artifactId;

/** A delivery that failed or was retried keeps a line of its own. */
const areSimilarDeliveries = (a: Delivery, b: Delivery) =>
  a.kind === b.kind &&
  a.state === b.state &&
  a.webhook === b.webhook &&
  [a, b].every(({ result, attempts }) => result === 'delivered' && attempts === 1);
