import { setTimeout as sleep } from 'node:timers/promises';
import { readAhead } from '../a2a/json/raw/read.js';
import { parseReply, readReply, taskOfUnknownEvent } from '../a2a/json/reply.js';
import type { AgentSettings } from '../config/settings.js';
import type { AgentEvent } from '../model/agent-event.js';
import { NO_AGENT } from '../model/call-report.js';
import { DecisionTally, isGuarded } from '../model/guardrail.js';
import { causeOf, Refusal } from '../model/refusal.js';
import { EXTENSION_HEADERS } from '../model/task-scope.js';
import { isTerminal, isWaitingOnCaller } from '../model/task-state.js';
import type { Share } from '../shares/shares.js';
import { keyedLimit } from '../util/per-key.js';
import { agentNamed, type GuardNotification, isDenial, type PushRuntime, shareOf } from './deps.js';
import type { Revocation } from './revocation.js';
import type { Notification } from './store.js';
import {
  afterDenial,
  enqueued,
  type QueueEntry,
  queueProblem,
  renewedExpiry,
  type Webhook,
  webhookIdOf,
} from './webhook.js';

/** The agent's other headers may hold its credentials, which the webhook must not see. */
const FORWARDED_HEADERS = ['content-type', 'a2a-version', ...Object.values(EXTENSION_HEADERS)];

/** About what it costs to check and store a notification, in steps too small to time. */
const STORE_MS = 0.5;
const BIND_WAIT_MS = 1_000;
const BIND_POLL_MS = 100;
/** A full queue that has delivered this recently is about to have room. */
const MOVING_MS = 5_000;
const MAX_ROOM_POLL_MS = 100;

/** An agent's POST to a callback URL. */
export interface CallbackRequest {
  readonly token: string;
  /** By lower-case name. */
  readonly headers: Readonly<Record<string, string | string[] | undefined>>;
  /** Called only once the token is known to be good. */
  readBody(maxBytes: number, share: Share): Promise<Buffer>;
}

/** Checks agents' notifications, records their task's state, and queues them. */
export class CallbackReceiver {
  readonly #runtime: PushRuntime;
  readonly #revocation: Revocation;
  readonly #inArrivalOrder = keyedLimit(1);

  constructor(runtime: PushRuntime, revocation: Revocation) {
    this.#runtime = runtime;
    this.#revocation = revocation;
  }

  /** Resolves to the webhook's id once the notification is stored. Rejects with a Refusal. */
  async receive({ token, headers, readBody }: CallbackRequest): Promise<string> {
    const { metrics, log } = this.#runtime;
    const { webhook, agent } = await this.#find(token);
    try {
      const share = shareOf(this.#runtime, webhook);
      const body = await readBody(agent.maxBodySize, share);
      await share.turn();
      share.spend(STORE_MS);
      await this.#inArrivalOrder(token, async () => {
        if ((await this.#revocation.enforce(webhook)) === 'revoked') throw unknownCallback();
        await this.#store(webhook, agent, { body, headers: forwardedHeaders(headers) });
      });
    } catch (error) {
      const reason = error instanceof Refusal ? error.reason : undefined;
      const fields = { agent: agent.name, taskId: webhook.taskId, reason, problem: causeOf(error) };
      const isRefused = error instanceof Refusal && error.status !== 503;
      metrics.pushNotification(agent.name, isRefused ? 'refused' : 'not_stored');
      log.warn(fields, isRefused ? 'push notification refused' : 'push notification not stored');
      throw error;
    }
    metrics.pushNotification(agent.name, 'queued');
    return webhook.id;
  }

  async #find(token: string): Promise<{ webhook: Webhook; agent: AgentSettings }> {
    const { webhooks, metrics, settings } = this.#runtime;
    const reading = /^[\w-]{43}$/.test(token) ? webhooks.read(webhookIdOf(token)) : undefined;
    const webhook = await reading?.catch((error) => {
      // Without the record, the agent is unknown.
      metrics.pushNotification(NO_AGENT, 'not_stored');
      throw error;
    });
    const agent = webhook && agentNamed(settings(), webhook.agent);
    if (agent && agent.push.mode !== 'off' && webhook.withheld !== undefined && webhook.expiresAt > Date.now()) {
      return { webhook, agent };
    }
    metrics.pushNotification(agent?.name ?? NO_AGENT, 'refused');
    throw unknownCallback();
  }

