import { forwardsAll } from '../../auth/forwarding.js';
import type { CardSnapshot } from '../../cards/snapshot.js';
import type { AgentEvent } from '../../model/agent-event.js';
import { isSend, isStreaming } from '../../model/call.js';
import type { CallReport } from '../../model/call-report.js';
import type { ServedAgent } from '../../registry/snapshot.js';
import type { Replica } from '../../upstream/replica.js';
import type { CallContext } from '../context.js';
import { sendProbe } from './probe.js';

/** A caller who is denied again and again brings on one probe of a replica in this time. */
const PROBE_GAP_MS = 5_000;
const UNSUPPORTED_REASONS = ['METHOD_NOT_FOUND', 'UNSUPPORTED_OPERATION', 'VERSION_NOT_SUPPORTED'];

/** An error that is the caller's mistake when one request meets it, and the agent's fault when all do. */
export type Denial = 'forbidden' | 'throttled' | 'unsupported';

const probed = new WeakMap<Replica, { readonly at: number; readonly denial: Promise<Denial | undefined> }>();

/** The same in every dialect, since a caller's need not be the probe's. */
export function denialOf(error: Pick<AgentEvent, 'errorCode' | 'errorReason'>, status: number): Denial | undefined {
  const { errorCode, errorReason = '' } = error;
  const has = (code: number) => status === code || errorCode === code;
  if (has(403)) return 'forbidden';
  if (has(429)) return 'throttled';
  return has(-32601) || has(501) || UNSUPPORTED_REASONS.includes(errorReason) ? 'unsupported' : undefined;
}

/** Whether callers' requests reach the agent with a credential that the gateway's own lack. */
export function getsCallersCredential(agent: Pick<ServedAgent, 'settings' | 'credentials'>, card: CardSnapshot) {
  const { settings, credentials } = agent;
  const asksForOne = settings.upstreamAuth === 'declared' && card.declared.requirements.length > 0;
  return asksForOne || forwardsAll(settings) || credentials.needsCaller;
}

/** Counts a denied send as a failure of its replica, if that denies a probe in the same way. Never rejects. */
export async function recordDenial({ route: { agent }, card, call, task }: CallContext, report: CallReport) {
  const denial = isSend(call.method) ? denialOf(report, report.status) : undefined;
  const replica = report.replica === undefined ? undefined : agent.upstream.byId(report.replica);
  if (!denial || !replica) return;
  if (denial === 'forbidden' && getsCallersCredential(agent, card)) return;
  // An agent that only ever replies with a message needs neither streams nor the probe's GetTask.
  if (denial === 'unsupported' && isStreaming(call.method) && !card.offersStreams(replica)) return;
  if (denial === (await denialOfProbe(agent, replica)))
    agent.upstream.recordDenial(report, task?.replica !== undefined);
}

function denialOfProbe(agent: ServedAgent, replica: Replica): Promise<Denial | undefined> {
  const latest = probed.get(replica);
  if (latest && performance.now() - latest.at < PROBE_GAP_MS) return latest.denial;
  const denial = sendProbe(agent, replica).then(
    (answer) => (answer?.facts.kind === 'error' ? denialOf(answer.facts, answer.status) : undefined),
    () => undefined,
  );
  probed.set(replica, { at: performance.now(), denial });
  return denial;
}
