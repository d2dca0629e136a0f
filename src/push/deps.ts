import type { AgentSettings, Settings } from '../config/settings.js';
import type { AccessRecord } from '../model/caller.js';
import type { DecisionTally } from '../model/guardrail.js';
import type { MetricsSink } from '../model/metrics-sink.js';
import type { PushTracer } from '../model/push-span.js';
import { Refusal } from '../model/refusal.js';
import type { Share, Shares } from '../shares/shares.js';
import type { Capacity } from '../tasks/capacity/capacity.js';
import type { Ledger } from '../tasks/ledger.js';
import type { Logger } from '../util/logger.js';
import type { Notification, PushStore, WebhookRepository } from './store.js';
import type { HeldText, Registration, Webhook } from './webhook.js';

/** Resolves to the notification in the version of the call that set its webhook, or to nothing if that has no such event. */
export type TranslateNotification = (
  agent: string,
  registration: Registration,
  taskId: string,
  notification: Notification,
) => Promise<Notification | undefined>;

/**
 * Resolves to what may be passed on now, translated unless it `isQueued` and so was already. `reason` is why the task
 * failed. Rejects with a Refusal.
 */
export type GuardNotification = (
  source: {
    agent: AgentSettings;
    webhook: Webhook;
    taskId?: string;
    share: Share;
    tally: DecisionTally;
    isQueued?: boolean;
  },
  notification: Notification,
) => Promise<{ notifications: Notification[]; reason?: string; held?: HeldText }>;

/** Whether a guard has refused for good, and not because its hook failed. */
export function isDenial(error: unknown): boolean {
  if (!(error instanceof Refusal)) return false;
  return error.reason === 'GUARDRAIL_DENIED' ? !error.cause : error.reason === 'AGENT_REPLY_UNUSABLE';
}

export interface PushDeps {
  readonly translate: TranslateNotification;
  readonly guard: GuardNotification;
  readonly store: PushStore;
  readonly ledger: Pick<Ledger, 'observe' | 'get'>;
  readonly capacity: Pick<Capacity, 'admit'>;
  readonly shares: Shares;
  readonly metrics: MetricsSink;
  readonly pushTracer: PushTracer;
  readonly log: Logger;
  /** The settings in force, which a reload replaces. */
  readonly settings: () => Settings;
  /** Whether a call like the recorded one would be let in now. Rejects while that cannot be told. */
  readonly stillAdmitted: (agent: string, access: AccessRecord) => Promise<boolean>;
}

export type PushRuntime = PushDeps & { readonly webhooks: WebhookRepository };

/** Notifications are charged, like a stream's events, to the caller who asked for them. */
export function shareOf({ shares }: PushDeps, { agent, registration: { caller, access } }: Webhook): Share {
  return caller || access?.address ? shares.of(agent, caller, access?.address ?? '') : shares.own(agent);
}

/** A stored name may be one that a reload has since removed. */
export function agentNamed({ agents }: Settings, name: string): AgentSettings | undefined {
  return Object.hasOwn(agents, name) ? agents[name] : undefined;
}
