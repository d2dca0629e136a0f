import { propagation, ROOT_CONTEXT, trace } from '@opentelemetry/api';
import { getStringFromEnv } from '@opentelemetry/core';
import { NodeSDK, resources } from '@opentelemetry/sdk-node';
import { ParentBasedSampler, type SpanProcessor, TraceIdRatioBasedSampler } from '@opentelemetry/sdk-trace';
import { VERSION } from '../../util/package.js';
import { idGenerator } from './ids.js';
import { refOf, spanContextOf, type Tracing } from './tracing.js';

const SERVICE = 'a2a-gateway';

function startSdk(spanProcessors: SpanProcessor[], sampleRatio: number | undefined): NodeSDK {
  const sdk = new NodeSDK({
    spanProcessors,
    idGenerator,
    sampler:
      sampleRatio === undefined
        ? undefined
        : new ParentBasedSampler({ root: new TraceIdRatioBasedSampler(sampleRatio) }),
    resource: resources
      .defaultResource()
      .merge(resources.resourceFromAttributes({ 'service.name': SERVICE, 'service.version': VERSION })),
    // The SDK's default would add the command line, where an agent's URL can hold a password.
    resourceDetectors: getStringFromEnv('OTEL_NODE_RESOURCE_DETECTORS')
      ? undefined
      : [resources.hostDetector, resources.serviceInstanceIdDetector, resources.envDetector],
    // Left unset, each of these starts an OTLP exporter of its own.
    metricReaders: [],
    logRecordProcessors: [],
    // Context is passed by hand. AsyncLocalStorage would slow every promise in the process. The types omit null.
    contextManager: null as never,
  });
  sdk.start();
  return sdk;
}

/** Tracing through the OpenTelemetry SDK, which is slow to load: import this file only when there is a collector. */
export function sdkTracing(spanProcessors: SpanProcessor[], sampleRatio: number | undefined): Tracing {
  const sdk = startSdk(spanProcessors, sampleRatio);
  const tracer = trace.getTracer(SERVICE, VERSION);
  // The tracer stays bound to this SDK, and the global place is free for another gateway in the same process.
  trace.disable();
  return {
    exports: true,
    start({ name, kind, at, headers: incoming, parent, link }) {
      const context = parent
        ? trace.setSpanContext(ROOT_CONTEXT, spanContextOf(parent))
        : propagation.extract(ROOT_CONTEXT, incoming);
      const span = tracer.startSpan(name, { kind, startTime: at }, context);
      if (link) span.addLink({ context: spanContextOf(link) });
      const headers = {};
      // Baggage is left out, as the caller's own header passes unchanged.
      propagation.inject(trace.setSpan(ROOT_CONTEXT, span), headers);
      return { span: span.isRecording() ? span : undefined, trace: refOf(span.spanContext()), headers };
    },
    shutdown: () => sdk.shutdown().catch(() => {}),
  };
}
