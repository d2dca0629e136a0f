import type { Attributes, AttributeValue, HrTime, Link, SpanContext } from '@opentelemetry/api';
import type { ReadableSpan, TimedEvent } from '@opentelemetry/sdk-trace';
import { ProtobufWriter } from './protobuf-writer.js';

// OTLP's trace messages, by the field numbers of opentelemetry-proto. The SDK's encoder takes only whole batches, which
// keeps every span in memory until it is sent, and costs several times as much.

const KNOWS_IF_REMOTE = 0x100;
const IS_REMOTE = 0x200;
const MAX_REMEMBERED_KEYS = 256;

const out = new ProtobufWriter();
/** By attribute name: most of a span's attributes are those of the span before. A value is kept once it repeats. */
const latest = new Map<string, { value: unknown; encoded?: Buffer }>();

export type SpanSource = Pick<ReadableSpan, 'resource' | 'instrumentationScope'>;

/** One entry of `ScopeSpans.spans`. */
export function encodeSpan(span: ReadableSpan): Buffer {
  const context = span.spanContext();
  const { parentSpanContext: parent, status, attributes } = span;
  out.clear();
  const start = out.begin(2);
  writeIdentity(context);
  if (parent) out.hex(4, parent.spanId);
  out.text(5, span.name);
  out.integer(6, span.kind + 1);
  writeTime(7, span.startTime);
  writeTime(8, span.endTime);
  for (const key in attributes) writeSpanAttribute(key, attributes[key]);
  writeCount(10, span.droppedAttributesCount);
  for (const event of span.events) writeEvent(event);
  writeCount(12, span.droppedEventsCount);
  for (const link of span.links) writeLink(link);
  writeCount(14, span.droppedLinksCount);
  const statusStart = out.begin(15);
  if (status.message) out.text(2, status.message);
  writeCount(3, status.code);
  out.end(statusStart);
  writeFlags(16, context.traceFlags, parent?.isRemote);
  out.end(start);
  return out.since(0);
}

/** An `ExportTraceServiceRequest` for encoded spans that all come from `source`. */
export function encodeRequest({ resource, instrumentationScope: scope }: SpanSource, spans: Buffer[]): Buffer {
  out.clear();
  const resourceSpans = out.begin(1);
  const resourceStart = out.begin(1);
  writeAttributes(1, resource.attributes);
  out.end(resourceStart);
  const scopeSpans = out.begin(2);
  const scopeStart = out.begin(1);
  out.text(1, scope.name);
  if (scope.version) out.text(2, scope.version);
  out.end(scopeStart);
  out.raw(Buffer.concat(spans));
  out.end(scopeSpans);
  if (resource.schemaUrl) out.text(3, resource.schemaUrl);
  out.end(resourceSpans);
  return out.since(0);
}

function writeIdentity({ traceId, spanId, traceState }: SpanContext): void {
  out.hex(1, traceId);
  out.hex(2, spanId);
  const state = traceState?.serialize();
  if (state) out.text(3, state);
}

function writeEvent({ time, name, attributes, droppedAttributesCount }: TimedEvent): void {
  const start = out.begin(11);
  writeTime(1, time);
  out.text(2, name);
  writeAttributes(3, attributes);
  writeCount(4, droppedAttributesCount);
  out.end(start);
}

function writeLink({ context, attributes, droppedAttributesCount }: Link): void {
  const start = out.begin(13);
  writeIdentity(context);
  writeAttributes(4, attributes);
  writeCount(5, droppedAttributesCount);
  writeFlags(6, context.traceFlags, context.isRemote);
  out.end(start);
}

function writeSpanAttribute(key: string, value: AttributeValue | undefined): void {
  const last = latest.get(key);
  const repeats = last !== undefined && last.value === value;
  if (repeats && last.encoded) {
    out.raw(last.encoded);
    return;
  }
  const start = out.length;
  writeAttribute(9, key, value);
  if (last) {
    last.value = value;
    last.encoded = repeats ? out.since(start) : undefined;
  } else if (latest.size < MAX_REMEMBERED_KEYS) {
    latest.set(key, { value, encoded: undefined });
  }
}

function writeAttributes(field: number, attributes: Attributes | undefined): void {
  for (const key in attributes) writeAttribute(field, key, attributes[key]);
}

function writeAttribute(field: number, key: string, value: AttributeValue | undefined): void {
  const start = out.begin(field);
  out.text(1, key);
  writeValue(2, value);
  out.end(start);
}

function writeValue(field: number, value: AttributeValue | null | undefined): void {
  const start = out.begin(field);
  if (typeof value === 'string') out.text(1, value);
  else if (typeof value === 'boolean') out.integer(2, Number(value));
  else if (typeof value === 'number' && Number.isSafeInteger(value)) out.integer(3, value);
  else if (typeof value === 'number') out.double(4, value);
  else if (value) {
    const list = out.begin(5);
    for (const item of value) writeValue(1, item);
    out.end(list);
  }
  out.end(start);
}

function writeTime(field: number, time: HrTime): void {
  out.fixed64(field, BigInt(time[0]) * 1_000_000_000n + BigInt(time[1]));
}

function writeFlags(field: number, traceFlags: number, isRemote: boolean | undefined): void {
  out.fixed32(field, (traceFlags & 0xff) | KNOWS_IF_REMOTE | (isRemote ? IS_REMOTE : 0));
}

/** Zero is the default, which protobuf leaves out. */
function writeCount(field: number, value: number | undefined): void {
  if (value) out.integer(field, value);
}
