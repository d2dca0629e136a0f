import type { AgentSettings } from '../config/settings.js';
import { type PushConfig, webhookHeaders } from '../protocol/push-config.js';
import { agentNamed, type RelayParts } from './parts.js';
import { rejectsBody, retryAt } from './retry.js';
import type { Sender, Sent } from './sender.js';
import type { Notification } from './store.js';
import { held, settled, type Webhook } from './webhook.js';
import type { Webhooks } from './webhooks.js';

/** Beyond `push.timeout`: time to record the result before another gateway takes the notification over. */
const LEASE_MARGIN_MS = 3_000;

/** For an agent that is no longer in the config. During a rollout, another gateway may still have it. */
const ORPHAN = { timeout: 0, giveUpAfter: 86_400_000 };

export interface Attempt {
  readonly webhook: Webhook;
  readonly config: PushConfig;
  /** Aborted when the config is deleted or the gateway stops. */
  readonly signal: AbortSignal;
}

/** Leases the notification at the head of a queue, sends it, and records how that went. */
export async function attempt(parts: RelayParts, webhooks: Webhooks, sender: Sender, job: Attempt): Promise<void> {
  const { id, first, agent: name, taskId, origin } = job.webhook;
  const agent = agentNamed(parts.settings(), name);
  const { timeout, giveUpAfter } = agent?.push ?? ORPHAN;
  const leased = await webhooks.update(id, (webhook) => {
    const now = Date.now();
    if (webhook.first !== first || webhook.holdUntil > now || job.signal.aborted) return undefined;
    return { ...held(webhook, now + timeout + LEASE_MARGIN_MS), attempts: webhook.attempts + 1 };
  });
  const head = leased?.waiting[0];
  if (!head) return;
  const { attempts, holdUntil } = leased;

  const notification = await webhooks.head(leased);
  const span = parts.sideSpans.start({ name: 'push.deliver', agent: name, taskId, parent: notification?.trace });
  const sent = await send(sender, job, agent, notification, span.headers);
  span.end({ status: sent.status, error: sent.failure?.code, attempt: attempts });

  const now = Date.now();
  const problem = sent.failure?.problem;
  if (problem && job.signal.aborted) {
    await webhooks.update(id, (webhook) => (webhook.holdUntil === holdUntil ? held(webhook, now) : undefined));
    return;
  }
  const rejections = (leased.rejections ?? 0) + (rejectsBody(sent) ? 1 : 0);
  const next = problem ? retryAt(sent, { attempts, rejections }, head.receivedAt + giveUpAfter, now) : undefined;
  const recorded = await webhooks.update(id, (webhook) => {
    if (webhook.first !== first) return undefined;
    if (!problem) return settled(webhook, 'delivered', now);
    if (webhook.holdUntil !== holdUntil) return undefined;
    const failed = { ...webhook, problem, rejections };
    return next === undefined ? settled(failed, 'gave_up', now) : held(failed, next);
  });
  if (!recorded) return;

  const result = !problem ? 'delivered' : next === undefined ? 'gave_up' : 'retried';
  parts.monitor.pushNotification(name, result);
  const fields = { agent: name, taskId, webhook: origin, attempts, problem };
  if (result === 'gave_up') parts.log.error(fields, 'gave up on a push notification');
  else if (result === 'retried' && problem !== leased.problem) parts.log.warn(fields, 'push delivery failed; retrying');
}

async function send(
  sender: Sender,
  { webhook, config, signal }: Attempt,
  agent: AgentSettings | undefined,
  notification: Notification | undefined,
  traceHeaders: Readonly<Record<string, string>>,
): Promise<Sent> {
  if (!notification) return { failure: { code: 'missing', problem: 'its body is missing from the store' } };
  if (!agent || agent.push.mode === 'off') {
    return {
      failure: { code: 'disabled', problem: 'the agent is no longer in the config, or its `push.mode` is off' },
    };
  }
  return sender.send({
    url: config.url,
    headers: {
      ...notification.headers,
      ...traceHeaders,
      ...webhookHeaders(config),
      'user-agent': 'a2a-gateway',
      'x-a2a-gateway-delivery': `${webhook.id.slice(0, 24)}-${webhook.first}`,
    },
    body: notification.body,
    rules: agent.push,
    timeout: agent.push.timeout,
    signal,
  });
}
