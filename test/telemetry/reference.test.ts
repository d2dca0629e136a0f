import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { EVENT_KINDS } from '../../src/model/agent-event.js';
import { STREAM_ENDS } from '../../src/model/call-report.js';
import { SHORT_RESOURCES } from '../../src/model/metrics-sink.js';
import { OUTCOMES } from '../../src/model/refusal.js';
import { TASK_STATES } from '../../src/model/task-state.js';
import { logCall } from '../../src/telemetry/log/access-log.js';
import {
  AGENT_METRICS,
  createMetrics,
  GATEWAY_METRICS,
  RELEASE_METRICS,
} from '../../src/telemetry/metrics/definitions.js';
import { openMetricsRegistry } from '../../src/telemetry/metrics/exposition.js';
import { ATTRIBUTE } from '../../src/telemetry/tracing/attributes.js';
import { ALERTS, DASHBOARDS } from '../support/dashboards.js';
import { arrivalAt } from './harness.js';

const PAGE = readFileSync('docs/reference/observability.md', 'utf8');

/** The rows of every table whose first column has this heading, as lists of cells. */
function rowsUnder(heading) {
  return PAGE.split('\n\n')
    .filter((block) => block.split('|')[1]?.trim() === heading)
    .flatMap((table) => table.trim().split('\n').slice(2))
    .map((row) =>
      row
        .split('|')
        .slice(1, -1)
        .map((cell) => cell.trim()),
    );
}

const codeIn = (cell) => cell.match(/(?<=`)[^`, ]+(?=`)/g);
const namesUnder = (heading) => rowsUnder(heading).flatMap(([cell]) => codeIn(cell));

function metricRows(list, ...ownLabels) {
  return Object.entries(createMetrics(list, openMetricsRegistry())).map(([key, { name, type, labelNames }]) => [
    `\`${name.replace('a2a_gateway_', '')}${type === 'counter' ? '_total' : ''}\``,
    type,
    [...ownLabels, ...labelNames, ...(key in RELEASE_METRICS ? ['release'] : [])].join(', '),
  ]);
}

function logFields() {
  const fields = [];
  logCall({ info: (line) => fields.push(...Object.keys(line)) }, { info: arrivalAt('echo'), dialect: {} });
  return fields;
}

describe('docs/reference/observability.md', () => {
  it('lists every metric, with its type and labels', () => {
    const defined = [...metricRows(AGENT_METRICS, 'agent'), ...metricRows(GATEWAY_METRICS)];
    expect(
      rowsUnder('Metric')
        .map((row) => row.slice(0, 3))
        .sort(),
    ).toEqual(defined.sort());
  });

  it.each([
    ['outcome', OUTCOMES],
    ['state', TASK_STATES],
    ['kind', EVENT_KINDS],
    ['resource', SHORT_RESOURCES],
  ])('lists every value of the label %s', (label, values) => {
    const [, listed] = rowsUnder('Label').find(([cell]) => codeIn(cell).includes(label));
    expect(codeIn(listed).sort()).toEqual([...values].sort());
  });

  it.each([
    ['Attribute', Object.values(ATTRIBUTE)],
    ['Reason', STREAM_ENDS],
    ['Field', logFields()],
    ['File', DASHBOARDS.map(({ file }) => file)],
  ])('has a complete %s table', (heading, names) => {
    expect(namesUnder(heading).sort()).toEqual([...names].sort());
  });

  it('lists every alert, with its severity and delay', () => {
    expect(rowsUnder('Alert').map(([name, severity, , delay]) => [name, severity, delay])).toEqual(
      ALERTS.map((rule) => [`\`${rule.alert}\``, rule.labels.severity, rule.for ?? '']),
    );
  });
});
