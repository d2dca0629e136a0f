import type { Envelope } from '../a2a/codec.js';
import { findPushConfig } from '../a2a/json/push-config.js';
import type { Call } from '../model/call.js';
import { Refusal } from '../model/refusal.js';
import type { CallContext } from './context.js';

/** Refuses a changed or translated request that gives the agent any webhook but the checked one, or the relay's. */
export function requireCheckedWebhook({ call, request, route, services }: CallContext, sent: Envelope<Call>): void {
  const url = findPushConfig(sent.facts, sent.value)?.url;
  if (url === undefined) return;
  const { settings } = route.agent;
  const checked = findPushConfig(call, request.value)?.url;
  const isRelayed = checked !== undefined && settings.push.mode === 'relay';
  if (isRelayed ? url.startsWith(services.push.callbackBase(settings)) : url === checked) return;
  const message = 'The agent would read another webhook than the one that was checked. Give one, where A2A defines it.';
  throw new Refusal('PUSH_URL_REFUSED', message);
}
