import { Counter, Gauge, Histogram } from 'prom-client';
import type { AnyRegistry } from './exposition.js';

const PREFIX = 'a2a_gateway_';

const CALL_BUCKETS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 3600];
const TASK_BUCKETS = [0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 1800, 3600, 10_800, 28_800, 86_400, 604_800];
const OVERHEAD_BUCKETS = [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5];

// prom-client appends `_total` to a counter's samples itself.
const fullName = (name: string) => PREFIX + name.replace(/_total$/, '');

function counter<Label extends string = never>(name: string, help: string, ...labelNames: Label[]) {
  return (registry: AnyRegistry) => new Counter({ name: fullName(name), help, labelNames, registers: [registry] });
}

function gauge<Label extends string = never>(name: string, help: string, ...labelNames: Label[]) {
  return (registry: AnyRegistry) => new Gauge({ name: fullName(name), help, labelNames, registers: [registry] });
}

function histogram<Label extends string = never>(
  name: string,
  help: string,
  buckets: number[],
  ...labelNames: Label[]
) {
  return (registry: AnyRegistry) =>
    new Histogram({ name: fullName(name), help, labelNames, buckets, enableExemplars: true, registers: [registry] });
}

/** Creates each metric of a list, in a registry. */
export function createMetrics<List extends Record<string, (registry: AnyRegistry) => object>>(
  list: List,
  registry: AnyRegistry,
) {
  const metrics = Object.entries(list).map(([key, create]) => [key, create(registry)]);
  return Object.fromEntries(metrics) as { [Key in keyof List]: ReturnType<List[Key]> };
}

/** Records a duration, with an exemplar if there is a trace id. prom-client would throw on a value that is not finite. */
export function observe<Label extends string>(
  histogram: Histogram<Label>,
  labels: Record<Label, string>,
  seconds: number,
  traceId?: string,
): void {
  if (!Number.isFinite(seconds)) return;
  // prom-client's types take an exemplar's labels to be those of the metric.
  const exemplarLabels = traceId ? ({ trace_id: traceId } as never) : undefined;
  histogram.observe({ labels, value: Math.max(0, seconds), exemplarLabels });
}

/** The metrics of one agent that also have a `release` label, where the replica has a release. */
export const RELEASE_METRICS = {
  requests: counter('requests_total', 'Calls, refusals included.', 'method', 'binding', 'version', 'outcome'),
  requestDuration: histogram(
    'request_duration_seconds',
    'Time from the arrival of a call to the end of its reply or stream.',
    CALL_BUCKETS,
    'method',
  ),
  streamsEnded: counter('streams_ended_total', 'Streams that ended.', 'reason'),
  tasksStarted: counter('tasks_started_total', 'Tasks started, each counted once.'),
  tasksFinished: counter('tasks_finished_total', 'Tasks that reached a terminal state, each counted once.', 'state'),
  tasksAbandoned: counter('tasks_abandoned_total', 'Tasks forgotten by their agent, or never seen to end.'),
  taskDuration: histogram('task_duration_seconds', "Time from a task's start to its end.", TASK_BUCKETS, 'state'),
  stateDuration: histogram(
    'task_state_duration_seconds',
    'Time spent in a state, on leaving it.',
    TASK_BUCKETS,
    'state',
  ),
  transitions: counter('task_transitions_total', 'Changes of task state.', 'from', 'to'),
};

/** The metrics of one agent. Its registry adds the `agent` label. */
export const AGENT_METRICS = {
  ...RELEASE_METRICS,
  overhead: histogram('request_overhead_seconds', 'Time that the gateway adds to a unary call.', OVERHEAD_BUCKETS),
  refusals: counter('refusals_total', "Calls that the gateway answered in the agent's place.", 'reason'),
  consumerRequests: counter('consumer_requests_total', 'Calls by consumer or token issuer.', 'consumer', 'outcome'),
  shortages: counter(
    'shortages_total',
    'Times that a heavy user was slowed, refused or evicted.',
    'consumer',
    'resource',
    'action',
  ),

  streamsActive: gauge('streams_active', 'Streams open now.'),
  firstEvent: histogram('stream_first_event_seconds', "Time to a stream's first event.", CALL_BUCKETS),
  streamEvents: counter('stream_events_total', 'Events relayed in streams.', 'kind'),

  ownerRecordsEvicted: counter('owner_records_evicted_total', 'Owners of old ids that were given up at the bound.'),
  tasksOpen: gauge('tasks_open', 'Unfinished tasks, without the unobserved ones.', 'state'),
  tasksStuck: gauge('tasks_stuck', 'Tasks confirmed submitted or working with no change for tasks.stuckAfter.'),
  tasksUnobserved: gauge('tasks_unobserved', 'Silent tasks that the gateway cannot ask about.'),
  tasksWaiting: gauge('tasks_waiting', 'Tasks last seen waiting on their caller, the unobserved ones included.'),
  followUps: counter('task_follow_ups_total', 'Times the gateway went to ask about a silent task.', 'result'),

  tokens: counter('tokens_total', 'Tokens that the agent reported, each counted once.', 'team', 'type'),
  usageIgnored: counter('usage_ignored_total', 'Reports of tokens that were not counted.', 'reason'),

  info: gauge('agent_info', 'Always 1.', 'maintainer'),
  up: gauge('agent_up', 'Whether a replica is healthy. Draining ones are left out.', 'replica'),
  cardAge: gauge('card_age_seconds', "Time since the agent's card was last fetched successfully."),
  cardFetches: counter('card_fetches_total', "Fetches of the agent's card.", 'result'),
  securityChanges: counter('security_changes_total', "Changes in the requirements of the agent's card.", 'result'),
  translated: counter('translated_requests_total', 'Calls sent to the agent in another dialect.', 'from', 'to'),
  translationDrops: counter('translation_drops_total', 'What a translation could not carry.', 'what'),
  guardrailDecisions: counter('guardrail_decisions_total', 'Checks by a guardrail.', 'phase', 'decision'),
  guardrailDuration: histogram('guardrail_duration_seconds', 'Time that one check took.', CALL_BUCKETS),
  guardrailDrops: counter('guardrail_drops_total', 'What was dropped because no guardrail could read it.', 'what'),
  delegationRefusals: counter('delegation_refusals_total', 'Sends refused by `delegation`.', 'limit'),
  push: counter('push_notifications_total', 'Relayed push notifications, at each step.', 'result'),
};

/** The metrics that belong to no agent. */
export const GATEWAY_METRICS = {
  build: gauge('build_info', 'Always 1.', 'version'),
  storeErrors: counter('store_errors_total', 'Store operations that failed.', 'operation'),
  storeLosses: counter('store_data_losses_total', 'Times that Redis was found to have lost data.', 'cause'),
  storeUsed: gauge('store_used_bytes', 'What the store holds.'),
  storeLimit: gauge('store_limit_bytes', 'What the store may hold, or 0 if nothing limits it.'),
  reloads: counter('config_reloads_total', 'Reloads of the config.', 'result'),
  lastReloadOk: gauge('config_last_reload_successful', 'Whether the latest config was accepted.'),
  sourceProblems: gauge('source_problems', 'Mistakes in an included file or a Service.', 'source', 'maintainer'),
  keyExpiry: gauge('key_expiry_timestamp_seconds', 'When an API key that is not disabled expires.', 'consumer', 'key'),
  spansExported: counter('spans_exported_total', 'Spans that the collector accepted.'),
  spansDropped: counter(
    'spans_dropped_total',
    'Spans that did not reach the collector, or that it rejected.',
    'reason',
  ),
};
