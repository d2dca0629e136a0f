// The SDK's OTLP exporters, built from their parts because the ready-made classes hide the collector's answer.
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import type { Agent, ClientRequest, IncomingMessage } from 'node:http';
import { ExportResultCode, getStringFromEnv } from '@opentelemetry/core';
import type { IOtlpExportDelegate } from '@opentelemetry/otlp-exporter-base';
import { convertLegacyHttpOptions, createOtlpHttpExportDelegate } from '@opentelemetry/otlp-exporter-base/node-http';
import {
  JsonTraceSerializer,
  ProtobufTraceSerializer,
  TraceExporterMetricsHelper,
} from '@opentelemetry/otlp-transformer';
import type { ReadableSpan } from '@opentelemetry/sdk-trace';
import type { Logger } from '../../util/logger.js';
import { checkProxy, setGrpcProxy, withProxy } from './proxy.js';
import type { Exporter, PartialSuccess } from './span-processor.js';

const TRACES_PATH = '/v1/traces';
const RESPONSES = 'http.client.response.finish';
const RETRYABLE = [429, 502, 503, 504];
const MAX_PAUSE_MS = 300_000;
const GRPC_UNAVAILABLE = 14;

type Serializer = typeof ProtobufTraceSerializer;

export async function otlpExporter(endpoint: string | undefined, log: Logger): Promise<Exporter> {
  const protocol = otlpVariable('PROTOCOL') ?? 'http/protobuf';
  if (protocol === 'grpc') return grpcExporter(endpoint);
  if (protocol === 'http/json') return httpExporter(endpoint, JsonTraceSerializer, 'application/json');
  if (protocol !== 'http/protobuf') {
    log.warn({ protocol }, 'unknown OTLP protocol, so http/protobuf is used; the others are grpc and http/json');
  }
  return httpExporter(endpoint, ProtobufTraceSerializer, 'application/x-protobuf');
}

/** An OTLP setting, from its variable for traces or else from the general one. */
export function otlpVariable(name: 'ENDPOINT' | 'PROTOCOL'): string | undefined {
  return getStringFromEnv(`OTEL_EXPORTER_OTLP_TRACES_${name}`) ?? getStringFromEnv(`OTEL_EXPORTER_OTLP_${name}`);
}

function exporterOf(
  serializer: Serializer,
  create: (serializer: Serializer) => IOtlpExportDelegate<ReadableSpan[]>,
): Exporter {
  // The SDK decodes a response and calls back in the same turn, so answers to different requests cannot mix.
  let partialSuccess: PartialSuccess | undefined;
  const encoded = new WeakMap<ReadableSpan[], Uint8Array>();
  const delegate = create({
    serializeRequest: (spans) => encoded.get(spans) ?? serializer.serializeRequest(spans),
    deserializeResponse(bytes) {
      const response = serializer.deserializeResponse(bytes);
      partialSuccess = response.partialSuccess;
      return response;
    },
  });
  return {
    isOtlp: true,
    encode:
      serializer === ProtobufTraceSerializer ? (spans) => serializer.serializeRequest(spans) ?? Buffer.of() : undefined,
    send(spans, bytes) {
      if (bytes) encoded.set(spans, bytes);
      return new Promise((resolve, reject) =>
        delegate.export(spans, ({ code, error }) => {
          if (code === ExportResultCode.SUCCESS) resolve(partialSuccess);
          else reject(error);
          partialSuccess = undefined;
        }),
      );
    },
    shutdown: () => delegate.shutdown(),
  };
}

function httpExporter(endpoint: string | undefined, serializer: Serializer, type: string): Exporter {
  const url = endpoint && tracesUrl(endpoint);
  const options = convertLegacyHttpOptions({ url }, 'TRACES', TRACES_PATH.slice(1), { 'Content-Type': type });
  const agents = new WeakSet<Agent>();
  const agentFactory = async (protocol: string) => {
    const agent = withProxy(await options.agentFactory(protocol), protocol);
    agents.add(agent);
    return agent;
  };
  const exporter = exporterOf(serializer, (observed) =>
    createOtlpHttpExportDelegate(
      { ...options, agentFactory },
      observed,
      'otlp_http_span_exporter',
      TraceExporterMetricsHelper,
      undefined,
    ),
  );

  // The SDK gives up on a Retry-After that is longer than its timeout, and does not pass the header on.
  let retryAt = 0;
  const onResponse = (message: unknown) => {
    const { request, response } = message as { request: ClientRequest & { agent: Agent }; response: IncomingMessage };
    const after = response.headers['retry-after'];
    if (!after || !agents.has(request.agent) || !RETRYABLE.includes(response.statusCode ?? 0)) return;
    const asked = /^\d+$/.test(after) ? Date.now() + Number(after) * 1000 : Date.parse(after) || 0;
    retryAt = Math.min(asked, Date.now() + MAX_PAUSE_MS);
  };
  subscribe(RESPONSES, onResponse);
  return {
    ...exporter,
    retryAt: () => retryAt,
    shutdown: () => exporter.shutdown().finally(() => unsubscribe(RESPONSES, onResponse)),
  };
}

/** People write a collector's address both with and without the path. */
function tracesUrl(endpoint: string): string {
  const url = new URL(endpoint);
  const path = url.pathname.replace(/\/$/, '');
  url.pathname = path.endsWith(TRACES_PATH) ? path : path + TRACES_PATH;
  return url.href;
}

async function grpcExporter(endpoint = otlpVariable('ENDPOINT')): Promise<Exporter> {
  const { convertLegacyOtlpGrpcOptions, createOtlpGrpcExportDelegate } = await import(
    '@opentelemetry/otlp-grpc-exporter-base'
  );
  const options = convertLegacyOtlpGrpcOptions({ url: endpoint }, 'TRACES');
  const path = '/opentelemetry.proto.collector.trace.v1.TraceService/Export';
  const exporter = exporterOf(ProtobufTraceSerializer, (observed) =>
    createOtlpGrpcExportDelegate(
      options,
      observed,
      'otlp_grpc_span_exporter',
      TraceExporterMetricsHelper,
      undefined,
      'TraceExportService',
      path,
    ),
  );
  if (options.url.startsWith('unix:')) return exporter;
  const target = new URL(`${endpoint?.startsWith('http://') ? 'http' : 'https'}://${options.url}`);
  return {
    ...exporter,
    async send(spans, bytes) {
      setGrpcProxy(target);
      return exporter.send(spans, bytes).catch(async (error) => {
        if (error?.code === GRPC_UNAVAILABLE) await checkProxy(target);
        throw error;
      });
    },
  };
}