  async #store(webhook: Webhook, agent: AgentSettings, { body, headers }: Notification): Promise<void> {
    const { replica, trace } = webhook.registration;
    await readAhead(body, shareOf(this.#runtime, webhook));
    const json = parseReply(body);
    const tally = isGuarded(agent, 'reply') ? new DecisionTally() : undefined;
    const read = readReply(json, body.length, tally ? { usage: agent.usage } : agent);
    const event = read.kind === 'unknown' ? { ...read, taskId: taskOfUnknownEvent(json) } : read;
    const taskId = webhook.taskId ?? event.taskId;
    const span = this.#runtime.pushTracer.start({ name: 'push.receive', agent: agent.name, taskId, parent: trace });
    try {
      await this.#checkTask(webhook, event);
      const observe = (facts: AgentEvent) =>
        this.#runtime.ledger.observe(agent.name, facts, { replica, trace, call: webhook.registration });
      // A caller must learn that its task has ended or needs input.
      const isUrgent = event.state && (isTerminal(event.state) || isWaitingOnCaller(event.state));
      const queue = async (shown: Notification, facts: AgentEvent, change?: Partial<Webhook>) => {
        const { caller } = webhook.registration;
        if (!isUrgent) await this.#runtime.capacity.admit({ agent: agent.name, caller, bytes: shown.body.length });
        const notification = { ...shown, trace: span.trace };
        await this.#enqueue(webhook.id, agent, { ...facts, size: shown.body.length }, notification, change);
      };
      // The notification before this one may have changed what is held since the record was read.
      const latest = (tally && (await this.#withEarlierTask(webhook.id))) || webhook;
      // Text is checked in order, so a notification behind unchecked ones is checked after them.
      const isBehind = latest.queue.length > 0 && (!latest.held?.overlap || latest.held.atDelivery);
      if (tally && !isBehind) {
        const share = shareOf(this.#runtime, webhook);
        const source = { agent, webhook: latest, taskId, share, tally };
        const { notifications, held } = await this.#guarded(source, { body, headers }, (reason) =>
          observe({ ...read, reason }),
        );
        const last = notifications.pop();
        // Only text that was held comes before the notification's own event.
        for (const shown of notifications) await queue(shown, { kind: 'artifact', size: 0, taskId: event.taskId });
        const isOver = event.state && isTerminal(event.state);
        if (last) await queue(last, event, isOver ? { held, earlierTask: undefined } : { held });
        else await this.#runtime.webhooks.update(webhook.id, (latest) => ({ ...latest, held }));
      } else {
        await observe(read);
        const shown = await this.#runtime.translate(agent.name, webhook.registration, event.taskId ?? '', {
          body,
          headers,
        });
        if (shown) await queue(shown, event, tally ? undefined : { held: undefined });
      }
      span.end({ status: 200, guardrails: tally?.summary });
    } catch (error) {
      const refusal = error instanceof Refusal ? error : undefined;
      span.end({
        status: refusal?.status ?? 500,
        error: refusal?.reason ?? 'INTERNAL_ERROR',
        guardrails: tally?.summary,
      });
      throw error;
    }
  }

  /** The call that sets a webhook on a running task fetches that task after the agent has taken the config. */
  async #withEarlierTask(id: string): Promise<Webhook | undefined> {
    for (let waited = 0; ; waited += BIND_POLL_MS) {
      const webhook = await this.#runtime.webhooks.read(id);
      if (!webhook || webhook.accepted || webhook.held || webhook.earlierTask || waited >= BIND_WAIT_MS) return webhook;
      if (webhook.registration.askable || webhook.registration.sentAt !== undefined) return webhook;
      await sleep(BIND_POLL_MS);
    }
  }

