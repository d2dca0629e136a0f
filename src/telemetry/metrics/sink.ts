import type { MetricsSink } from '../../model/metrics-sink.js';
import type { Tracing } from '../tracing/tracing.js';
import { observe } from './definitions.js';
import type { Metrics } from './metrics.js';

export function createMetricsSink(metrics: Metrics, tracing: Tracing): MetricsSink {
  const of = (agent: string) => metrics.of(agent).series;
  const ofRelease = (agent: string, release?: string) => metrics.of(agent).ofRelease(release);
  return {
    taskStarted: (agent, release) => ofRelease(agent, release).tasksStarted.inc(),
    taskMoved(agent, from, to, secondsInFrom, release) {
      const { transitions, stateDuration } = ofRelease(agent, release);
      transitions.inc({ from, to });
      observe(stateDuration, { state: from }, secondsInFrom);
    },
    taskWorked: (agent, seconds, release) =>
      observe(ofRelease(agent, release).stateDuration, { state: 'working' }, seconds),
    taskFinished(agent, state, seconds, trace, release) {
      const { tasksFinished, taskDuration } = ofRelease(agent, release);
      tasksFinished.inc({ state });
      if (seconds === undefined) return;
      observe(taskDuration, { state }, seconds, tracing.exports && trace?.sampled ? trace.traceId : undefined);
    },
    taskAbandoned: (agent, release) => ofRelease(agent, release).tasksAbandoned.inc(),
    tokensUsed: (agent, team, input, output) => metrics.of(agent).countTokens(team, input, output),
    usageIgnored: (agent, reason) => of(agent).usageIgnored.inc({ reason }),
    ownerRecordsEvicted: (agent, records) => of(agent).ownerRecordsEvicted.inc({}, records),
    taskFollowedUp: (agent, result) => of(agent).followUps.inc({ result }),
    storeError: (operation) => metrics.gateway.storeErrors.inc({ operation }),
    storeLostData: (cause) => metrics.gateway.storeLosses.inc({ cause }),
    storeMeasured(usedBytes, limitBytes) {
      metrics.gateway.storeUsed.set(usedBytes);
      metrics.gateway.storeLimit.set(Number.isFinite(limitBytes) ? limitBytes : 0);
    },
    cardFetched: (agent, ok) => of(agent).cardFetches.inc({ result: ok ? 'ok' : 'failed' }),
    securityChanged: (agent, result) => of(agent).securityChanges.inc({ result }),
    pushNotification: (agent, result) => of(agent).push.inc({ result }),
    shortage: (agent, account, resource, action) => metrics.of(agent).countShortage(account, resource, action),
    callTranslated: (agent, from, to) =>
      of(agent).translated.inc({ from: `${from.binding} ${from.version}`, to: `${to.binding} ${to.version}` }),
    translationDropped: (agent, what, count) => of(agent).translationDrops.inc({ what }, count),
    guardrailDecided(agent, phase, decision, seconds) {
      const { guardrailDecisions, guardrailDuration } = of(agent);
      guardrailDecisions.inc({ phase, decision });
      observe(guardrailDuration, {}, seconds);
    },
    guardrailDropped: (agent, what, count) => of(agent).guardrailDrops.inc({ what }, count),
    delegationRefused: (agent, limit) => of(agent).delegationRefusals.inc({ limit }),
    reloaded(ok) {
      metrics.gateway.reloads.inc({ result: ok ? 'ok' : 'failed' });
      metrics.gateway.lastReloadOk.set(ok ? 1 : 0);
    },
  };
}
