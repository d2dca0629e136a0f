import { execFile } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { VERSION } from '../../src/util/package.js';
import { builtBinary } from '../support/build.js';
import { tempFolder } from '../support/cleanup.js';
import { program } from '../support/programs.js';
import { CHART, EVERYTHING, helm, render } from './chart.js';

const configOf = (all) => all('ConfigMap').find(({ data }) => data['gateway.yaml']).data['gateway.yaml'];
const guideValues = [...readFileSync('docs/kubernetes.md', 'utf8').matchAll(/```yaml\n(# values\.yaml[^`]*)```/g)];

describe.skipIf(!program('helm'))('the Helm chart', () => {
  const variants = [
    ['by default', {}],
    ['with everything on', EVERYTHING],
    ['with an operator', { config: { admin: { operators: ['admin.token'] } } }],
    ...guideValues.map(([, text], index) => [`with the guide's values ${index + 1}`, parse(text)]),
  ];

  test.each(variants)('passes helm lint, and `check` accepts its config, %s', async (_, values) => {
    expect(await helm(['lint', '--strict', CHART], values)).toContain('0 chart(s) failed');
    const all = await render(values);
    const file = join(tempFolder(), 'gateway.yaml');
    writeFileSync(file, configOf(all));
    // Only the variables that the Deployment sets.
    const secrets = { ADMIN_TOKEN: 'a-token-of-some-length', REDIS_URL: 'redis://127.0.0.1:6379' };
    const { env } = all('Deployment')[0].spec.template.spec.containers[0];
    const { stdout } = await promisify(execFile)(process.execPath, [await builtBinary(), 'check', '--config', file], {
      env: Object.fromEntries(env.map(({ name, value }) => [name, value ?? secrets[name]])),
    });
    expect(stdout).toMatch(/is valid.*\n.*Services labelled/);
  });

  test('is of this version', () => {
    expect(parse(readFileSync(`${CHART}/Chart.yaml`, 'utf8'))).toMatchObject({ version: VERSION, appVersion: VERSION });
  });

  test('runs one replica on a volume, and never two pods at once', async () => {
    const all = await render();
    const [{ spec }] = all('Deployment');
    expect(spec).toMatchObject({ replicas: 1, strategy: { rollingUpdate: { maxSurge: 0 } } });
    const claimName = all('PersistentVolumeClaim')[0].metadata.name;
    expect(spec.template.spec.volumes).toContainEqual({ name: 'data', persistentVolumeClaim: { claimName } });
    expect(spec.template.spec.containers[0].volumeMounts).toContainEqual({ name: 'data', mountPath: '/data' });
    expect(parse(configOf(all)).store).toEqual({ path: '/data/store' });
    const { shutdownDelay, drainTimeout } = parse(configOf(all));
    expect([shutdownDelay, drainTimeout, spec.template.spec.terminationGracePeriodSeconds]).toEqual(['10s', '30s', 55]);
    expect(all('PodDisruptionBudget')).toHaveLength(1);
    for (const kind of [
      'Ingress',
      'HTTPRoute',
      'HorizontalPodAutoscaler',
      'PodMonitor',
      'PrometheusRule',
      'ClusterRole',
    ])
      expect(all(kind)).toEqual([]);
  });

  test.each([
    [{ replicaCount: 2 }, /More than one replica needs Redis/],
    [{ autoscaling: { enabled: true } }, /More than one replica needs Redis/],
    [{ replicas: 2 }, /additional propert.*replicas/i],
    [{ discovery: { namespaces: ['Not_A_Name'] } }, /discovery.namespaces/],
    [{ config: { listen: '0.0.0.0:80' } }, /The chart sets config.listen/],
    [{ config: { admin: { operators: ['(local)'] } } }, /write admin.token in place of/],
    [{ ingress: { enabled: true } }, /ingress.hosts/],
  ])('refuses %j', async (values, message) => {
    await expect(render(values)).rejects.toThrow(message);
  });

  test('gives the gateway, its Service and its pod the same ports, and grants only reading', async () => {
    const all = await render(EVERYTHING);
    const config = parse(configOf(all));
    const [{ spec }] = all('Deployment');
    const listeners = { http: config.listen, admin: config.admin.listen, grpc: config.grpc.listen };
    const { ports } = spec.template.spec.containers[0];
    expect(Object.fromEntries(ports.map((it) => [it.name, `[::]:${it.containerPort}`]))).toEqual(listeners);
    expect(all('Service')[0].spec.ports.map((it) => it.targetPort)).toEqual(['http', 'grpc']);
    expect(config).toMatchObject({ ...EVERYTHING.config, publicUrl: 'https://agents.example.com' });
    expect(spec.replicas).toBeUndefined();
    expect(all('PersistentVolumeClaim')).toEqual([]);
    expect(all('Role').map((it) => it.metadata.namespace)).toEqual(config.discovery.kubernetes.namespaces);
    expect(new Set(all('Role').flatMap((it) => it.rules.flatMap((rule) => rule.verbs)))).toEqual(
      new Set(['list', 'watch']),
    );
  });

  test('holds the shipped rules and dashboards once it is packaged', async () => {
    const folder = tempFolder();
    await helm(['package', CHART, '--destination', folder]);
    const all = await render(EVERYTHING, join(folder, readdirSync(folder)[0]));
    expect(all('PrometheusRule')[0].spec).toEqual(parse(readFileSync('deploy/prometheus/alerts.yml', 'utf8')));
    const shipped = readdirSync('dashboards').filter((name) => name.endsWith('.json'));
    const maps = all('ConfigMap').filter(({ metadata }) => metadata.labels.grafana_dashboard === '1');
    expect(maps.map(({ data }) => Object.values(data)[0])).toEqual(
      shipped.map((name) => readFileSync(`dashboards/${name}`, 'utf8')),
    );
  });
});
