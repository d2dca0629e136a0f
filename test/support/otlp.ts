import { buffer } from 'node:stream/consumers';
import protobuf from 'protobufjs';
import { vi } from 'vitest';
import { server } from './http.js';

// The fields of an OTLP trace export that tests look at, under their numbers on the wire.
const ExportRequest = protobuf
  .parse(`
    syntax = "proto3";
    message Request { repeated ResourceSpans resourceSpans = 1; }
    message ResourceSpans { Resource resource = 1; repeated ScopeSpans scopeSpans = 2; string schemaUrl = 3; }
    message Resource { repeated KeyValue attributes = 1; }
    message ScopeSpans { Scope scope = 1; repeated Span spans = 2; }
    message Scope { string name = 1; string version = 2; }
    message Span {
      bytes traceId = 1; bytes spanId = 2; string traceState = 3; bytes parentSpanId = 4; string name = 5;
      int32 kind = 6; fixed64 start = 7; fixed64 end = 8; repeated KeyValue attributes = 9;
      uint32 droppedAttributes = 10; repeated Event events = 11; uint32 droppedEvents = 12; repeated Link links = 13;
      uint32 droppedLinks = 14; Status status = 15; fixed32 flags = 16;
    }
    message Event { fixed64 time = 1; string name = 2; repeated KeyValue attributes = 3; uint32 dropped = 4; }
    message Link {
      bytes traceId = 1; bytes spanId = 2; string traceState = 3; repeated KeyValue attributes = 4; uint32 dropped = 5;
      fixed32 flags = 6;
    }
    message Status { string message = 2; int32 code = 3; }
    message KeyValue { string key = 1; Value value = 2; }
    message Value { oneof value { string text = 1; bool flag = 2; int64 whole = 3; double real = 4; List list = 5; } }
    message List { repeated Value values = 1; }
  `)
  .root.lookupType('Request');

const KINDS = ['unspecified', 'internal', 'server', 'client', 'producer', 'consumer'];
const STATUS_ERROR = 2;

/**
 * An OTLP/HTTP collector that ends with the test: give `url` to `tracing.endpoint`. `spans` holds what it has decoded,
 * as `{ name, kind, traceId, spanId, parentSpanId, attributes, events, links, failed, statusMessage, resource }`.
 */
export async function collector(options) {
  const spans = [];
  const running = await server(async (request, response) => {
    const body = await buffer(request).catch(() => undefined);
    if (!body) return;
    if (request.url !== '/v1/traces') return response.writeHead(404).end();
    spans.push(...decodeSpans(body));
    response.writeHead(200, { 'content-type': 'application/x-protobuf' }).end();
  }, options);
  return {
    ...running,
    spans,
    /** Waits for the first span with this name, or that passes this test. */
    span: (wanted) =>
      vi.waitUntil(() => spans.find(typeof wanted === 'string' ? ({ name }) => name === wanted : wanted), {
        timeout: 30_000,
        interval: 10,
      }),
  };
}

export function decodeSpans(body) {
  const { resourceSpans } = ExportRequest.toObject(ExportRequest.decode(body), { longs: Number, arrays: true });
  return resourceSpans.flatMap(({ resource, scopeSpans }) =>
    scopeSpans.flatMap(({ spans }) => spans.map((span) => plainSpan(span, plainAttributes(resource.attributes)))),
  );
}

function plainSpan(span, resource) {
  return {
    name: span.name,
    kind: KINDS[span.kind],
    traceId: hex(span.traceId),
    spanId: hex(span.spanId),
    parentSpanId: hex(span.parentSpanId),
    traceState: span.traceState,
    startMs: span.start / 1e6,
    endMs: span.end / 1e6,
    attributes: plainAttributes(span.attributes),
    events: span.events.map(({ name, time, attributes }) => ({
      name,
      atMs: time / 1e6,
      attributes: plainAttributes(attributes),
    })),
    links: span.links.map((link) => ({ traceId: hex(link.traceId), spanId: hex(link.spanId) })),
    failed: span.status?.code === STATUS_ERROR,
    statusMessage: span.status?.message,
    resource,
  };
}

const hex = (bytes) => bytes?.toString('hex');

const plainAttributes = (pairs) => Object.fromEntries(pairs.map(({ key, value }) => [key, plainValue(value)]));

const plainValue = ({ text, flag, whole, real, list }) => text ?? flag ?? whole ?? real ?? list?.values.map(plainValue);