  /** The task's state is recorded whatever the guardrails decide, but only with a reason that they have passed. */
  async #guarded(
    source: Parameters<GuardNotification>[0],
    notification: Notification,
    observe: (reason?: string) => Promise<unknown>,
  ) {
    const { webhooks, guard } = this.#runtime;
    const checked = await guard(source, notification).catch(async (error) => {
      await observe();
      if (source.webhook.held && isDenial(error)) {
        await webhooks.update(source.webhook.id, (latest) => ({ ...latest, held: afterDenial(latest.held) }));
      }
      throw error;
    });
    await observe(checked.reason);
    return checked;
  }

  /** A notification that arrives before the send's reply binds the webhook, if that send may have started its task. */
  async #checkTask(webhook: Webhook, { kind, taskId }: AgentEvent): Promise<void> {
    if (taskId === undefined && kind === 'message') return;
    if (taskId === undefined || kind === 'error') {
      throw new Refusal(
        'INVALID_REQUEST',
        'A notification must be a message, or JSON that names its task: a Task or a StreamResponse.',
      );
    }
    let own = webhook.taskId;
    if (own === undefined && (await this.#mayHaveStarted(webhook, taskId))) {
      await this.#runtime.webhooks.update(webhook.id, (latest) => {
        own = latest.taskId ?? taskId;
        return latest.taskId === undefined ? { ...latest, taskId } : undefined;
      });
    }
    // With clock skew between gateways the send's own task can look older. Its reply is then about to bind the webhook.
    for (let waited = 0; own === undefined && waited < BIND_WAIT_MS; waited += BIND_POLL_MS) {
      await sleep(BIND_POLL_MS);
      own = (await this.#runtime.webhooks.read(webhook.id))?.taskId;
    }
    if (own !== taskId) {
      throw new Refusal(
        'CALLER_NOT_ALLOWED',
        'This callback URL belongs to another task. Use the one set for this task.',
      );
    }
  }

  async #mayHaveStarted({ agent, createdAt, registration }: Webhook, taskId: string): Promise<boolean> {
    const task = await this.#runtime.webhooks.query(async () => this.#runtime.ledger.get(agent, taskId));
    if (!task) return true;
    if (task.owner !== undefined && task.owner !== registration.caller?.name) return false;
    // Some agents answer a message that names only a context by continuing that context's task.
    return task.startedAt >= createdAt || (task.contextId !== undefined && task.contextId === registration.contextId);
  }

  /** Most agents never resend, so one that outruns a working webhook is slowed down instead of refused. */
  async #enqueue(
    id: string,
    agent: AgentSettings,
    event: AgentEvent,
    notification: Notification,
    change?: Partial<Webhook>,
  ): Promise<void> {
    const { webhooks } = this.#runtime;
    const { kind, state, size } = event;
    const deadline = Date.now() + MOVING_MS;
    for (let pause = 4; ; pause = Math.min(2 * pause, MAX_ROOM_POLL_MS)) {
      const backlog = await webhooks.query((store) => store.backlog(agent.name));
      let mustWait = false;
      const append = (webhook: Webhook) => {
        if (webhook.withheld === undefined || webhook.taskId !== (event.taskId ?? webhook.taskId)) return undefined;
        const now = Date.now();
        const entry: QueueEntry = { receivedAt: now, size, kind, state };
        const problem = queueProblem(webhook, entry, backlog, agent.push);
        if (!problem)
          return { ...enqueued(webhook, entry), ...change, accepted: true, expiresAt: renewedExpiry(agent) };
        const isMoving = !webhook.problem && webhook.queue.length > 0 && now < (webhook.deliveredAt ?? 0) + MOVING_MS;
        mustWait = isMoving && now < deadline;
        if (!mustWait) throw new Refusal('OVERLOADED', problem, { headers: { 'retry-after': '30' } });
        return undefined;
      };
      if (await webhooks.update(id, append, notification)) return;
      if (!mustWait) throw unknownCallback();
      await sleep(pause);
    }
  }
}

function forwardedHeaders(headers: CallbackRequest['headers']): Record<string, string> {
  const forwarded: Record<string, string> = { 'content-type': 'application/json' };
  for (const name of FORWARDED_HEADERS) if (headers[name]) forwarded[name] = String(headers[name]);
  return forwarded;
}

function unknownCallback(): Refusal {
  return new Refusal(
    'ROUTE_NOT_FOUND',
    'No push notification config has this URL. It may have been deleted or expired.',
  );
}
