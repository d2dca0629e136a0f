import { describe, expect, it } from 'vitest';
import { dashboardFiles } from '../../dashboards/source/all.js';
import { STREAM_ENDS } from '../../src/model/call-report.js';
import { OUTCOMES, REASONS } from '../../src/model/refusal.js';
import { TASK_STATES } from '../../src/model/task-state.js';
import { ATTRIBUTE } from '../../src/telemetry/tracing/attributes.js';
import { ALERTS, DASHBOARDS, QUERIES } from '../support/dashboards.js';

const PROMQL = [...QUERIES, ...ALERTS].map(({ expr }) => expr).filter(Boolean);
const matches = (texts, pattern) => [...new Set(texts.flatMap((text) => text.match(pattern) ?? []))];

it('has the JSON that the sources make; `npm run dashboards` writes it', () => {
  expect(Object.fromEntries(DASHBOARDS.map(({ file, text }) => [file, text]))).toEqual(dashboardFiles());
});

describe.each(DASHBOARDS)('$file', ({ json, text }) => {
  const variables = json.templating.list.map(({ name }) => name);
  const panels = json.panels.filter(({ type }) => type !== 'row');

  it('gives every panel a description, a unit and a chosen data source', () => {
    for (const { title, type, description, fieldConfig, datasource } of panels) {
      expect(description, title).toMatch(/\w+ \w+/);
      expect(datasource.uid, title).toMatch(/^\$\{(datasource|traces)\}$/);
      if (type !== 'table') expect(fieldConfig.defaults.unit, title).toBeTruthy();
    }
  });

  it('uses only variables that it has, and links only to dashboards that exist', () => {
    expect(variables).toEqual(expect.arrayContaining(['datasource', 'agent']));
    expect(variables).toEqual(expect.arrayContaining(matches([text], /(?<=\$\{?)[a-z]+/g)));
    expect(DASHBOARDS.map((other) => other.json.uid)).toEqual(
      expect.arrayContaining(matches([text], /(?<=\/d\/)[\w-]+/g)),
    );
  });

  it('takes the job and agent of the home dashboard, which its links carry along', () => {
    const shared = ({ templating }) => templating.list.filter(({ name }) => name === 'job' || name === 'agent');
    expect(shared(json)).toEqual(shared(DASHBOARDS.find(({ file }) => file.includes('fleet-overview')).json));
  });

  it('puts no panel on another, or off the grid', () => {
    const cells = json.panels.flatMap(({ gridPos: { x, y, w, h } }) =>
      Array.from({ length: w * h }, (_, n) => [x + (n % w), y + Math.floor(n / w)]),
    );
    expect(new Set(cells.map(String)).size).toBe(cells.length);
    expect(Math.max(...cells.map(([x]) => x))).toBe(23);
  });
});

it('never sums a task gauge over gateways', () => {
  const uses = matches(PROMQL, /(\w+ by \([^)]*\) )?\(?a2a_gateway_tasks_(open|stuck|unobserved|waiting)/g);
  expect(uses.length).toBeGreaterThan(2);
  for (const use of uses) expect(use).toMatch(/^max by \(job, agent/);
});

it('filters only on label values that the gateway can give', () => {
  const values = { outcome: OUTCOMES, state: TASK_STATES, reason: [...STREAM_ENDS, ...Object.keys(REASONS)] };
  const filters = matches(PROMQL, /\b(outcome|state|reason)(=|=~|!~)"[^"]+/g);
  expect(filters.length).toBeGreaterThan(10);
  for (const filter of filters) {
    const [label, , choices] = filter.split(/(=|=~|!~)"/);
    for (const choice of choices.split('|')) expect(values[label]).toContainEqual(expect.stringMatching(`^${choice}$`));
  }
});

it('searches traces by agent, task and context, with attributes that spans have', () => {
  const searches = QUERIES.map(({ query }) => query).filter(Boolean);
  for (const search of searches) expect(search).toMatch(/ with \(most_recent=true\)$/);
  const conditions = matches(searches, /(?<=\{ span\.)[\w.]+/g);
  expect(conditions.sort()).toEqual([ATTRIBUTE.taskId, ATTRIBUTE.agent, ATTRIBUTE.contextId]);
  expect(Object.values(ATTRIBUTE)).toEqual(expect.arrayContaining(matches(searches, /(?<=span\.)[\w.]+/g)));
});
