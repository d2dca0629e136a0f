import { randomBytes } from 'node:crypto';
import { errorInReply, type FoundPushConfig, readPushConfig, webhookHeaders } from '../a2a/json/push-config.js';
import {
  callbackTokensIn,
  replaceCallbackUrls,
  restoreCallerConfigs,
  swapPushConfig,
} from '../a2a/json/push-rewrite.js';
import type { AgentSettings } from '../config/settings.js';
import type { AgentEvent } from '../model/agent-event.js';
import { type Call, isSend, MAX_ID_BYTES } from '../model/call.js';
import { Refusal } from '../model/refusal.js';
import type { PushDeps } from './deps.js';
import { storedBytes } from './format.js';
import { checkAccessSize, type WebhookRepository } from './store.js';
import {
  configIdOf,
  configOf,
  EMPTY_QUEUE,
  type Registration,
  renewedExpiry,
  type Webhook,
  webhookIdOf,
} from './webhook.js';

const MAX_WEBHOOKS_PER_TASK = 50;
/** What is stored of an anonymous caller's config: a URL and a token need far less. */
const MAX_ANONYMOUS_BYTES = 4 * 1024;
const MAX_CONFIGS_PER_REPLY = 1_000;

/** For a send that seems to have started no task. The agent may have saved the config all the same. */
const UNCONFIRMED_EXPIRY_MS = 3_600_000;

/** Who makes a call, and which replica it is about to go to. */
export interface PushRequestInfo
  extends Pick<
    Registration,
    'caller' | 'access' | 'trace' | 'replica' | 'release' | 'hasOwnership' | 'scope' | 'position'
  > {
  /** Whether the gateway can poll the agent for the task. */
  readonly pollable: boolean;
}

/** The hooks for one call that involves relayed webhooks. None throws; a promise may reject with a Refusal. */
export interface PushFilter {
  /** Resolves to the body to forward. Called again on failover. */
  prepare(body: Buffer, request: PushRequestInfo): Promise<Buffer>;
  /** Call it after the ledger has recorded the event. Undefined if there is nothing to wait for; never rejects. */
  observe?(event: AgentEvent): Promise<void> | undefined;
  /** Stores the webhook's `earlierTask`. Never rejects. */
  remember?(earlierTask: unknown): Promise<void>;
  /** The task that an early notification bound the webhook to. */
  notifiedTaskId?(): Promise<string | undefined>;
  /** Takes every whole reply, errors and empty ones included. */
  rewriteReply(reply: Buffer, status: number): Promise<Buffer>;
  rewriteEvent?(event: Buffer): Buffer;
  close?(requestSent: boolean): void;
}

interface FilterContext {
  readonly webhooks: WebhookRepository;
  readonly capacity: PushDeps['capacity'];
  readonly agent: AgentSettings;
  readonly call: Call;
  /** A callback URL without its token. */
  readonly callbackBase: string;
}

