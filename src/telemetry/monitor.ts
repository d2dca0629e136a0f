import type { Monitor } from '../model/monitor.js';
import type { Metrics } from './metrics.js';
import type { Tracing } from './tracing.js';

export function createMonitor(metrics: Metrics, tracing: Tracing): Monitor {
  const of = (agent: string) => metrics.of(agent).series;
  return {
    taskStarted: (agent) => of(agent).tasksStarted.inc({}),
    taskMoved(agent, from, to, secondsInFrom) {
      const { transitions, stateDuration } = of(agent);
      transitions.inc({ from, to });
      stateDuration.observe({ state: from }, secondsInFrom);
    },
    taskWorked: (agent, seconds) => of(agent).stateDuration.observe({ state: 'working' }, seconds),
    taskFinished(agent, state, seconds, trace) {
      const { tasksFinished, taskDuration } = of(agent);
      tasksFinished.inc({ state });
      if (seconds === undefined) return;
      taskDuration.observe({ state }, seconds, tracing.exports && trace?.sampled ? trace.traceId : undefined);
    },
    taskAbandoned: (agent) => of(agent).tasksAbandoned.inc({}),
    ownerRecordsEvicted: (agent, records) => of(agent).ownerRecordsEvicted.inc({}, records),
    taskFollowedUp: (agent, result) => of(agent).followUps.inc({ result }),
    storeError: (operation) => metrics.gateway.storeErrors.inc({ operation }),
    cardFetched: (agent, ok) => of(agent).cardFetches.inc({ result: ok ? 'ok' : 'failed' }),
    securityChanged: (agent, result) => of(agent).securityChanges.inc({ result }),
    pushNotification: (agent, result) => of(agent).push.inc({ result }),
    reloaded(ok) {
      metrics.gateway.reloads.inc({ result: ok ? 'ok' : 'failed' });
      metrics.gateway.lastReloadOk.set({}, ok ? 1 : 0);
    },
  };
}
