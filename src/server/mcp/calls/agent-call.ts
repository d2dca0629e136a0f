import type { Envelope, Splitter } from '../../../a2a/codec.js';
import { CODECS } from '../../../a2a/codecs.js';
import { DIALECTS } from '../../../a2a/dialects.js';
import { itemsOf, memberOf, startOf, textOf } from '../../../a2a/json/raw/open.js';
import { ReplyEnvelope } from '../../../a2a/translate/envelope.js';
import { Losses } from '../../../a2a/translate/losses.js';
import type { A2aReply, A2aRequest } from '../../../a2a/translate/model.js';
import type { AgentEvent } from '../../../model/agent-event.js';
import type { Call } from '../../../model/call.js';
import type { RequestHeaders } from '../../../model/http.js';
import { CallStats } from '../../../pipeline/call-stats.js';
import { serveCall } from '../../../pipeline/pipeline.js';
import { overloaded } from '../../../shares/shortages.js';
import { ByteList } from '../../../util/byte-list.js';
import { runLogged } from '../../../util/logger.js';
import { publicBaseOf } from '../../router.js';
import type { UsableAgent } from '../agents.js';
import type { McpContext } from '../context.js';
import { LocalDownstream } from './local-downstream.js';

const codec = CODECS.jsonrpc;
const dialect = DIALECTS.jsonrpc['1.0'];
/** The only headers of the caller's that the pipeline sees, so no setting can pass a credential on. */
const CARRIED = ['traceparent', 'tracestate', 'baggage', 'user-agent', 'a2a-extensions', 'x-forwarded-for'];

/** A failure for the model to read: the agent's error, or the gateway's refusal. */
export class CallFailed extends Error {
  constructor(
    message: string,
    readonly reason?: string,
  ) {
    super(message);
  }
}

export function resultTooLarge(most: string): CallFailed {
  return new CallFailed(
    `The agent's answer is over ${most}. Ask for less, or get the task over A2A.`,
    'RESULT_TOO_LARGE',
  );
}

export interface SizedReply {
  readonly reply: A2aReply;
  readonly size: number;
}

/** One A2A call that an MCP caller makes through the pipeline. */
export class AgentCall {
  readonly #context: McpContext;
  readonly #call: Call;
  readonly #downstream: LocalDownstream;
  #hasLeft = false;

  constructor(context: McpContext, { name, tenant }: UsableAgent, request: A2aRequest) {
    const { deps, share, credentials } = context;
    const { services, open } = deps;
    const snapshot = deps.current();
    const agent = snapshot.agents.get(name);
    if (!agent) throw new CallFailed('This agent is no longer served.', 'ROUTE_NOT_FOUND');
    const encoded = share.timed(() => codec.encodeRequest({ ...request, tenant }, dialect, new Losses()));
    const { body = Buffer.alloc(0), ...line } = encoded;
    const carried = CARRIED.map((header) => [header, context.head.headers[header]]).filter(([, value]) => value);
    const headers: RequestHeaders = {
      ...Object.fromEntries(carried),
      ...line.headers,
      'content-length': String(body.length),
    };
    const head = { ...line, headers, rawHeaders: [], socket: context.head.socket, verified: credentials };
    const info = { ...context.info, agent: name, startedAt: Date.now() };
    const route = { kind: 'jsonrpc', agent, publicBase: publicBaseOf(snapshot, info, agent, false) } as const;
    const downstream = new LocalDownstream(body);
    this.#context = context;
    this.#call = { method: request.operation, dialect };
    this.#downstream = downstream;

    const stats = new CallStats(info, this.#call, services.telemetry.observeCall(info, headers), services.history);
    const place = open.add(downstream);
    const served = () => serveCall({ info, head, route, codec, downstream, stats, snapshot, services });
    void runLogged(services.log, 'an MCP tool call', served).finally(() => {
      open.remove(place);
      downstream.releaseBody();
      if (!downstream.reply.writableEnded) downstream.destroy();
    });
  }

  /** A blocking send has reached the agent, whose answer is recorded whether or not anyone waits. */
  get isWithAgent(): boolean {
    return this.#downstream.outlivesCaller !== undefined;
  }

  /** Ends `replies` quietly. The task goes on. */
  leave(): void {
    if (this.#hasLeft) return;
    this.#hasLeft = true;
    this.#downstream.leave();
  }

  /** The reply, or each event. Throws CallFailed for an error. */
  async *replies(): AsyncGenerator<SizedReply, void> {
    const { share, deps } = this.#context;
    const downstream = this.#downstream;
    const { maxBodySize } = deps.current().settings.mcp;
    const tooLarge = () => resultTooLarge(`${maxBodySize} bytes, the gateway's mcp.maxBodySize`);
    const lease = share.lease({ evict: () => downstream.abort(overloaded()) });
    const whole = new ByteList();
    let splitter: Splitter | undefined;
    try {
      for await (const chunk of downstream.reply) {
        const format = codec.streamFormat(downstream.headers);
        if (format) {
          splitter ??= format.splitter();
          for (const { bytes, part } of splitter.push(chunk, maxBodySize)) {
            if (part !== 'whole' || bytes.length > maxBodySize) throw tooLarge();
            await format.readAhead?.(bytes, share);
            const event = share.timed(() => format.decodeEvent(bytes, {}));
            const reply = event && this.#read(event);
            if (reply) yield { reply, size: bytes.length };
          }
        } else whole.add(chunk);
        if (whole.size > maxBodySize) throw tooLarge();
        if (!lease.resize(splitter?.heldBytes ?? whole.size)) throw overloaded();
      }
      if (splitter) return;
      const { status = 502 } = downstream;
      const bytes = whole.take();
      await codec.readAhead?.(bytes, share);
      const reply = this.#read(
        share.timed(() => codec.decodeReply(status, bytes, {})),
        status,
      );
      if (!reply)
        throw new CallFailed(`The agent answered HTTP ${status} with no task or message.`, 'AGENT_REPLY_UNUSABLE');
      yield { reply, size: bytes.length };
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ERR_STREAM_PREMATURE_CLOSE') throw error;
      if (!this.#hasLeft) throw new CallFailed("The agent's reply broke off.", 'STREAM_BROKEN');
    } finally {
      lease.resize(0);
      this.leave();
    }
  }

  #read(message: Envelope<AgentEvent>, status?: number): A2aReply | undefined {
    const envelope = new ReplyEnvelope({ codec, call: this.#call, status }, message);
    const reply = this.#context.share.timed(() => envelope.full());
    if (!reply?.error) return reply;
    const details = itemsOf(startOf(reply.error.data));
    const own = [...details].find((detail) => memberOf(detail, 'domain') === 'a2a-gateway');
    const reason = message.facts.errorReason ?? textOf(memberOf(own, 'reason'), 64);
    const seconds = Number(this.#downstream.headers['retry-after']);
    const advice = seconds > 0 ? ` Wait ${seconds} s before another try.` : '';
    throw new CallFailed(reply.error.message + advice, reason);
  }
}