/** For a send or a create call: stores the caller's config, and gives the agent a callback URL in its place. */
export function registerFilter(context: FilterContext, found: FoundPushConfig): PushFilter {
  const { webhooks, agent, call, callbackBase } = context;
  const config = readPushConfig(found.object);
  // Refuses secrets that a delivery could not carry.
  webhookHeaders(config);
  const token = randomBytes(32).toString('base64url');
  const id = webhookIdOf(token);
  const createdAt = Date.now();
  let created: Webhook | undefined;
  let isBound = false;

  const rewriteEvent = (event: Buffer) => replaceCallbackUrls(event, callbackBase, new Map([[token, found.url]]));
  const discard = () => webhooks.bestEffort(webhooks.cancel(id, () => ({ withheld: undefined, expiresAt: 0 })));

  /** If an early notification named another task than the reply does, what it queued is dropped. */
  async function bind(taskId: string): Promise<void> {
    const bound = { taskId, accepted: true, expiresAt: renewedExpiry(agent) };
    let hasOtherTask = false;
    await webhooks.update(id, (webhook) => {
      hasOtherTask = webhook.taskId !== undefined && webhook.taskId !== taskId;
      return hasOtherTask ? undefined : { ...webhook, ...bound };
    });
    if (hasOtherTask) await webhooks.cancel(id, ({ first }) => ({ ...bound, historyFrom: first }));
  }

  return {
    async prepare(body, { caller, access, trace, replica, release, pollable, scope, hasOwnership, position }) {
      checkAccessSize(access);
      const swapped = swapPushConfig(body, found.path, callbackBase + token);
      if (!caller && Buffer.byteLength(swapped.withheld) > MAX_ANONYMOUS_BYTES) {
        const limit = `Without a credential, a push notification config may be at most ${MAX_ANONYMOUS_BYTES} bytes long.`;
        throw new Refusal('INVALID_PARAMS', `${limit} Shorten its URL and token, or authenticate.`);
      }
      const { dialect, tenant, taskId, contextId } = call;
      const sentAt = taskId === undefined ? createdAt : undefined;
      const request = { caller, access, trace, replica, release, askable: pollable, scope, hasOwnership };
      const registration = {
        ...request,
        sentAt,
        position: sentAt === undefined ? undefined : position,
        dialect,
        tenant,
        contextId,
      };
      if (created) {
        await webhooks.update(id, (webhook) => ({ ...webhook, registration }));
        return swapped.body;
      }
      if (taskId !== undefined) await makeRoom(context, taskId);
      const webhook: Webhook = {
        id,
        revision: 1,
        agent: agent.name,
        taskId,
        configId: config.id,
        withheld: swapped.withheld,
        origin: new URL(found.url).origin,
        registration,
        accepted: false,
        createdAt,
        expiresAt: renewedExpiry(agent),
        first: 0,
        queue: EMPTY_QUEUE,
        attempts: 0,
        holdUntil: 0,
        wakeAt: 0,
      };
      await context.capacity.admit({ agent: agent.name, caller, bytes: storedBytes(webhook) });
      created = webhook;
      await webhooks.commit({ id, after: created });
      return swapped.body;
    },

    observe({ kind, taskId }) {
      if (isBound || !isSend(call.method)) return undefined;
      if (kind === 'error' || (kind === 'message' && taskId === undefined)) {
        const expiresAt = Date.now() + UNCONFIRMED_EXPIRY_MS;
        const expireSoon = (webhook: Webhook) => (webhook.accepted ? undefined : { ...webhook, expiresAt });
        return webhooks.bestEffort(webhooks.update(id, expireSoon));
      }
      if (taskId === undefined) return undefined;
      isBound = true;
      return webhooks.bestEffort(bind(taskId));
    },

    remember: (earlierTask) => webhooks.bestEffort(webhooks.update(id, (webhook) => ({ ...webhook, earlierTask }))),

    notifiedTaskId: async () => (await webhooks.read(id))?.taskId,

    async rewriteReply(reply, status) {
      if (isSend(call.method)) return rewriteEvent(reply);
      if (errorInReply(reply, status)) return discard().then(() => rewriteEvent(reply));
      await webhooks.bestEffort(webhooks.update(id, (webhook) => ({ ...webhook, accepted: true })));
      return restoreReply(context, reply, created);
    },

    rewriteEvent,

    close(requestSent) {
      if (!requestSent && created) void discard();
    },
  };
}

