import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { vi } from 'vitest';
import { parse, stringify } from 'yaml';
import { tempFolder } from '../../support/cleanup.js';
import { freePort } from '../../support/http.js';
import { launch } from '../../support/programs.js';

const UNIT_MS = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** The shipped rules, with every window, offset and wait divided by `speed`. */
function rulesAt(speed) {
  const scale = (text) =>
    text.replace(/\b(\d+)([smhd])\b/g, (_, n, unit) => `${Math.ceil((n * UNIT_MS[unit]) / speed)}ms`);
  const file = parse(readFileSync('deploy/prometheus/alerts.yml', 'utf8'));
  for (const rule of file.groups.flatMap(({ rules }) => rules)) {
    for (const key of ['expr', 'for', 'keep_firing_for']) if (rule[key]) rule[key] = scale(rule[key]);
  }
  return stringify(file);
}

/** A real Prometheus with the shipped alert rules, which scrapes these gateways as the job `gateways`. */
export async function prometheus(gateways, { speed = 1, interval = '1s' } = {}) {
  const folder = tempFolder();
  const address = `127.0.0.1:${await freePort()}`;
  const targets = gateways.map(({ adminUrl }) => new URL(adminUrl).host);
  const config = {
    global: { scrape_interval: interval, evaluation_interval: interval },
    rule_files: [join(folder, 'alerts.yml')],
    scrape_configs: [{ job_name: 'gateways', static_configs: [{ targets }] }],
  };
  writeFileSync(join(folder, 'prometheus.yml'), stringify(config));
  writeFileSync(join(folder, 'alerts.yml'), rulesAt(speed));
  launch('prometheus', [
    `--config.file=${join(folder, 'prometheus.yml')}`,
    `--storage.tsdb.path=${join(folder, 'data')}`,
    `--web.listen-address=${address}`,
    '--scrape.discovery-reload-interval=100ms',
    '--enable-feature=exemplar-storage',
  ]);

  async function api(path, parameters = {}) {
    const { data, error } = await (
      await fetch(`http://${address}/api/v1/${path}?${new URLSearchParams(parameters)}`)
    ).json();
    if (error) throw new Error(`${error} in ${JSON.stringify(parameters)}`);
    return data;
  }

  /** The numbers that an expression gives now. Grafana draws nothing for NaN. */
  async function values(query) {
    const { result } = await api('query', { query });
    return result.map(({ value }) => Number(value[1])).filter(Number.isFinite);
  }

  /** Resolves once every gateway has been scraped afresh. */
  function scraped() {
    const query = `count(up == 1 and timestamp(up) > ${Date.now() / 1000})`;
    const isDone = async () => (await values(query).catch(() => []))[0] === targets.length;
    return vi.waitUntil(isDone, { timeout: 40_000, interval: 100 });
  }

  return { api, values, scraped };
}
