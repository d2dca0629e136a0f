import { callRate, failedCalls, taskFigures } from './figures.js';
import { layOut } from './layout.js';
import { chart, figure, percentiles, ranking } from './panels.js';
import {
  FAILED_CALL,
  forGateways,
  ofAgent,
  ofGateway,
  ofProcess,
  perMinute,
  quantile,
  rate,
  rateOf,
  share,
  taskGauge,
  UNARY,
} from './queries.js';

export const fleetOverview = () =>
  layOut({
    uid: 'fleet',
    title: 'Fleet overview',
    about: 'Which agents are busy, failing or down, and how the gateways are doing.',
    sections: { Fleet: [headline(), taskFigures()], Calls: calls(), Tasks: [tasks()], Gateways: gateways() },
  });

const headline = () => [
  figure({
    title: 'Agents down',
    about: 'Agents of which no gateway sees a healthy replica.',
    unit: 'short',
    alarmAt: 1,
    expression: `sum(1 - max by (job, agent) (${ofAgent('agent_up')}))`,
  }),
  callRate(),
  failedCalls(),
];

const calls = () => [
  [
    chart({
      title: 'Calls by agent',
      about: 'Calls a second. `_NONE` is requests that matched no agent.',
      unit: 'reqps',
      stacked: true,
      linkToAgent: true,
      lines: { '{{agent}}': rate('requests_total', { by: 'agent' }) },
    }),
    chart({
      title: 'Calls by outcome',
      about: '`agent_error` is an error that the agent itself sent, whatever its HTTP status.',
      unit: 'reqps',
      stacked: true,
      colored: true,
      lines: { '{{outcome}}': rate('requests_total', { by: 'outcome' }) },
    }),
  ],
  [
    chart({
      title: 'Failed calls by agent',
      about: 'The share of calls that the agent or the gateway failed. Refusals that the caller caused are left out.',
      unit: 'percentunit',
      linkToAgent: true,
      lines: { '{{agent}}': share('requests_total', FAILED_CALL, { by: 'agent' }) },
    }),
    chart({
      title: 'Call duration by agent, p95',
      about: 'Unary calls only. Each dot opens a trace.',
      unit: 's',
      exemplars: true,
      lines: { '{{agent}}': quantile(0.95, 'request_duration_seconds', { by: 'agent', where: UNARY }) },
    }),
    chart({
      title: 'Open streams by agent',
      about: 'Streams held open, over all gateways.',
      unit: 'short',
      stacked: true,
      linkToAgent: true,
      lines: { '{{agent}}': `sum by (agent) (${ofAgent('streams_active')})` },
    }),
  ],
];

const tasks = () => [
  chart({
    title: 'Tasks finished',
    about: 'Tasks a minute. Each counts once, however many polls, streams and webhooks saw it end.',
    unit: 'cpm',
    stacked: true,
    colored: true,
    lines: { '{{state}}': perMinute('tasks_finished_total', { by: 'state' }) },
  }),
  chart({
    title: 'Failed tasks by agent',
    about: 'The share of finished tasks that failed.',
    unit: 'percentunit',
    linkToAgent: true,
    lines: { '{{agent}}': share('tasks_finished_total', 'state="failed"', { by: 'agent' }) },
  }),
  ranking({
    title: 'Open tasks by agent',
    about: 'The ten agents with the most open tasks now. Unobserved tasks are left out.',
    unit: 'short',
    linkToAgent: true,
    legend: '{{agent}}',
    expression: taskGauge('tasks_open', { by: 'agent' }),
  }),
];

const gateways = () => [
  [
    percentiles({
      title: 'Time added by the gateway',
      about: 'The part of a unary call spent neither receiving the request nor waiting for the agent.',
      histogram: 'request_overhead_seconds',
      exemplars: false,
    }),
    chart({
      title: 'CPU',
      about: "The share of one core. A gateway's traffic runs on one, so add a gateway before this nears 100%.",
      unit: 'percentunit',
      lines: { '{{instance}}': forGateways(`rate(${ofProcess('process_cpu_seconds_total')}[$__rate_interval])`) },
    }),
    chart({
      title: 'Event-loop delay, p99',
      about: 'It is sampled every 10 ms, so an idle gateway reads about 10 ms.',
      unit: 's',
      lines: { '{{instance}}': forGateways(ofProcess('nodejs_eventloop_lag_p99_seconds')) },
    }),
    chart({
      title: 'Memory',
      about: 'Resident memory, which includes the pages of the embedded store that are in use.',
      unit: 'bytes',
      lines: { '{{instance}}': forGateways(ofProcess('process_resident_memory_bytes')) },
    }),
  ],
  [
    chart({
      title: 'Store size',
      about:
        "From 80% of the limit, anonymous callers' finished tasks are deleted early. From 90%, callers are refused.",
      unit: 'bytes',
      lines: {
        used: `max(${ofGateway('store_used_bytes')})`,
        limit: `min(${ofGateway('store_limit_bytes')} > 0)`,
      },
    }),
    chart({
      title: 'Store errors',
      about:
        'Failed store operations a second. `lost` is a write given up for good. Redis loses data by eviction or a flush.',
      unit: 'ops',
      colored: true,
      lines: {
        '{{operation}}': rateOf(ofGateway('store_errors_total'), 'operation'),
        'data lost: {{cause}}': rateOf(ofGateway('store_data_losses_total'), 'cause'),
      },
    }),
    chart({
      title: 'Spans',
      about: 'Spans a second that reached the collector, and those that did not.',
      unit: 'cps',
      lines: {
        exported: rateOf(ofGateway('spans_exported_total')),
        'dropped: {{reason}}': rateOf(ofGateway('spans_dropped_total'), 'reason'),
      },
    }),
    chart({
      title: 'Config rejected',
      about: '1 while a gateway serves an older config because the latest reload failed. Its log has the errors.',
      unit: 'short',
      lines: { '{{instance}}': `1 - ${ofGateway('config_last_reload_successful')}` },
    }),
  ],
];
