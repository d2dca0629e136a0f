import type { IncomingHttpHeaders } from 'node:http';
import type { AgentSettings } from '../config/settings.js';
import type { Call, Method } from '../model/call.js';
import type { Caller } from '../model/caller.js';
import type { Delivery } from '../model/delivery.js';
import type { PlainReply } from '../model/plain-reply.js';
import { Refusal } from '../model/refusal.js';
import { findPushConfig } from '../protocol/push-config.js';
import { callbackBase } from './callback-url.js';
import { Courier } from './courier.js';
import { Inbox, type ReadBody } from './inbox.js';
import { ManageVisit } from './manage-visit.js';
import type { RelayParts } from './parts.js';
import { RegisterVisit } from './register-visit.js';
import { Revocation } from './revocation.js';
import { UrlGuard } from './url-guard.js';
import type { PushVisit } from './visit.js';
import { deliveriesOf } from './webhook.js';
import { Webhooks } from './webhooks.js';

export type { PushVisit };

const CONFIG_OPERATIONS: ReadonlySet<Method> = new Set([
  'CreateTaskPushNotificationConfig',
  'GetTaskPushNotificationConfig',
  'ListTaskPushNotificationConfigs',
  'DeleteTaskPushNotificationConfig',
]);

const MAX_DELIVERIES_SHOWN = 200;

/** Governs callers' push configs and, for agents in relay mode, carries their notifications. */
export class PushRelay {
  readonly #webhooks: Webhooks;
  readonly #courier: Courier;
  readonly #inbox: Inbox;
  readonly #revocation: Revocation;
  readonly #urls = new UrlGuard();

  constructor(private readonly parts: RelayParts) {
    this.#webhooks = new Webhooks(parts.store, parts.monitor, parts.log, () => this.#courier);
    this.#revocation = new Revocation(parts, this.#webhooks);
    this.#courier = new Courier(parts, this.#webhooks, this.#revocation);
    this.#inbox = new Inbox(parts, this.#webhooks, this.#revocation, (id) => this.#courier.wake(id));
  }

  start(): void {
    this.#revocation.review();
    this.#courier.start();
  }

  async close(): Promise<void> {
    await Promise.all([this.#revocation.close(), this.#courier.close()]);
  }

  /** To be called when who may use an agent has changed. */
  reviewAccess(): void {
    this.#revocation.review(this.#courier.inFlight);
  }

  /** Applies `push` settings to a call and its parsed body. Throws a Refusal; undefined if there is nothing more to do. */
  async check(agent: AgentSettings, call: Call, json: unknown, caller?: Caller): Promise<PushVisit | undefined> {
    const { mode } = agent.push;
    const isConfigOperation = CONFIG_OPERATIONS.has(call.method);
    if (mode === 'off' && isConfigOperation) throw notSupported();
    const found = findPushConfig(call, json);
    if (!found && !isConfigOperation) return undefined;
    const base = callbackBase(agent, this.parts.settings());
    if (!found) return new ManageVisit(this.#webhooks, agent, call, base);

    if (mode === 'off') throw notSupported();
    await this.#urls.check(found.url, agent.push, caller?.id);
    if (mode === 'passthrough') return undefined;
    if (base === undefined) throw notSupported('set publicUrl or push.callbackUrl');
    return new RegisterVisit(this.#webhooks, agent, call, found, base);
  }

  /** Takes an agent's callback, and answers once the notification is stored. Throws a Refusal. */
  async receive(token: string, headers: IncomingHttpHeaders, readBody: ReadBody): Promise<PlainReply> {
    await this.#inbox.receive(token, headers, readBody);
    return { status: 200, headers: { 'content-type': 'application/json' }, body: '{}' };
  }

  /** A task's latest notifications, oldest first. */
  async deliveries(agent: string, taskId: string): Promise<Delivery[]> {
    const deliveries = (await this.#webhooks.ofTask(agent, taskId)).flatMap(deliveriesOf);
    return deliveries.sort((a, b) => a.receivedAt - b.receivedAt).slice(-MAX_DELIVERIES_SHOWN);
  }
}

function notSupported(detail = 'push.mode is off'): Refusal {
  const message = 'Push notifications are not supported for this agent. Stream or poll the task instead.';
  return new Refusal('PUSH_NOTIFICATION_NOT_SUPPORTED', message, { detail });
}
