import { findPushConfig } from '../a2a/json/push-config.js';
import type { AgentSettings } from '../config/settings.js';
import type { Call } from '../model/call.js';
import type { Caller } from '../model/caller.js';
import type { Delivery } from '../model/delivery.js';
import { isGuarded } from '../model/guardrail.js';
import type { PlainReply } from '../model/http.js';
import { Refusal } from '../model/refusal.js';
import type { Stored } from '../model/store-space.js';
import { CallbackReceiver, type CallbackRequest } from './callback-receiver.js';
import { DeliveryWorker } from './delivery-worker.js';
import type { PushDeps, PushRuntime } from './deps.js';
import { manageFilter, type PushFilter, registerFilter } from './filter.js';
import { storedBytes } from './format.js';
import { Revocation } from './revocation.js';
import { WebhookRepository } from './store.js';
import { UrlGuard } from './url-guard.js';

const MAX_DELIVERIES_SHOWN = 200;
const SAMPLE_SIZE = 200;

/** Checks callers' push configs and, for agents in relay mode, receives and delivers their notifications. */
export class PushService {
  readonly #runtime: PushRuntime;
  readonly #revocation: Revocation;
  readonly #worker: DeliveryWorker;
  readonly #receiver: CallbackReceiver;
  readonly #urls = new UrlGuard();

  constructor(deps: PushDeps) {
    this.#runtime = { ...deps, webhooks: new WebhookRepository(deps) };
    this.#revocation = new Revocation(this.#runtime, (webhook, problem) => this.#worker.end(webhook, problem));
    this.#worker = new DeliveryWorker(this.#runtime, this.#revocation);
    this.#receiver = new CallbackReceiver(this.#runtime, this.#revocation);
  }

  start(): void {
    this.reviewAccess();
    this.#worker.start();
  }

  async close(): Promise<void> {
    await Promise.all([this.#revocation.close(), this.#worker.close()]);
  }

  /** To be called when who may use an agent has changed. */
  reviewAccess(): void {
    this.#revocation.review(this.#worker.inFlight);
  }

  /** Applies `push` settings to a call and its parsed body. Rejects with a Refusal. Most calls need no filter. */
  async check(agent: AgentSettings, call: Call, json: unknown, caller?: Caller): Promise<PushFilter | undefined> {
    const { mode, callbackUrl } = agent.push;
    const isConfigOperation = call.method.includes('PushNotificationConfig');
    if (mode === 'off' && isConfigOperation) throw notSupported();
    const found = findPushConfig(call, json);
    if (!found && !isConfigOperation) return undefined;
    const { webhooks, capacity, settings } = this.#runtime;
    const context = { webhooks, capacity, agent, call, callbackBase: this.callbackBase(agent) };
    if (!found) return manageFilter(context, (webhook) => this.#worker.end(webhook));

    if (mode === 'off') throw notSupported();
    if (mode === 'passthrough' && isGuarded(agent, 'reply')) {
      throw notSupported('the agent would call the webhook past its guardrails; set push.mode: relay');
    }
    await this.#urls.check(found.url, agent.push, caller?.id);
    if (mode === 'passthrough') return undefined;
    if ((callbackUrl ?? settings().publicUrl) === undefined) throw notSupported('set publicUrl or push.callbackUrl');
    return registerFilter(context, found);
  }

  /** Never from the request's Host header, with which a caller could point the agent anywhere. */
  callbackBase({ push }: AgentSettings): string {
    return (push.callbackUrl ?? this.#runtime.settings().publicUrl ?? '').replace(/\/*$/, '/push/');
  }

  /** Answers an agent's callback once the notification is stored. Rejects with a Refusal. */
  async receive(request: CallbackRequest): Promise<PlainReply> {
    this.#worker.wake(await this.#receiver.receive(request));
    return { status: 200, headers: { 'content-type': 'application/json' }, body: '{}' };
  }

  /** What callers' webhooks and their queues take in the store, estimated from a sample. */
  async sample(): Promise<Stored[]> {
    const { store } = this.#runtime;
    const found = (await store.sample(SAMPLE_SIZE)).map(async ({ id, weight }) => {
      const webhook = await store.read(id);
      if (!webhook) return [];
      return {
        agent: webhook.agent,
        callerId: webhook.registration.caller?.id ?? '',
        bytes: storedBytes(webhook) * weight,
      };
    });
    return (await Promise.all(found)).flat();
  }

  /** Removes the webhooks of tasks that are gone, unless notifications still wait. */
  async forget(agent: string, taskIds: readonly string[]): Promise<void> {
    const { store } = this.#runtime;
    const webhooks = (await Promise.all(taskIds.map((taskId) => store.ofTask(agent, taskId)))).flat();
    const idle = webhooks.filter(({ queue }) => queue.length === 0);
    await Promise.all(idle.map((before) => store.commit({ id: before.id, before })));
  }

  /** A task's latest notifications, oldest first. */
  async deliveries(agent: string, taskId: string): Promise<Delivery[]> {
    const { webhooks } = this.#runtime;
    const ofTask = await webhooks.ofTask(agent, taskId);
    const deliveries = (await Promise.all(ofTask.map((webhook) => webhooks.deliveries(webhook)))).flat();
    return deliveries.sort((a, b) => a.receivedAt - b.receivedAt).slice(-MAX_DELIVERIES_SHOWN);
  }
}

function notSupported(detail = 'push.mode is off'): Refusal {
  const message = 'Push notifications are not supported for this agent. Stream or poll the task instead.';
  return new Refusal('PUSH_NOTIFICATION_NOT_SUPPORTED', message, { detail });
}
