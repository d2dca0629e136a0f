import { type PushConfig, webhookHeaders } from '../a2a/json/push-config.js';
import type { AgentSettings } from '../config/settings.js';
import { DecisionTally, isGuarded } from '../model/guardrail.js';
import { causeOf } from '../model/refusal.js';
import { agentNamed, isDenial, type PushRuntime, shareOf } from './deps.js';
import type { Sender, SendResult } from './sender.js';
import type { Notification } from './store.js';
import { afterDenial, type HeldText, postponed, settled, type Webhook } from './webhook.js';

const FIRST_DELAY_MS = 1_000;
const MAX_DELAY_MS = 300_000;

/** Answers that reject this one body. Retrying it for a day would only hold back the notifications behind it. */
const BODY_REJECTED = new Set([400, 413, 415, 422]);
const MAX_REJECTIONS = 3;

/** Beyond `push.timeout`: time to record the result before another gateway takes the notification over. */
const LEASE_MARGIN_MS = 3_000;

/** For an agent that is no longer in the config. During a rollout, another gateway may still have it. */
const REMOVED_AGENT = { timeout: 0, giveUpAfter: 86_400_000 };

interface DeliveryJob {
  readonly webhook: Webhook;
  readonly config: PushConfig;
  /** Aborted when the webhook is ended or the gateway stops. */
  readonly signal: AbortSignal;
}

/** Leases the notification at the head of a queue, sends it, and records how that went. */
export async function deliverNext(runtime: PushRuntime, sender: Sender, job: DeliveryJob): Promise<void> {
  const { webhooks, log } = runtime;
  const { id, first, agent: name, taskId, origin } = job.webhook;
  const agent = agentNamed(runtime.settings(), name);
  const { timeout, giveUpAfter } = agent?.push ?? REMOVED_AGENT;
  // Before the lease, which is only as long as the delivery.
  const late = agent && isGuarded(agent, 'reply') ? await checkLate(runtime, agent, job.webhook) : undefined;
  const leased = await webhooks.update(id, (webhook) => {
    const now = Date.now();
    if (webhook.first !== first || webhook.holdUntil > now || job.signal.aborted) return undefined;
    return { ...postponed(webhook, now + timeout + LEASE_MARGIN_MS), attempts: webhook.attempts + 1 };
  });
  const head = leased?.queue.head;
  if (!head) return;
  const { attempts, holdUntil } = leased;

  const notification = await webhooks.query((store) => store.notification(id, first));
  const span = runtime.pushTracer.start({ name: 'push.deliver', agent: name, taskId, parent: notification?.trace });
  let sent: SendResult = { failure: late?.failure };
  for (const [nth, shown] of (late?.notifications ?? [notification]).entries()) {
    if (!sent.failure) sent = await send(sender, job, agent, shown, span.headers, nth);
  }
  span.end({ status: sent.status, error: sent.failure?.code, attempt: attempts });

  const now = Date.now();
  const problem = sent.failure?.problem;
  if (problem && job.signal.aborted) {
    await webhooks.update(id, (webhook) => (webhook.holdUntil === holdUntil ? postponed(webhook, now) : undefined));
    return;
  }
  const rejections = (leased.rejections ?? 0) + (rejectsBody(sent) ? 1 : 0);
  const next =
    problem && !late?.isDenied
      ? retryAt(sent, { attempts, rejections }, head.receivedAt + giveUpAfter, now)
      : undefined;
  const settle = async (webhook: Webhook, result: 'delivered' | 'gave_up') => {
    const [behind] = await webhooks.entries(webhook, first + 1, Math.min(webhook.queue.length - 1, 1));
    const text = late && { held: { ...late.held, atDelivery: true } };
    return settled({ ...webhook, ...text }, result, now, behind);
  };
  const recorded = await webhooks.update(id, (webhook) => {
    if (webhook.first !== first) return undefined;
    if (!problem) return settle(webhook, 'delivered');
    if (webhook.holdUntil !== holdUntil) return undefined;
    const failed = { ...webhook, problem, rejections };
    return next === undefined ? settle(failed, 'gave_up') : postponed(failed, next);
  });
  if (!recorded) return;

  const result = !problem ? 'delivered' : next === undefined ? 'gave_up' : 'retried';
  runtime.metrics.pushNotification(name, result);
  const fields = { agent: name, taskId, webhook: origin, attempts, problem };
  if (result === 'gave_up') log.error(fields, 'gave up on a push notification');
  else if (result === 'retried' && problem !== leased.problem) log.warn(fields, 'push delivery failed; retrying');
}

interface LateCheck {
  readonly notifications: readonly Notification[];
  readonly held?: HeldText;
  readonly failure?: SendResult['failure'];
  readonly isDenied?: boolean;
}

/** Checks the head of a queue if no guardrail has seen it, because the agent had none when it was queued. */
async function checkLate(runtime: PushRuntime, agent: AgentSettings, webhook: Webhook): Promise<LateCheck | undefined> {
  const notification = await runtime.webhooks.query((store) => store.notification(webhook.id, webhook.first));
  if (!notification || notification.isChecked) return undefined;
  const [share, tally] = [shareOf(runtime, webhook), new DecisionTally()];
  try {
    return await runtime.guard({ agent, webhook, taskId: webhook.taskId, share, tally, isQueued: true }, notification);
  } catch (error) {
    const isDenied = isDenial(error);
    const failure = { code: 'guardrail', problem: causeOf(error) };
    return { notifications: [], held: isDenied ? afterDenial(webhook.held) : webhook.held, failure, isDenied };
  }
}

export function rejectsBody({ status = 0 }: SendResult): boolean {
  return BODY_REJECTED.has(status);
}

/** When to try a failed delivery again, or undefined to give up. The last attempt falls on the deadline. */
export function retryAt(
  sent: SendResult,
  { attempts, rejections }: { attempts: number; rejections: number },
  deadline: number,
  now: number,
): number | undefined {
  if (now >= deadline || rejections >= MAX_REJECTIONS) return undefined;
  const backoff = Math.min(FIRST_DELAY_MS * 2 ** (attempts - 1), MAX_DELAY_MS) * (1 - Math.random() / 4);
  const delay = Math.max(backoff, Math.min(sent.retryAfterMs ?? 0, MAX_DELAY_MS));
  return Math.min(now + Math.round(delay), deadline);
}

async function send(
  sender: Sender,
  { webhook, config, signal }: DeliveryJob,
  agent: AgentSettings | undefined,
  notification: Notification | undefined,
  traceHeaders: Readonly<Record<string, string>>,
  nth: number,
): Promise<SendResult> {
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
      'x-a2a-gateway-delivery': `${webhook.id.slice(0, 24)}-${webhook.first}${nth > 0 ? `.${nth}` : ''}`,
    },
    body: notification.body,
    rules: agent.push,
    timeout: agent.push.timeout,
    signal,
  });
}
