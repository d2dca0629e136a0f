import type { IncomingHttpHeaders } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import type { AgentSettings } from '../config/settings.js';
import type { AgentEvent } from '../model/agent-event.js';
import { NO_AGENT } from '../model/call-report.js';
import { Refusal } from '../model/refusal.js';
import { parseReply, readReply } from '../protocol/reply.js';
import { isToken, webhookIdOf } from './callback-url.js';
import { keyedLimit } from './keyed-limit.js';
import { agentNamed, type RelayParts } from './parts.js';
import { queueProblem } from './queue-bounds.js';
import type { Revocation } from './revocation.js';
import type { Notification } from './store.js';
import { enqueued, type Waiting, type Webhook } from './webhook.js';
import { problemOf, renewedExpiry, type Webhooks } from './webhooks.js';

/** The agent's other headers, its credentials above all, are not the webhook's to see. */
const RELAYED_HEADERS = ['content-type', 'a2a-version', 'a2a-extensions', 'x-a2a-extensions'];

const BIND_WAIT_MS = 1_000;
const BIND_POLL_MS = 100;

export type ReadBody = (maxBytes: number) => Promise<Buffer>;

/** Takes in agents' notifications. */
export class Inbox {
  readonly #inArrivalOrder = keyedLimit(1);

  constructor(
    private readonly parts: RelayParts,
    private readonly webhooks: Webhooks,
    private readonly revocation: Revocation,
    private readonly wake: (webhookId: string) => void,
  ) {}

  /** Resolves once the notification is stored. A stranger's body is never read. Throws a Refusal. */
  async receive(token: string, headers: IncomingHttpHeaders, readBody: ReadBody): Promise<void> {
    const { webhook, agent } = await this.#admit(token);
    try {
      const body = await readBody(agent.maxBodySize);
      await this.#inArrivalOrder(token, async () => {
        if ((await this.revocation.enforce(webhook)) === 'revoked') throw unknownCallback();
        await this.#take(webhook, agent, body, headers);
      });
    } catch (error) {
      const reason = error instanceof Refusal ? error.reason : undefined;
      const fields = { agent: agent.name, taskId: webhook.taskId, reason, problem: problemOf(error) };
      const isUnfit = error instanceof Refusal && error.status !== 503;
      this.parts.monitor.pushNotification(agent.name, isUnfit ? 'refused' : 'not_stored');
      this.parts.log.warn(fields, isUnfit ? 'push notification refused' : 'push notification not stored');
      throw error;
    }
    this.parts.monitor.pushNotification(agent.name, 'queued');
    this.wake(webhook.id);
  }

  async #admit(token: string): Promise<{ webhook: Webhook; agent: AgentSettings }> {
    const webhook = isToken(token) ? await this.#find(token) : undefined;
    const agent = webhook && agentNamed(this.parts.settings(), webhook.agent);
    if (agent && agent.push.mode !== 'off' && webhook.withheld !== undefined && webhook.expiresAt > Date.now()) {
      return { webhook, agent };
    }
    this.parts.monitor.pushNotification(agent?.name ?? NO_AGENT, 'refused');
    throw unknownCallback();
  }

  async #find(token: string): Promise<Webhook | undefined> {
    try {
      return await this.webhooks.read(webhookIdOf(token));
    } catch (error) {
      // Only the store could say whose notification this was.
      this.parts.monitor.pushNotification(NO_AGENT, 'not_stored');
      throw error;
    }
  }

  async #take(webhook: Webhook, agent: AgentSettings, body: Buffer, headers: IncomingHttpHeaders): Promise<void> {
    const { replica, trace } = webhook.registration;
    const event = readReply(parseReply(body), body.length);
    const taskId = webhook.taskId ?? event.taskId;
    const span = this.parts.sideSpans.start({ name: 'push.receive', agent: agent.name, taskId, parent: trace });
    try {
      await this.#checkTask(webhook, event);
      await this.parts.ledger.observe(agent.name, event, { replica, trace, call: webhook.registration });
      await this.#enqueue(webhook.id, agent, event, { body, headers: relayedHeaders(headers), trace: span.trace });
      span.end({ status: 200 });
    } catch (error) {
      const refusal = error instanceof Refusal ? error : undefined;
      span.end({ status: refusal?.status ?? 500, error: refusal?.reason ?? 'INTERNAL_ERROR' });
      throw error;
    }
  }

  /** A notification can overtake the reply that names its task. The first then names it, if it can be the one. */
  async #checkTask(webhook: Webhook, { kind, taskId }: AgentEvent): Promise<void> {
    if (taskId === undefined || kind === 'error') {
      throw new Refusal(
        'INVALID_REQUEST',
        'A notification must be JSON that names its task: a Task or a StreamResponse.',
      );
    }
    let own = webhook.taskId;
    if (own === undefined && (await this.#mayHaveStarted(webhook, taskId))) {
      await this.webhooks.update(webhook.id, (latest) => {
        own = latest.taskId ?? taskId;
        return latest.taskId === undefined ? { ...latest, taskId } : undefined;
      });
    }
    // Gateways' clocks differ. If the ledger has the task from this very send, its reply is binding the webhook now.
    for (let waited = 0; own === undefined && waited < BIND_WAIT_MS; waited += BIND_POLL_MS) {
      await sleep(BIND_POLL_MS);
      own = (await this.webhooks.read(webhook.id))?.taskId;
    }
    if (own !== taskId) {
      throw new Refusal(
        'CALLER_NOT_ALLOWED',
        'This callback URL belongs to another task. Use the one set for this task.',
      );
    }
  }

  async #mayHaveStarted({ agent, createdAt, registration }: Webhook, taskId: string): Promise<boolean> {
    const task = await this.webhooks.guard('read', this.parts.ledger.get(agent, taskId));
    if (!task) return true;
    if (task.owner !== undefined && task.owner !== registration.caller?.name) return false;
    // Some agents answer a message that names only a context by continuing that context's task.
    return task.startedAt >= createdAt || (task.contextId !== undefined && task.contextId === registration.contextId);
  }

  async #enqueue(id: string, agent: AgentSettings, event: AgentEvent, notification: Notification): Promise<void> {
    const backlog = await this.webhooks.backlog(agent.name);
    const { kind, state, size } = event;
    const append = (webhook: Webhook) => {
      if (webhook.withheld === undefined || webhook.taskId !== event.taskId) return undefined;
      const waiting: Waiting = { receivedAt: Date.now(), size, kind, state };
      const problem = queueProblem(webhook, waiting, backlog, agent.push);
      if (problem) throw new Refusal('OVERLOADED', problem, { headers: { 'retry-after': '30' } });
      return { ...enqueued(webhook, waiting), accepted: true, expiresAt: renewedExpiry(agent) };
    };
    if (!(await this.webhooks.update(id, append, notification))) throw unknownCallback();
  }
}

function relayedHeaders(headers: IncomingHttpHeaders): Record<string, string> {
  const relayed: Record<string, string> = { 'content-type': 'application/json' };
  for (const name of RELAYED_HEADERS) if (headers[name]) relayed[name] = String(headers[name]);
  return relayed;
}

function unknownCallback(): Refusal {
  return new Refusal(
    'ROUTE_NOT_FOUND',
    'No push notification config has this URL. It may have been deleted or expired.',
  );
}