/** For a call that gets, lists or deletes push configs, some of which may be relayed. */
export function manageFilter(context: FilterContext, end: (webhook: Webhook) => Promise<unknown>): PushFilter {
  const { webhooks, agent, call } = context;
  let callerId: string | undefined;

  /** Runs after the agent has answered, since the agent may be the one that checks whose task this is. */
  async function endDeleted(error: AgentEvent | undefined): Promise<void> {
    const { taskId, pushConfigId = taskId } = call;
    if (taskId === undefined || (error && !error.taskNotFound)) return;
    for (const webhook of await webhooks.ofTask(agent.name, taskId)) {
      // When the agent has forgotten the task, the webhook's own caller can still stop the retries.
      const mayEnd = !error || (callerId !== undefined && callerId === webhook.registration.caller?.id);
      if (mayEnd && configIdOf(webhook) === pushConfigId) await end(webhook);
    }
  }

  return {
    async prepare(body, { caller }) {
      callerId = caller?.id;
      return body;
    },

    async rewriteReply(reply, status) {
      const restored = await restoreReply(context, reply);
      if (call.method !== 'DeleteTaskPushNotificationConfig') return restored;
      const ending = endDeleted(errorInReply(reply, status));
      // Outside relay mode only configs from before a reload can be relayed, so the call does not depend on the store.
      await (agent.push.mode === 'relay' ? ending : webhooks.bestEffort(ending));
      return restored;
    },
  };
}

/** At a task's limit, removes a webhook that a later one has replaced. Some clients repeat theirs in every turn. */
async function makeRoom({ webhooks, agent }: FilterContext, taskId: string): Promise<void> {
  const all = await webhooks.ofTask(agent.name, taskId);
  if (all.length < MAX_WEBHOOKS_PER_TASK) return;
  const successors = (webhook: Webhook) =>
    all.slice(all.indexOf(webhook) + 1).filter((later) => later.accepted && configIdOf(later) === configIdOf(webhook));
  const idle = all.filter(({ queue }) => queue.length === 0);
  // Safest first: some agents keep every config that has no id, so a later one for another URL may replace nothing.
  const spare =
    idle.find(({ withheld }) => withheld === undefined) ??
    idle.find((webhook) => successors(webhook).some((later) => configOf(later)?.url === configOf(webhook)?.url)) ??
    idle.find((webhook) => !webhook.accepted || successors(webhook).length > 0);
  const limit = `A task may have at most ${MAX_WEBHOOKS_PER_TASK} push notification configs. Delete one first.`;
  if (!spare) throw new Refusal('INVALID_PARAMS', limit);
  await webhooks.commit({ id: spare.id, before: spare });
}

/** Shows the caller its own configs in place of callback URLs. Rejects rather than let a callback URL through. */
async function restoreReply(context: FilterContext, reply: Buffer, created?: Webhook): Promise<Buffer> {
  const { webhooks, agent, call, callbackBase } = context;
  const tokens = callbackTokensIn(reply);
  if (tokens.length === 0 || call.taskId === undefined) return reply;
  if (tokens.length > MAX_CONFIGS_PER_REPLY) {
    throw new Refusal('AGENT_REPLY_UNUSABLE', 'The agent listed too many push notification configs. Ask for a page.');
  }
  const known = created ? [created] : await webhooks.ofTask(agent.name, call.taskId);
  const byId = new Map(known.map((webhook) => [webhook.id, webhook]));
  const byToken = new Map(tokens.map((token) => [token, byId.get(webhookIdOf(token))]));

  const agentIds = new Map<string, string>();
  const restored = restoreCallerConfigs(reply, call.dialect.version, (token, id) => {
    const webhook = byToken.get(token);
    if (webhook?.withheld === undefined) return undefined;
    if (id && id !== webhook.configId && id.length <= MAX_ID_BYTES) agentIds.set(webhook.id, id);
    return { json: webhook.withheld, version: webhook.registration.dialect.version };
  });
  const urls = new Map<string, string>();
  for (const [token, webhook] of byToken) {
    // A token with no record has expired; but outside relay mode a caller's own URL may look like a callback URL.
    if (webhook || agent.push.mode === 'relay') urls.set(token, (webhook && configOf(webhook)?.url) ?? '');
  }
  // Stored before the caller sees an id that the agent chose, so that a deletion by that id finds the webhook.
  await Promise.all([...agentIds].map(([id, configId]) => webhooks.update(id, (latest) => ({ ...latest, configId }))));
  return replaceCallbackUrls(restored, callbackBase, urls);
}
