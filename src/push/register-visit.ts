import type { AgentSettings } from '../config/settings.js';
import type { AgentEvent } from '../model/agent-event.js';
import type { Awaitable } from '../model/awaitable.js';
import { type Call, isSend } from '../model/call.js';
import { Refusal } from '../model/refusal.js';
import { errorInReply, type FoundPushConfig, readPushConfig, webhookHeaders } from '../protocol/push-config.js';
import { swapPushConfig } from '../protocol/push-rewrite.js';
import { newToken, replaceCallbackUrls, webhookIdOf } from './callback-url.js';
import { restoreReply } from './restore.js';
import type { PushRoute, PushVisit } from './visit.js';
import { configIdOf, type Webhook } from './webhook.js';
import { configOf, renewedExpiry, type Webhooks } from './webhooks.js';

const MAX_WEBHOOKS_PER_TASK = 50;
const MAX_ACCESS_BYTES = 16 * 1024;

/** After a send that seems to have left no task. The agent may have saved the config all the same. */
const DOUBTFUL_LIFE_MS = 3_600_000;

/** A send or a create call whose push config is relayed. */
export class RegisterVisit implements PushVisit {
  readonly #token = newToken();
  readonly #id = webhookIdOf(this.#token);
  readonly #arrivedAt = Date.now();
  readonly #configId: string | undefined;
  #created: Webhook | undefined;
  #accepted = false;

  /** Throws a Refusal if the gateway could not deliver under this config. */
  constructor(
    private readonly webhooks: Webhooks,
    private readonly agent: AgentSettings,
    private readonly call: Call,
    private readonly found: FoundPushConfig,
    private readonly base: string,
  ) {
    const config = readPushConfig(found.object);
    webhookHeaders(config);
    this.#configId = config.id;
  }

  async prepare(body: Buffer, { caller, access, trace, replica, askable, hasOwnership }: PushRoute): Promise<Buffer> {
    if (Buffer.byteLength(JSON.stringify(access ?? {})) > MAX_ACCESS_BYTES) {
      throw new Refusal(
        'INVALID_PARAMS',
        `A webhook is stored with its caller's claims, which may take at most ${MAX_ACCESS_BYTES} bytes. Use a token with fewer claims.`,
      );
    }
    const swapped = swapPushConfig(body, this.found.path, this.base + this.#token);
    const { dialect, tenant, taskId, contextId } = this.call;
    const sentAt = taskId === undefined ? this.#arrivedAt : undefined;
    const registration = { caller, access, trace, replica, askable, hasOwnership, sentAt, dialect, tenant, contextId };
    if (this.#created) {
      await this.webhooks.update(this.#id, (webhook) => ({ ...webhook, registration }));
      return swapped.body;
    }
    if (taskId !== undefined) await this.#makeRoom(taskId);
    this.#created = {
      id: this.#id,
      revision: 1,
      agent: this.agent.name,
      taskId,
      configId: this.#configId,
      withheld: swapped.withheld,
      origin: new URL(this.found.url).origin,
      registration,
      accepted: false,
      createdAt: this.#arrivedAt,
      expiresAt: renewedExpiry(this.agent),
      first: 0,
      waiting: [],
      attempts: 0,
      holdUntil: 0,
      wakeAt: 0,
      history: [],
    };
    await this.webhooks.create(this.#created);
    return swapped.body;
  }

  observe({ kind, taskId }: AgentEvent): Awaitable<void> {
    if (this.#accepted || !isSend(this.call.method)) return;
    if (kind === 'error' || (kind === 'message' && taskId === undefined)) return this.webhooks.tolerate(this.#doubt());
    if (taskId === undefined) return;
    this.#accepted = true;
    return this.webhooks.tolerate(this.#bind(taskId));
  }

  async rewriteReply(reply: Buffer, status: number): Promise<Buffer> {
    if (isSend(this.call.method)) return this.rewriteEvent(reply);
    if (errorInReply(reply, status)) {
      await this.#withdraw();
      return this.rewriteEvent(reply);
    }
    await this.webhooks.tolerate(this.webhooks.update(this.#id, (webhook) => ({ ...webhook, accepted: true })));
    return restoreReply(reply, this.webhooks, this.agent, this.call, this.base, this.#created);
  }

  rewriteEvent(bytes: Buffer): Buffer {
    if (!bytes.includes(this.#token)) return bytes;
    return Buffer.from(replaceCallbackUrls(bytes.toString(), this.base, new Map([[this.#token, this.found.url]])));
  }

  close(reachedAgent: boolean): void {
    if (!reachedAgent && this.#created) void this.#withdraw();
  }

  /** The reply has the last word on which task is the webhook's own. */
  async #bind(taskId: string): Promise<void> {
    const bound = { taskId, accepted: true, expiresAt: renewedExpiry(this.agent) };
    let misbound = false;
    await this.webhooks.update(this.#id, (webhook) => {
      misbound = webhook.taskId !== undefined && webhook.taskId !== taskId;
      return misbound ? undefined : { ...webhook, ...bound };
    });
    if (misbound) await this.webhooks.cancel(this.#id, { ...bound, history: [] });
  }

  #doubt(): Promise<unknown> {
    return this.webhooks.update(this.#id, (webhook) =>
      webhook.accepted ? undefined : { ...webhook, expiresAt: Date.now() + DOUBTFUL_LIFE_MS },
    );
  }

  #withdraw(): Promise<void> {
    return this.webhooks.tolerate(this.webhooks.cancel(this.#id, { withheld: undefined, expiresAt: 0 }));
  }

  /** A client that repeats its config in every turn leaves a trail of replaced ones, which can go. */
  async #makeRoom(taskId: string): Promise<void> {
    const all = await this.webhooks.ofTask(this.agent.name, taskId);
    if (all.length < MAX_WEBHOOKS_PER_TASK) return;
    const successors = (webhook: Webhook) =>
      all
        .slice(all.indexOf(webhook) + 1)
        .filter((later) => later.accepted && configIdOf(later) === configIdOf(webhook));
    const idle = all.filter(({ waiting }) => waiting.length === 0);
    // Surest first: some agents keep every config that has no id, so a later one for another URL may replace nothing.
    const spare =
      idle.find(({ withheld }) => withheld === undefined) ??
      idle.find((webhook) => successors(webhook).some((later) => configOf(later)?.url === configOf(webhook)?.url)) ??
      idle.find((webhook) => !webhook.accepted || successors(webhook).length > 0);
    if (spare) return this.webhooks.remove(spare.id, spare);
    throw new Refusal(
      'INVALID_PARAMS',
      `A task may have at most ${MAX_WEBHOOKS_PER_TASK} push notification configs. Delete one first.`,
    );
  }
}
