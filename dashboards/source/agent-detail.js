import { callRate, failedCalls, taskFigures } from './figures.js';
import { layOut } from './layout.js';
import { chart, figure, percentiles } from './panels.js';
import { ofAgent, perMinute, quantile, rate, UNARY } from './queries.js';

export const agentDetail = () =>
  layOut({
    uid: 'agent',
    title: 'Agent detail',
    about: 'The calls, streams, replicas and cards of the chosen agents.',
    sections: {
      $agent: [headline(), taskFigures()],
      Calls: calls(),
      Streams: streams(),
      'Replicas and card': [health()],
    },
  });

const headline = () => [
  figure({
    title: 'Replicas down',
    about: 'Replicas that at least one gateway finds unhealthy.',
    unit: 'short',
    alarmAt: 1,
    expression: `sum(1 - min by (job, agent, replica) (${ofAgent('agent_up')}))`,
  }),
  callRate(),
  failedCalls(),
];

const calls = () => [
  [
    chart({
      title: 'Calls by method',
      about: 'Methods go by their A2A 1.0 names, whatever version the caller spoke.',
      unit: 'reqps',
      stacked: true,
      lines: { '{{method}}': rate('requests_total', { by: 'method' }) },
    }),
    chart({
      title: 'Calls by outcome',
      about: '`agent_error` is an error that the agent itself sent, whatever its HTTP status.',
      unit: 'reqps',
      stacked: true,
      colored: true,
      lines: { '{{outcome}}': rate('requests_total', { by: 'outcome' }) },
    }),
    chart({
      title: 'Calls by version and binding',
      about: 'What callers speak. Look here before the agent drops a version.',
      unit: 'reqps',
      stacked: true,
      lines: { '{{version}} {{binding}}': rate('requests_total', { by: 'version, binding' }) },
    }),
  ],
  [
    percentiles({
      title: 'Call duration',
      about: 'Unary calls only. Each dot opens a trace.',
      histogram: 'request_duration_seconds',
      where: UNARY,
    }),
    chart({
      title: 'Duration by method, p95',
      about: 'A streaming call lasts until its stream ends. Each dot opens a trace.',
      unit: 's',
      exemplars: true,
      lines: { '{{method}}': quantile(0.95, 'request_duration_seconds', { by: 'method' }) },
    }),
  ],
];

const streams = () => [
  [
    chart({
      title: 'Open streams',
      about: 'Streams held open by each gateway.',
      unit: 'short',
      stacked: true,
      lines: { '{{instance}}': `sum by (instance) (${ofAgent('streams_active')})` },
    }),
    percentiles({
      title: 'Time to first event',
      about: 'From the arrival of a streaming call. Each dot opens a trace.',
      histogram: 'stream_first_event_seconds',
    }),
  ],
  [
    chart({
      title: 'Events by kind',
      about: 'Stream events a second. `unknown` is an event that the gateway passed on but could not read.',
      unit: 'cps',
      stacked: true,
      lines: { '{{kind}}': rate('stream_events_total', { by: 'kind' }) },
    }),
    chart({
      title: 'Why streams ended',
      about: 'Streams a minute. `closed_early` raises no error in any client: the task was still running.',
      unit: 'cpm',
      stacked: true,
      colored: true,
      lines: { '{{reason}}': perMinute('streams_ended_total', { by: 'reason' }) },
    }),
  ],
];

const health = () => [
  chart({
    title: 'Replica health',
    about: 'The share of gateways that find each replica healthy.',
    unit: 'percentunit',
    lines: { '{{replica}}': `avg by (replica) (${ofAgent('agent_up')})` },
  }),
  chart({
    title: 'Card age',
    about: 'The oldest copy of the card that any gateway serves. It passes `card.refresh` only while fetches fail.',
    unit: 's',
    lines: { '{{agent}}': `max by (agent) (${ofAgent('card_age_seconds')})` },
  }),
  chart({
    title: 'Card fetches',
    about: 'Fetches a minute. After one fails, the last good card is still served.',
    unit: 'cpm',
    stacked: true,
    colored: true,
    lines: { '{{result}}': perMinute('card_fetches_total', { by: 'result' }) },
  }),
];
