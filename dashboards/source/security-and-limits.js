import { layOut } from './layout.js';
import { chart, figure, ranking } from './panels.js';
import { quantile, rate, total } from './queries.js';

const AUTH_REFUSED = 'reason=~"CREDENTIAL_.+|CALLER_.+|INSUFFICIENT_SCOPE|TOO_MANY_FAILURES"';
const LIMIT_REACHED = 'reason=~"RATE_LIMITED|TOO_MANY_STREAMS|TOO_MANY_OPEN_TASKS|OVERLOADED"';

export const securityAndLimits = () =>
  layOut({
    uid: 'security',
    title: 'Security and limits',
    about: 'Who calls, who is refused, and why.',
    sections: {
      Refusals: [headline(), refusals()],
      Limits: [limits(), shares()],
      Consumers: [consumers()],
      Guardrails: [guardrails()],
    },
  });

// These series exist at zero from the start, so that a single refusal shows.
const count = (name, where, options) => figure({ unit: 'short', expression: total(name, { where }), ...options });

const headline = () => [
  count('refusals_total', 'reason=~"CREDENTIAL_.+|CALLER_REVOKED"', {
    title: 'Unauthenticated',
    about: 'Calls in the time range with no credential or a bad one.',
  }),
  count('refusals_total', 'reason=~"INSUFFICIENT_SCOPE|CALLER_NOT_ALLOWED"', {
    title: 'Forbidden',
    about: 'Calls in the time range by a known caller who lacks a scope or is not in `allow`.',
  }),
  count('refusals_total', 'reason="TASK_NOT_FOUND"', {
    title: 'Unknown or foreign tasks',
    about: "Calls in the time range that named someone else's task or context, or one that does not exist.",
  }),
  count('refusals_total', 'reason=~"RATE_LIMITED|TOO_MANY_.+"', {
    title: 'Over a limit',
    about: 'Calls in the time range that were answered 429.',
  }),
  count('refusals_total', 'reason="OWNER_CONFLICT"', {
    title: 'Owner conflicts',
    about: "Replies in the time range that were withheld because they handed one caller another's task or context.",
    alarmAt: 1,
  }),
  count('security_changes_total', 'result="held_back"', {
    title: 'Cards held back',
    about: 'Times that a card newly admitted anonymous callers. The old requirements hold until `security` is set.',
    alarmAt: 1,
  }),
];

const refusals = () => [
  chart({
    title: 'Authentication failures by agent',
    about: 'Calls a second that were refused over their credential, throttled repeats included.',
    unit: 'reqps',
    stacked: true,
    linkToAgent: true,
    lines: { '{{agent}}': rate('refusals_total', { by: 'agent', where: AUTH_REFUSED }) },
  }),
  chart({
    title: 'Refusals by reason',
    about: "Calls a second that the gateway answered in an agent's place. The caller is given the same reason.",
    unit: 'reqps',
    stacked: true,
    lines: { '{{reason}}': rate('refusals_total', { by: 'reason' }) },
  }),
];

const limits = () => [
  chart({
    title: 'Limits reached',
    about: 'Calls a second that a rate limit, a quota or overload turned away.',
    unit: 'reqps',
    stacked: true,
    linkToAgent: true,
    lines: { '{{agent}} {{reason}}': rate('refusals_total', { by: 'agent, reason', where: LIMIT_REACHED }) },
  }),
  chart({
    title: 'Limited calls by consumer',
    about: 'Calls a second that were answered 429.',
    unit: 'reqps',
    stacked: true,
    lines: { '{{consumer}}': rate('consumer_requests_total', { by: 'consumer', where: 'outcome="rate_limited"' }) },
  }),
];

const shares = () => [
  chart({
    title: 'Who is held back',
    about: 'Times a second that a heavy user made way for others. The log and the console name the exact caller.',
    unit: 'ops',
    stacked: true,
    linkToAgent: true,
    lines: { '{{consumer}} → {{agent}}': rate('shortages_total', { by: 'consumer, agent' }) },
  }),
  chart({
    title: 'Why they are held back',
    about: 'The same by what was short, and by what happened to its heaviest user.',
    unit: 'ops',
    stacked: true,
    lines: { '{{resource}}: {{action}}': rate('shortages_total', { by: 'resource, action' }) },
  }),
];

const consumers = () => [
  chart({
    title: 'Calls by consumer',
    about: "A token's subjects count under their issuer. `_OTHER` is every consumer past an agent's first 100.",
    unit: 'reqps',
    stacked: true,
    lines: { '{{consumer}}': rate('consumer_requests_total', { by: 'consumer' }) },
  }),
  ranking({
    title: 'Who uses which agent',
    about: 'The ten busiest pairs in the time range.',
    unit: 'short',
    linkToAgent: true,
    legend: '{{consumer}} → {{agent}}',
    expression: `round(${total('consumer_requests_total', { by: 'consumer, agent' })})`,
  }),
  ranking({
    title: 'Forbidden calls by consumer',
    about: 'In the time range. Either the caller or `allow` needs a change.',
    unit: 'short',
    linkToAgent: true,
    legend: '{{consumer}} → {{agent}}',
    expression: `round(${total('consumer_requests_total', { by: 'consumer, agent', where: 'outcome="forbidden"' })})`,
  }),
];

const guardrails = () => [
  chart({
    title: 'Guardrail decisions',
    about: 'Checks a second. `failed_closed` and `failed_open` are those that a hook did not answer properly.',
    unit: 'ops',
    stacked: true,
    lines: { '{{phase}}: {{decision}}': rate('guardrail_decisions_total', { by: 'phase, decision' }) },
  }),
  chart({
    title: 'Time of a check',
    about: 'The 95th percentile, with the wait for a turn at the hook.',
    unit: 's',
    linkToAgent: true,
    lines: { '{{agent}}': quantile(0.95, 'guardrail_duration_seconds', { by: 'agent' }) },
  }),
  chart({
    title: 'Dropped unread',
    about: 'Fields, events and headers that are none of A2A, and so could not be shown to a hook.',
    unit: 'ops',
    stacked: true,
    lines: { '{{what}}': rate('guardrail_drops_total', { by: 'what' }) },
  }),
];
