import type { Attributes } from '@opentelemetry/api';
import type { ReadableSpan } from '@opentelemetry/sdk-trace';

/** About a millisecond of encoding. */
const MAX_SPANS = 16;

export type Encode = (spans: ReadableSpan[]) => Uint8Array;

/** Spans that go in one request: as bytes where the exporter can encode ahead, and otherwise as they are. */
export interface SpanGroup {
  readonly count: number;
  readonly events: number;
  readonly bytes: number;
  readonly spans: ReadableSpan[];
  readonly encoded?: Uint8Array;
}

/** A size that divides the batch, so that no group lies in two. */
export function groupSize(batchSize: number): number {
  let size = MAX_SPANS;
  while (batchSize % size !== 0) size--;
  return size;
}

/** One group, or as many as keep each within `maxBytes`. A single span may be larger. */
export function groupsOf(spans: ReadableSpan[], maxBytes: number, encode?: Encode): SpanGroup[] {
  const encoded = encode?.(spans);
  const bytes = encoded?.length ?? spans.reduce((sum, span) => sum + estimate(span), 0);
  if (bytes > maxBytes && spans.length > 1) return spans.flatMap((span) => groupsOf([span], maxBytes, encode));
  return [{ count: spans.length, events: eventsOf(spans), bytes, spans: encoded ? [] : spans, encoded }];
}

/** Joins groups into requests of at most `maxBytes`. Protobuf messages that are joined read as one. */
export function* requestsOf(groups: SpanGroup[], maxBytes: () => number): Generator<SpanGroup> {
  while (groups.length > 0) {
    let bytes = 0;
    const end = groups.findIndex((group, nth) => {
      bytes += group.bytes;
      return nth > 0 && bytes > maxBytes();
    });
    const taken = groups.splice(0, end < 0 ? groups.length : end);
    const total = (figure: 'count' | 'events' | 'bytes') => taken.reduce((sum, group) => sum + group[figure], 0);
    const encoded = taken.flatMap((group) => group.encoded ?? []);
    yield {
      count: total('count'),
      events: total('events'),
      bytes: total('bytes'),
      spans: taken.flatMap(({ spans }) => spans),
      encoded: encoded.length > 0 ? Buffer.concat(encoded) : undefined,
    };
  }
}

export function eventsOf(spans: ReadableSpan[]): number {
  return spans.reduce((sum, { events }) => sum + events.length, 0);
}

/** Spares encoding twice. */
function estimate(span: ReadableSpan): number {
  const own = 100 + sizeOf(span.attributes) + (span.status.message?.length ?? 0);
  return span.events.reduce((sum, event) => sum + 30 + sizeOf(event.attributes), own);
}

function sizeOf(attributes: Attributes = {}): number {
  let size = 0;
  for (const name in attributes) {
    const value = attributes[name];
    size += 10 + name.length + (typeof value === 'number' ? 8 : Buffer.byteLength(String(value)));
  }
  return size;
}
