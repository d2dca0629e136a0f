import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { parseAllDocuments } from 'yaml';
import { tempFolder } from '../support/cleanup.js';

export const CHART = 'deploy/helm/a2a-gateway';

/** Values that turn on every optional object. */
export const EVERYTHING = {
  redis: { existingSecret: 'redis' },
  autoscaling: { enabled: true },
  ipv6: true,
  discovery: { namespaces: ['billing', 'insights'], selector: 'tier=agent' },
  grpc: { enabled: true, publicAddress: 'grpc.example.com:443' },
  ingress: {
    enabled: true,
    className: 'edge',
    hosts: ['agents.example.com', '*.agents.example.com'],
    tlsSecret: 'tls',
  },
  httpRoute: { enabled: true, parentRefs: [{ name: 'edge' }], hostnames: ['agents.example.com'] },
  podMonitor: { enabled: true, labels: { release: 'prometheus' } },
  prometheusRule: { enabled: true },
  dashboards: { enabled: true },
  nodeSelector: { pool: 'edge' },
  tolerations: [{ key: 'edge', operator: 'Exists' }],
  env: [{ name: 'OTEL_SERVICE_NAME', value: 'gateway' }],
  volumes: [{ name: 'teams', configMap: { name: 'teams' } }],
  volumeMounts: [{ name: 'teams', mountPath: '/etc/teams' }],
  config: {
    consumers: { billing: { apiKeys: [`sha256:${'0'.repeat(64)}`] } },
    defaults: { limits: [{ requests: 5_000_000, window: '1h' }] },
    agents: { open: { url: 'http://127.0.0.1:9001', ownership: 'off', security: { requirements: [] } } },
  },
};

const folder = tempFolder();

/** Resolves to helm's output. It reads and writes nothing of the developer's own. */
export async function helm(args, values, kubeconfig = join(folder, 'none')) {
  const file = join(folder, `${randomUUID()}.json`);
  if (values) writeFileSync(file, JSON.stringify(values));
  const env = { PATH: process.env.PATH, HOME: folder, KUBECONFIG: kubeconfig };
  return (await promisify(execFile)('helm', values ? [...args, '--values', file] : args, { env, maxBuffer: 2 ** 24 }))
    .stdout;
}

/** Resolves to a function from a kind to its objects. */
export async function render(values = {}, chart = CHART) {
  const text = await helm(['template', 'a2a-gateway', chart, '--namespace', 'gateway'], values);
  const objects = parseAllDocuments(text).map((it) => it.toJS());
  return (kind) => objects.filter((object) => object?.kind === kind);
}
