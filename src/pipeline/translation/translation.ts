import type { Codec, Envelope } from '../../a2a/codec.js';
import { codecFor } from '../../a2a/codecs.js';
import { isListParameter } from '../../a2a/json/task-list.js';
import { ReplyEnvelope, RequestEnvelope, requireCheckedIds } from '../../a2a/translate/envelope.js';
import { historyLengthOf, withHistoryLength } from '../../a2a/translate/events.js';
import { translatedHeaders } from '../../a2a/translate/headers.js';
import { Losses } from '../../a2a/translate/losses.js';
import type { A2aReply, A2aRequest } from '../../a2a/translate/model.js';
import { readInSteps, STEP_BYTES } from '../../a2a/translate/read-values.js';
import { queryPairs } from '../../auth/request-credentials.js';
import type { AgentEvent } from '../../model/agent-event.js';
import type { Call, Dialect } from '../../model/call.js';
import type { HeaderMap } from '../../model/http.js';
import type { MetricsSink } from '../../model/metrics-sink.js';
import { Refusal } from '../../model/refusal.js';
import type { Replica } from '../../upstream/replica.js';
import type { UpstreamRequest } from '../../upstream/transport.js';
import { fewAtOnce, nextTurn, runInTurns } from '../../util/turns.js';
import { requireCheckedWebhook } from '../checked-webhook.js';
import type { CallContext } from '../context.js';
import { translatedTarget } from '../targets.js';

const NO_BYTES = Buffer.alloc(0);

/** One call to an agent that speaks another dialect than its caller. Filters see only the caller's. */
export class Translation {
  readonly context: CallContext;
  /** The agent's. */
  readonly codec: Codec;
  /** The call as the agent gets it. */
  readonly call: Call;
  /** What the agent is sent besides A2A itself: credentials, trace context and the caller's own. */
  readonly headers: HeaderMap;
  readonly query: string;
  readonly losses = new Losses();
  #historyLength: number | undefined;

  constructor(context: CallContext, dialect: Dialect, headers: HeaderMap) {
    this.context = context;
    this.call = { ...context.call, dialect };
    this.codec = codecFor(this.call);
    this.headers = translatedHeaders(headers);
    this.query = foreignQuery(context.forwarding.query);
  }

  /** Whether one side speaks 1.0 and the other does not. */
  get crossesVersions(): boolean {
    return (this.call.dialect.version === '1.0') !== (this.context.call.dialect.version === '1.0');
  }

  /** The request for the agent. It is read again as the agent will read it, and refused if its ids differ. */
  async upstreamRequest(request: Envelope<Call>, replica: Replica): Promise<UpstreamRequest> {
    const { codec, head, call, card, share, services, route } = this.context;
    const { dialect } = this.call;
    const read = () => new RequestEnvelope(codec, head, request, this.losses).full();
    const model = await this.#readFor(this.codec, request, read);
    const encoded = share.timed(() => {
      const full = { ...model, tenant: call.tenant };
      this.#checkWebhook(full);
      this.#historyLength = historyLengthOf(full);
      return this.codec.encodeRequest(full, dialect, this.losses, call.rpcId);
    });
    const { method, path, body = NO_BYTES } = encoded;
    const headers = { ...this.headers, ...encoded.headers };
    const query = [encoded.query, this.query].filter(Boolean).join('&');
    const reading = this.codec.readAhead?.(body, share);
    if (reading) await reading;
    const sent = share.timed(() => this.codec.decodeRequest({ method, path, query, headers }, body, {}));
    requireCheckedIds(sent.facts, call, dialect);
    requireCheckedWebhook(this.context, sent);
    services.metrics.callTranslated(route.agent.name, call.dialect, dialect);
    this.countLosses();
    const target = translatedTarget(card, this.call, replica, { method, path, query, headers });
    return { method, origin: target.origin, path: target.path, headers, body: encoded.body };
  }

  /** A reply, or with no `status` an event. Undefined when it is no answer to this call. */
  async read(message: Envelope<AgentEvent>, status?: number): Promise<A2aReply | undefined> {
    const read = () => new ReplyEnvelope({ codec: this.codec, call: this.call, status }, message, this.losses).full();
    const reply = await this.#readFor(this.context.codec, message, read);
    if (reply?.task) return { task: withHistoryLength(reply.task, this.#historyLength) };
    const error = this.call.method === 'SubscribeToTask' && this.crossesVersions ? reply?.error : undefined;
    // Python's 0.3 agents call a subscription to a finished task invalid, and 1.0 calls it unsupported.
    const isFinished = error?.code === -32602 && /terminal state/i.test(error.message);
    return isFinished ? { error: { ...error, code: -32004 } } : reply;
  }

  countLosses(): void {
    countLosses(this.context.services.metrics, this.context.route.agent.name, this.losses);
  }

  /** Reads a message into the model, for `target` to write. A large one gives way to other calls. */
  #readFor<Model extends A2aRequest | A2aReply | undefined>(
    target: Codec,
    { bytes }: Envelope<unknown>,
    read: () => Model,
  ) {
    const { share } = this.context;
    if (bytes.length <= STEP_BYTES) return share.timed(read);
    return fewAtOnce(async () => {
      const model = await runInTurns(readInSteps(read), share);
      if (model) await target.writeAhead?.(model, share);
      await nextTurn();
      return model;
    });
  }

  /** Otherwise the agent would post its own version's bodies straight to the caller's webhook. */
  #checkWebhook({ operation, params }: A2aRequest): void {
    const inline = 'configuration' in params ? params.configuration?.taskPushNotificationConfig : undefined;
    const setsWebhook = inline !== undefined || operation === 'CreateTaskPushNotificationConfig';
    if (!setsWebhook || !this.crossesVersions || this.context.route.agent.settings.push.mode === 'relay') return;
    const message =
      `This agent sends notifications in A2A ${this.call.dialect.version}, and the gateway translates them only with ` +
      'push.mode: relay. Ask its operator for that, use that version, or stream or poll the task.';
    throw new Refusal('PUSH_NOTIFICATION_NOT_SUPPORTED', message, { detail: 'set push.mode: relay' });
  }
}

/** Counts what has been left out since the last time. */
export function countLosses(metrics: MetricsSink, agent: string, { counts }: Losses): void {
  if (counts.size === 0) return;
  for (const [loss, count] of counts) metrics.translationDropped(agent, loss, count);
  counts.clear();
}

/** The parameters that are none of A2A's, such as a key. The agent's dialect spells the others in its own way. */
export function foreignQuery(query: string): string {
  if (query === '') return query;
  const foreign = queryPairs(query).filter(({ name }) => !isListParameter(name) && name !== 'tenant');
  return foreign.map(({ raw }) => raw).join('&');
}
