import { createTraceState, ROOT_CONTEXT, trace } from '@opentelemetry/api';
import { ProtobufTraceSerializer } from '@opentelemetry/otlp-transformer';
import { resources } from '@opentelemetry/sdk-node';
import { AlwaysOnSampler, TracerProvider } from '@opentelemetry/sdk-trace';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { encodeRequest, encodeSpan } from '../../src/telemetry/otlp-encoding.js';
import { decodeExport, decodeSpans } from '../support/otlp.js';

// Lengths on both sides of each further byte of a length prefix, and past the writer's first buffer.
const length = fc.constantFrom(0, 1, 63, 64, 65, 120, 127, 128, 16_380, 16_384, 40_000);
const text = fc.oneof(
  fc.constantFrom('same', 'again'),
  fc.string({ unit: 'grapheme' }),
  fc.tuple(length, fc.constantFrom('', 'é', '🌍')).map(([size, ending]) => 'x'.repeat(size) + ending),
);
const value = fc.oneof(
  text,
  fc.boolean(),
  fc.maxSafeInteger(),
  fc.integer({ min: -200, max: 200 }),
  fc.double({ min: -1e15, max: 1e15 }),
  fc.array(fc.option(text), { maxLength: 3 }),
);
const attributes = fc.dictionary(fc.constantFrom('a', 'b', 'c.d', 'é', 'k'.repeat(130)), value, {
  noNullPrototype: true,
});
const id = (bytes) =>
  fc.uint8Array({ minLength: bytes, maxLength: bytes, min: 1 }).map((id) => Buffer.from(id).toString('hex'));
const context = fc.record({
  traceId: id(16),
  spanId: id(8),
  traceFlags: fc.constantFrom(0, 1),
  isRemote: fc.boolean(),
  traceState: fc.constantFrom(undefined, createTraceState('vendor=1,other=two')),
});
const time = fc.double({ min: 1e12, max: 4e12, noNaN: true });
const plan = fc.record({
  name: text,
  kind: fc.integer({ min: 0, max: 4 }),
  parent: fc.option(context),
  attributes,
  startTime: time,
  endTime: time,
  links: fc.array(fc.record({ context, attributes }), { maxLength: 3 }),
  events: fc.array(fc.tuple(text, attributes, time), { maxLength: 3 }),
  status: fc.record({ code: fc.constantFrom(0, 1, 2), message: text }),
});

const LIMITS = {
  attributeCountLimit: 4,
  eventCountLimit: 2,
  linkCountLimit: 2,
  attributePerEventCountLimit: 2,
  attributePerLinkCountLimit: 2,
};

function spansOf(plans, resource = resources.resourceFromAttributes({ 'service.name': 'é' }, { schemaUrl: 'urn:x' })) {
  const provider = new TracerProvider({ resource, sampler: new AlwaysOnSampler(), spanLimits: LIMITS });
  const tracer = provider.getTracer('scope', '1.2.3');
  return plans.map(({ name, parent, events = [], status = { code: 0 }, endTime, ...options }) => {
    const span = tracer.startSpan(name, options, parent ? trace.setSpanContext(ROOT_CONTEXT, parent) : ROOT_CONTEXT);
    for (const event of events) span.addEvent(...event);
    span.setStatus(status).end(endTime);
    return span;
  });
}

const encode = (spans) => encodeRequest(spans[0], spans.map(encodeSpan));

it("says of any spans what the SDK's own encoder says", () => {
  const agrees = fc.property(fc.array(plan, { minLength: 1, maxLength: 5 }), (plans) => {
    const spans = spansOf(plans);
    expect(decodeExport(encode(spans))).toEqual(decodeExport(ProtobufTraceSerializer.serializeRequest(spans)));
  });
  fc.assert(agrees, { seed: 8, numRuns: 150 });
});

it("takes a caller's ids in upper case, as B3 allows", () => {
  const parent = { traceId: 'AbCdEf09'.repeat(4), spanId: 'FEDCBA98'.repeat(2), traceFlags: 1 };
  expect(decodeSpans(encode(spansOf([{ name: 'call', parent }])))).toMatchObject([
    { traceId: parent.traceId.toLowerCase(), parentSpanId: parent.spanId.toLowerCase() },
  ]);
});

it('writes half of a surrogate pair as valid UTF-8, without which a collector refuses the whole batch', () => {
  const body = encode(spansOf([{ name: 'call', attributes: { cut: 'ab🌍'.slice(0, 3) } }]));
  expect(body.includes('ab\ufffd')).toBe(true);
});
