import type { IncomingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import type { Socket } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';
import { grpcCodec, unknownMethodCodec } from '../../a2a/bindings/grpc.js';
import { RPCS_BY_PATH } from '../../a2a/grpc/services.js';
import { NO_AGENT } from '../../model/call-report.js';
import { Refusal } from '../../model/refusal.js';
import { CallStats } from '../../pipeline/call-stats.js';
import type { RequestContext } from '../../pipeline/context.js';
import type { Downstream } from '../../pipeline/downstream.js';
import { chargeRequest, serveCall } from '../../pipeline/pipeline.js';
import { refuse } from '../../pipeline/refuse.js';
import type { Snapshot } from '../../registry/snapshot.js';
import { overloaded } from '../../shares/shortages.js';
import { deadlineExceeded } from '../../upstream/failures.js';
import { Slab } from '../../util/slab.js';
import type { HandlerDeps } from '../request-handler.js';
import { readOrigin, requestInfo } from '../request-info.js';
import { GrpcDownstream, type RequestStart } from './downstream.js';
import { declaredSize, type Opening, readOpening } from './request-message.js';
import { findGrpcRoute, type GrpcRoute } from './router.js';

const UNITS_MS: Readonly<Record<string, number>> = { H: 3_600_000, M: 60_000, S: 1000, m: 1, u: 1e-3, n: 1e-6 };
/** The most that `grpc-timeout` holds in milliseconds, which is over a day. */
const MAX_TIMEOUT_MS = 99_999_999;
const MAX_TIMER_MS = 2 ** 31 - 1;
const SWEEP_MS = 20;
const MAX_UNROUTED = 10_000;

export interface GrpcRequest {
  readonly stream: ServerHttp2Stream;
  readonly headers: IncomingHttpHeaders;
  readonly rawHeaders: readonly string[];
  readonly socket: Socket;
}

/** Routes each gRPC call to the pipeline, and knows which are still open. */
export class CallHandler {
  readonly #current: () => Snapshot;
  readonly #services: HandlerDeps;
  readonly #dataPort: number;
  readonly #open = new Slab<Downstream>();

  constructor(current: () => Snapshot, services: HandlerDeps, dataPort: number) {
    this.#dataPort = dataPort;
    this.#current = current;
    this.#services = services;
  }

  async allEnded(): Promise<void> {
    while (this.#open.size > 0) await delay(SWEEP_MS, undefined, { ref: false });
  }

  abortAll(refusal: Refusal): void {
    for (const downstream of this.#open.list()) downstream.abort(refusal);
  }

  async handle(request: GrpcRequest): Promise<void> {
    const deadline = performance.now() + timeoutOf(request.headers);
    const context = await this.#contextOf(request, deadline);
    const { route, head, codec, downstream } = context;
    downstream.connection = this.#services.shares.connections.of(request.socket);
    const place = this.#open.add(downstream);
    const leftMs = deadline - performance.now();
    const expire = () => {
      const refusal = deadlineExceeded();
      downstream.expire(refusal, codec.encodeRefusal(refusal, codec.guessCall(head)));
    };
    const timer = leftMs > MAX_TIMER_MS ? undefined : setTimeout(expire, Math.max(leftMs, 0));
    try {
      if (route instanceof Refusal) await refuseUnrouted(context, route);
      else await serveCall({ ...context, route });
    } finally {
      clearTimeout(timer);
      this.#open.remove(place);
    }
  }

  async #contextOf({ stream, headers: all, rawHeaders, socket }: GrpcRequest, deadline: number) {
    const services = this.#services;
    const path = all[':path'] ?? '';
    const rpc = RPCS_BY_PATH.get(path);
    const headers = headersOf(all, deadline);
    const message = { method: 'POST', httpVersion: '2', headers, socket };
    const origin = readOrigin(message, this.#current());
    let route: GrpcRoute | Refusal;
    let start: RequestStart | undefined;
    try {
      if (!rpc) throw new Refusal('METHOD_NOT_FOUND', 'This is no method of the A2A service, in 1.0 or in 0.3.');
      const opening = await this.openingOf(stream, rpc.tenantField, origin.address);
      route = findGrpcRoute(this.#current(), rpc, opening.tenant?.value ?? '', origin, this.#dataPort);
      start = { opening, encoding: all['grpc-encoding'], tenant: route.tenant };
      headers['content-length'] = String(declaredSize(opening));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      route = error;
    }
    const snapshot = this.#current();
    const info = requestInfo(message, path, origin, route instanceof Refusal ? { kind: 'none' } : route);
    const head = { method: 'POST', path, query: '', headers, rawHeaders, socket };
    const codec = rpc ? grpcCodec(rpc) : unknownMethodCodec;
    const observer = services.telemetry.observeCall(info, headers);
    const stats = new CallStats(info, codec.guessCall(head), observer, services.history);
    const downstream = new GrpcDownstream(stream, start, snapshot.settings.requestTimeout);
    downstream.addHeaders({ 'x-request-id': info.requestId });
    return { info, head, route, codec, downstream, stats, snapshot, services };
  }

  /** Until a request has named its agent, it counts against its sender's address. */
  async openingOf(stream: ServerHttp2Stream, tenantField: number | undefined, address: string): Promise<Opening> {
    const share = this.#services.shares.of(NO_AGENT, undefined, address);
    share.usage.add('calls', 1);
    try {
      if (share.usage.calls > MAX_UNROUTED)
        throw overloaded('too many calls from one address have sent no message yet');
      return await readOpening(stream, tenantField, this.#current().settings.requestTimeout);
    } finally {
      share.usage.add('calls', -1);
    }
  }
}

async function refuseUnrouted(context: RequestContext<unknown>, refusal: Refusal): Promise<void> {
  const { downstream, stats } = context;
  const share = chargeRequest(context);
  if (refusal.reason !== 'OVERLOADED') await share.turn(downstream.signal);
  await refuse(context, downstream.signal.aborted ? downstream.signal.reason : refusal);
  stats.finish(downstream.status);
}

/** In milliseconds. One that is malformed is ignored, as gRPC's own servers do. */
function timeoutOf(headers: IncomingHttpHeaders): number {
  const [, amount, unit = ''] = /^(\d{1,8})([HMSmun])$/.exec(String(headers['grpc-timeout'])) ?? [];
  return amount === undefined ? Number.POSITIVE_INFINITY : Number(amount) * (UNITS_MS[unit] ?? 1);
}

/** The call's metadata as the headers of any other request. */
function headersOf(all: IncomingHttpHeaders, deadline: number): IncomingHttpHeaders {
  const headers: IncomingHttpHeaders = {};
  for (const name in all) if (!/^(?::|grpc-|content-)/.test(name)) headers[name] = all[name];
  headers.host = all[':authority'] ?? all.host;
  if (deadline - performance.now() > MAX_TIMEOUT_MS) return headers;
  // Read when the call is forwarded, so that the agent is told how much time is left.
  const get = () => `${Math.max(Math.ceil(deadline - performance.now()), 1)}m`;
  return Object.defineProperty(headers, 'grpc-timeout', { get, enumerable: true });
}
