import { layOut } from './layout.js';
import { chart, ranking } from './panels.js';
import { perMinute, quantile, rate, share, total, UNARY } from './queries.js';

const by = 'agent, release';
const legend = '{{agent}} {{release}}';
const RELEASED = 'release!=""';

/** The same query, over the series that have a release. */
const released =
  (over) =>
  (name, { where, ...rest } = {}) =>
    over(name, { ...rest, where: [RELEASED, where].filter(Boolean).join(', ') });

const started = (options) => released(rate)('tasks_started_total', options);

export const releases = () =>
  layOut({
    uid: 'releases',
    title: 'Releases',
    about: 'A canary beside the release that it is to replace. A task counts under the release on which it began.',
    sections: { 'How tasks end': [verdict(), endings()], Calls: [calls()] },
  });

const verdict = () => [
  ranking({
    title: 'Failed tasks by release',
    about: 'The share of the tasks finished in the time range that failed.',
    unit: 'percentunit',
    linkToAgent: true,
    legend,
    expression: share('tasks_finished_total', 'state="failed"', { by, over: released(total) }),
  }),
  ranking({
    title: 'Finished tasks by release',
    about: 'How many tasks each share rests on.',
    unit: 'short',
    legend,
    expression: `round(${released(total)('tasks_finished_total', { by })})`,
  }),
  chart({
    title: 'Share of new tasks',
    about: 'It follows the weights, but for tasks in older contexts and while a replica is down.',
    unit: 'percentunit',
    lines: {
      [legend]: `${started({ by })} / on (agent) group_left () (${rate('tasks_started_total', { by: 'agent' })} > 0)`,
    },
  }),
];

const endings = () => [
  chart({
    title: 'Failed tasks over time',
    about: 'The share of finished tasks that failed.',
    unit: 'percentunit',
    lines: { [legend]: share('tasks_finished_total', 'state="failed"', { by, over: released(rate) }) },
  }),
  chart({
    title: 'Endings',
    about: 'Tasks a minute. An abandoned task was forgotten by its agent, or its replica left.',
    unit: 'cpm',
    lines: {
      [`${legend} {{state}}`]: released(perMinute)('tasks_finished_total', { by: `${by}, state` }),
      [`${legend} abandoned`]: released(perMinute)('tasks_abandoned_total', { by }),
    },
  }),
  chart({
    title: 'Time to complete, p95',
    about: 'From start to completion, waiting included.',
    unit: 's',
    lines: {
      [legend]: quantile(0.95, 'task_duration_seconds', { by, where: 'state="completed"', over: released(rate) }),
    },
  }),
];

const calls = () => [
  chart({
    title: 'Failed calls by release',
    about: "The share of a release's calls that it answered with an error, or not at all.",
    unit: 'percentunit',
    lines: {
      [legend]: share('requests_total', 'outcome=~"agent_error|upstream_failure"', { by, over: released(rate) }),
    },
  }),
  chart({
    title: 'Call duration, p95',
    about: 'Streams are left out.',
    unit: 's',
    lines: { [legend]: quantile(0.95, 'request_duration_seconds', { by, where: UNARY, over: released(rate) }) },
  }),
];
