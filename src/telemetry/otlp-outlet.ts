import { convertLegacyHttpOptions, createOtlpHttpExportDelegate } from '@opentelemetry/otlp-exporter-base/node-http';
import { ProtobufTraceSerializer } from '@opentelemetry/otlp-transformer';
import { encodeRequest, encodeSpan, type SpanSource } from './otlp-encoding.js';
import type { SpanOutlet } from './span-queue.js';

/** OTLP over HTTP in protobuf. The SDK does the sending, with its variables, retries and compression. */
export function otlpOutlet(url: string | undefined): SpanOutlet<Buffer> {
  // A gateway has one tracer, so every span has the resource and scope of the first.
  let source: SpanSource | undefined;
  const sender = createOtlpHttpExportDelegate(
    convertLegacyHttpOptions({ url }, 'TRACES', 'v1/traces', { 'Content-Type': 'application/x-protobuf' }),
    {
      serializeRequest: (spans: Buffer[]) => (source ? encodeRequest(source, spans) : Buffer.alloc(0)),
      deserializeResponse: ProtobufTraceSerializer.deserializeResponse,
    },
    'otlp_http_span_exporter',
    { name: 'span', countItems: (spans) => spans.length },
    undefined,
  );
  return {
    isOtlp: true,
    prepare(span) {
      source ??= span;
      return encodeSpan(span);
    },
    export: (spans, done) => sender.export(spans, done),
    shutdown: () => sender.shutdown(),
  };
}
