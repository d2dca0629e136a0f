import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { ALERTS } from '../support/dashboards.js';
import { program } from '../support/programs.js';

const CASES = 'deploy/prometheus/alerts.test.yml';

it('has a case in which each alert fires', () => {
  const cases = readFileSync(CASES, 'utf8');
  expect(ALERTS.filter(({ alert }) => !cases.includes(`{alertname="${alert}"`))).toEqual([]);
});

it('links every alert to its entry in the runbook, which has no other', () => {
  const entries = [...readFileSync('docs/runbook.md', 'utf8').matchAll(/^## (\w+)\n\n[^#\n]/gm)].map(
    ([, name]) => name,
  );
  expect(entries.sort()).toEqual(ALERTS.map(({ alert }) => alert).sort());
  for (const { alert, annotations } of ALERTS) {
    expect(annotations.runbook_url, alert).toBe(`docs/runbook.md#${alert.toLowerCase()}`);
  }
});

it('ships the rules and the runbook in the package', () => {
  const { stdout } = spawnSync('npm', ['pack', '--dry-run', '--json', '--ignore-scripts'], { encoding: 'utf8' });
  const paths = JSON.parse(stdout)[0].files.map(({ path }) => path);
  expect(paths).toEqual(expect.arrayContaining(['deploy/prometheus/alerts.yml', 'docs/runbook.md']));
});

describe.skipIf(!program('promtool'))('promtool', () => {
  it.each([
    ['check', 'config', 'deploy/prometheus/prometheus.yml'],
    ['test', 'rules', CASES],
  ])('passes %s %s', (...args) => {
    const { status, stdout, stderr } = spawnSync('promtool', args, { encoding: 'utf8' });
    expect(status, stdout + stderr).toBe(0);
  });
});
