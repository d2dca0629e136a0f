import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { parse } from 'yaml';
import { diagnose } from '../../src/cli/doctor/diagnose.js';
import { reportText } from '../../src/cli/doctor/text.js';
import { startGateway } from '../../src/cli/serve/gateway.js';
import { settingsFrom } from '../../src/config/load.js';
import { createLog } from '../../src/telemetry/log/log.js';
import { sdkAgent, sdkClient } from '../support/agents.js';
import { builtBinary } from '../support/build.js';
import { cleanUp, tempFolder } from '../support/cleanup.js';
import { gateway } from '../support/gateway.js';
import { collect, rpc } from '../support/http.js';
import { mcpClient } from '../support/mcp.js';
import { launch } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { CHART, EVERYTHING, helm } from './chart.js';
import { startCluster } from './cluster.js';
import { forwardFrom, objectsIn, POD_PORT, startPod } from './objects.js';

const KEY = 'a-key-of-the-billing-team';
const headers = { 'x-api-key': KEY };
const PATIENCE = { timeout: 30_000, interval: 10 };
const BROKEN = 'source_problems';

let cluster = null;
let token = null;
let team = null;
let gw = null;

const configFor = (kubernetes = {}, rest = {}) => ({
  consumers: { billing: { apiKeys: [KEY] } },
  discovery: {
    kubernetes: {
      namespaces: ['insights', 'billing'],
      kubeconfig: cluster.kubeconfig(token),
      // Most slices here are written with no pod behind them.
      verifyPods: false,
      ...kubernetes,
    },
  },
  ...rest,
});
const install = (verb, release, values) =>
  helm([verb, release, CHART, '--namespace', 'gateway'], values, cluster.adminKubeconfig);

const clientOf = (service, at = gw) =>
  vi.waitFor(() => sdkClient(at.agentUrl(`${service}.insights`), { headers }), PATIENCE);
const cardStatus = async (agent, at = gw) => (await fetch(`${at.agentUrl(agent)}.well-known/agent-card.json`)).status;
const replicasOf = async (service, at = gw) => (await at.admin(`/api/agents/${service}.insights`)).replicas ?? [];
const sourceOf = async (id, at = gw) => (await at.admin('/api/sources')).sources.find((it) => it.id === id);
const problemsOf = async (id, at) => (await sourceOf(id, at))?.problems.join('\n') ?? '';
const namesOf = (pods) => pods.map(({ name }) => name).sort();

/** Waits until the gateway has these pods, and gives new work to `active` of them. */
const follows = (service, pods, active = pods, at = gw) =>
  vi.waitFor(async () => {
    const replicas = await replicasOf(service, at);
    expect(namesOf(replicas)).toEqual(namesOf(pods));
    expect(namesOf(replicas.filter(({ weight, healthy }) => weight > 0 && healthy))).toEqual(namesOf(active));
  }, PATIENCE);

async function serve(service, pods, options, at) {
  await team.service(service, options);
  await team.slice(service, pods);
  await follows(service, pods, pods, at);
  return clientOf(service, at);
}

/** How many of `count` new tasks each pod took. */
async function spread(client, count) {
  const taken = {};
  for (let sent = 0; sent < count; sent++) {
    const { text } = await client.send('hello');
    taken[text] = (taken[text] ?? 0) + 1;
  }
  return taken;
}

beforeAll(async () => {
  // The build uses the time that the API server takes to start.
  [cluster] = await Promise.all([startCluster(), builtBinary()]);
  for (const name of ['gateway', 'insights', 'billing', 'closed'])
    await cluster.call('POST', '/api/v1/namespaces', { metadata: { name } });
  await install('install', 'a2a-gateway', { discovery: { namespaces: ['insights', 'billing'] } });
  // Every gateway below has this service account, and so only the chart's Role.
  token = await cluster.tokenOf('gateway', 'a2a-gateway');
  team = objectsIn(cluster, 'insights');
  gw = await gateway(configFor());
}, 240_000);

describe('the chart', () => {
  test("lets the gateway read its namespaces' Services, and nothing else", async () => {
    const status = (method, path, body) =>
      cluster.call(method, path, body, token).then(
        () => 200,
        (error) => error.status,
      );
    expect(await status('GET', '/api/v1/namespaces/insights/services')).toBe(200);
    expect(await status('GET', '/api/v1/namespaces/closed/services')).toBe(403);
    expect(await status('GET', '/api/v1/namespaces/insights/secrets')).toBe(403);
    expect(await status('POST', '/api/v1/namespaces/insights/services', { metadata: { name: 'mine' } })).toBe(403);
  });

  test('upgrades from a volume to everything, which the API server accepts, and keeps its token', async () => {
    for (const [group, kind] of [
      ['monitoring.coreos.com', 'PodMonitor'],
      ['monitoring.coreos.com', 'PrometheusRule'],
      ['gateway.networking.k8s.io', 'HTTPRoute'],
    ]) {
      const plural = `${kind.toLowerCase()}s`;
      const schema = {
        openAPIV3Schema: { type: 'object', required: ['spec'], 'x-kubernetes-preserve-unknown-fields': true },
      };
      await cluster.call('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
        metadata: { name: `${plural}.${group}`, annotations: { 'api-approved.kubernetes.io': 'unapproved, a test' } },
        spec: {
          group,
          scope: 'Namespaced',
          names: { kind, plural },
          versions: [{ name: 'v1', served: true, storage: true, schema }],
        },
      });
      await vi.waitFor(
        async () => expect(JSON.stringify(await cluster.call('GET', `/apis/${group}/v1`))).toContain(plural),
        PATIENCE,
      );
    }
    const read = (path) => cluster.call('GET', path.replace('*', 'namespaces/gateway'));
    const secret = await read('/api/v1/*/secrets/a2a-gateway-admin');
    await install('upgrade', 'a2a-gateway', EVERYTHING);
    expect((await read('/api/v1/*/secrets/a2a-gateway-admin')).data).toEqual(secret.data);
    for (const kind of [
      'api/v1/*/services',
      'api/v1/*/persistentvolumeclaims',
      'apis/apps/v1/*/deployments',
      'apis/policy/v1/*/poddisruptionbudgets',
      'apis/autoscaling/v2/*/horizontalpodautoscalers',
      'apis/networking.k8s.io/v1/*/ingresses',
      'apis/gateway.networking.k8s.io/v1/*/httproutes',
      'apis/monitoring.coreos.com/v1/*/podmonitors',
      'apis/monitoring.coreos.com/v1/*/prometheusrules',
    ])
      expect((await read(`/${kind}/a2a-gateway`)).spec, kind).toBeDefined();
    expect((await read('/api/v1/*/configmaps?labelSelector=grafana_dashboard')).items.length).toBeGreaterThan(3);

    const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
    await cluster.call('PATCH', '/api/v1/namespaces/gateway', { metadata: { labels } });
    const { spec } = (await read('/apis/apps/v1/*/deployments/a2a-gateway')).spec.template;
    await cluster.call('POST', '/api/v1/namespaces/gateway/pods?dryRun=All', { metadata: { name: 'gateway' }, spec });
  });

  test("has a config on which the built gateway serves, with a pod's service account", async () => {
    const { data } = await cluster.call('GET', '/api/v1/namespaces/gateway/configmaps/a2a-gateway');
    const folder = tempFolder();
    const config = { ...parse(data['gateway.yaml']), store: { path: join(folder, 'store') } };
    writeFileSync(join(folder, 'gateway.yaml'), JSON.stringify(config));
    writeFileSync(join(folder, 'token'), token);
    writeFileSync(join(folder, 'ca.crt'), cluster.authority.ca);
    await team.service('own', { labels: { tier: 'agent' } });
    const pod = await startPod('own-1');
    await team.pod(pod);
    await team.status(pod);
    await team.slice('own', [pod]);
    expect(config.discovery.kubernetes.verifyPods).toBe(true);
    // Only this process sees these mounts.
    const account = '/var/run/secrets/kubernetes.io/serviceaccount';
    const script = `mount -t tmpfs none /var/run && mkdir -p ${account} && cp token ca.crt ${account} && exec "$@"`;
    const env = {
      ...process.env,
      ADMIN_TOKEN: KEY,
      KUBERNETES_SERVICE_HOST: '127.0.0.1',
      KUBERNETES_SERVICE_PORT: cluster.port,
    };
    const command = [process.execPath, await builtBinary(), '--config', 'gateway.yaml'];
    await launch('unshare', ['--mount', 'sh', '-c', script, 'sh', ...command], { cwd: folder, env }).prints(
      /"listening"/,
    );
    await vi.waitUntil(async () => (await fetch('http://127.0.0.1:9464/readyz')).ok, PATIENCE);
    expect((await fetch('http://127.0.0.1:8080/agents/own.insights/.well-known/agent-card.json')).status).toBe(200);
  });
});

describe('a Service', () => {
  test('is served as SERVICE.NAMESPACE, never in public, until it loses its label', async () => {
    await team.service('plain', { labels: {} });
    await objectsIn(cluster, 'closed').service('reports');
    const pod = await startPod('reports-1');
    await team.slice('plain', [pod]);
    const began = performance.now();
    await team.service('reports');
    await team.slice('reports', [pod]);
    const client = await clientOf('reports');
    expect(await client.send('hello')).toMatchObject({ state: 'completed', text: 'reports-1' });
    process.stdout.write(`\nA Service was served ${Math.round(performance.now() - began)} ms after it was created.\n`);
    await expect((await sdkClient(gw.agentUrl('reports.insights'))).send('hello')).rejects.toThrow();
    expect([await cardStatus('plain.insights'), await cardStatus('reports.closed')]).toEqual([404, 404]);

    await team.service('reports', { labels: { 'a2a-gateway.dev/agent': null } });
    await expect.poll(() => cardStatus('reports.insights')).toBe(404);
  });

  test("takes the guide's annotation, and after a mistake keeps it and still follows its pods", async () => {
    const example = parse(readFileSync('docs/kubernetes.md', 'utf8').match(/```yaml\n(apiVersion[^`]*)```/)[1]);
    const config = example.metadata.annotations['a2a-gateway.dev/config'];
    const [first, second] = [await startPod('kept-1'), await startPod('kept-2')];
    const client = await serve('kept', [first], { config: config.replace('100', '2').replace('1m', '24h') });
    await team.service('kept', { config: 'limits: [' });
    await expect.poll(() => problemsOf('service:insights/kept')).toContain('a2a-gateway.dev/config');
    await team.slice('kept', [second]);
    await follows('kept', [second]);
    expect(await spread(client, 2)).toEqual({ 'kept-2': 2 });
    await expect(client.send('hello')).rejects.toThrow(/limit/i);
    await team.service('kept', { config: '' });
    await expect.poll(() => problemsOf('service:insights/kept')).toBe('');
  });

  test('reaches nothing but its own endpoints', async () => {
    const other = await startPod('other');
    const elsewhere = `http://${other.address}:${POD_PORT}`;
    const mistakes = {
      url: [{ config: `url: ${elsewhere}` }, 'own endpoints'],
      card: [{ config: `card: { url: "${elsewhere}/card" }` }, 'own endpoints'],
      health: [{ config: `health: { path: "//${other.address}:${POD_PORT}/" }` }, 'health'],
      file: [{ config: `card: { file: ${cluster.authority.caFile} }` }, 'main file'],
      open: [{ config: 'security: { requirements: [] }' }, 'security'],
      external: [{ type: 'ExternalName', externalName: other.address }, 'ExternalName'],
    };
    const own = await startPod('own', { url: elsewhere });
    for (const [name, [options, problem]] of Object.entries(mistakes)) {
      await team.service(name, options);
      await team.slice(name, [own]);
      await expect.poll(() => problemsOf(`service:insights/${name}`)).toContain(problem);
      expect(await cardStatus(`${name}.insights`)).toBe(404);
    }

    // Its card names the other pod.
    expect((await (await serve('misled', [own])).send('hello')).text).toBe('own');
    const front = (request, response) => response.writeHead(307, { location: elsewhere + request.url }).end();
    const redirecting = await startPod('redirecting', { front });
    await team.service('moved');
    await team.slice('moved', [redirecting]);
    await expect.poll(() => redirecting.requests.length).toBeGreaterThan(0);
    expect(await cardStatus('moved.insights')).toBeGreaterThan(500);

    await team.service('written');
    const adminPort = Number(new URL(gw.adminUrl).port);
    await team.slice('written', [{ address: own.address }], { ports: [{ name: 'http', port: adminPort }] });
    await team.slice('written', [{ address: 'other.example.com' }], { name: 'named', addressType: 'FQDN' });
    await team.slice('written', [{ ...other, namespace: 'billing' }], { name: 'foreign' });
    await expect.poll(async () => (await sourceOf('service:insights/written'))?.warnings).toHaveLength(3);
    expect(await replicasOf('written')).toEqual([]);
    expect(other.requests).toEqual([]);
  });

  test("by default, reaches only its namespace's running pods, whatever a slice says", async () => {
    const [real, late, foreign] = [await startPod('real'), await startPod('late'), await startPod('foreign')];
    for (const pod of [real, late]) await team.pod(pod);
    await team.status(real);
    const at = await gateway(configFor());
    const client = await serve('verified', [real], {}, at);
    await at.reload(configFor({ verifyPods: undefined }));
    expect((await client.send('hello')).text).toBe('real');

    const posing = { ...late, address: foreign.address };
    await team.slice('verified', [real, late, { address: foreign.address }]);
    await team.slice('verified', [posing], { name: 'posing' });
    await expect.poll(async () => (await sourceOf('service:insights/verified', at)).warnings).toHaveLength(2);
    await follows('verified', [real], [real], at);
    await team.status(late);
    await team.status(real, 'Succeeded');
    await follows('verified', [late], [late], at);
    expect(await spread(client, 2)).toEqual({ late: 2 });
  });

  test("is reached on its a2a port, once for each pod of a dual stack, and in the Service's first family", async () => {
    const [v4, v6] = [await startPod('over-v4'), await startPod('over-v6', { address: '2001:db8::5' })];
    const ports = [
      { name: 'metrics', port: 1 },
      { name: 'a2a', port: POD_PORT },
    ];
    await team.service('dual', { ports, ipFamilyPolicy: 'RequireDualStack', ipFamilies: ['IPv6', 'IPv4'] });
    const pod = { name: 'dual-1', uid: v4.uid };
    await team.slice('dual', [{ ...pod, address: v6.address }], { ports, name: 'dual-v6', addressType: 'IPv6' });
    await team.slice(
      'dual',
      [
        { ...pod, address: v4.address },
        { ...v4, name: 'marker', uid: 'marker', ready: false },
      ],
      { ports },
    );
    await follows('dual', [pod, { name: 'marker' }], [pod]);
    expect(await spread(await clientOf('dual'), 4)).toEqual({ 'over-v6': 4 });
  });

  test("is reached over gRPC at its pod's address, whatever host its card names", async () => {
    const agent = await sdkAgent({ bindings: ['grpc'] });
    const grpcPort = Number(agent.grpc.address.split(':').at(-1));
    const pod = { name: 'grpc-1', uid: 'grpc-1', address: '192.0.2.9' };
    await forwardFrom(pod.address, POD_PORT, agent.port);
    const forwarded = await forwardFrom(pod.address, grpcPort, grpcPort);
    expect((await (await serve('grpc', [pod])).send('hello')).state).toBe('completed');
    expect(forwarded.bytes).toBeGreaterThan(0);
  });

  test('is an MCP tool', async () => {
    const at = await gateway(configFor({}, { mcp: { enabled: true } }));
    await serve('tool', [await startPod('tool-1')], {}, at);
    const client = await mcpClient(at, { headers });
    const [name] = await client.toolNames();
    expect(JSON.stringify(await client.call(name, { message: 'hello' }))).toContain('tool-1');
  });

  test("is reached over TLS under the Service's name", async () => {
    const { cert, key } = cluster.authority.server(['DNS:secure.insights.svc']);
    const at = await gateway(configFor({}, { defaults: { tls: { ca: cluster.authority.caFile } } }));
    const options = { ports: [{ name: 'http', port: 443, appProtocol: 'https' }] };
    const client = await serve('secure', [await startPod('secure-1', { tls: { cert, key } })], options, at);
    expect((await client.send('hello')).text).toBe('secure-1');
  });
});

describe('pods', () => {
  test('scaling from 2 to 5 to 1 under streaming load loses no task whose pod lives', async () => {
    const pods = [];
    for (let index = 0; index < 5; index++) pods.push(await startPod(`scaled-${index}`));
    const [survivor, ...leaving] = pods;
    const client = await serve('scaled', pods.slice(0, 2));

    // Each worker streams a task, and then asks for it by id.
    const done = [];
    const failures = [];
    const inFlight = new Set();
    let isLoaded = true;
    cleanUp(() => (isLoaded = false));
    async function oneTask() {
      const events = await collect(client.stream('hello'));
      const task = await client.get(events[0].taskId);
      expect([events.at(-1).state, task.state]).toEqual(['completed', 'completed']);
      done.push(task);
    }
    const workers = Array.from({ length: 4 }, async () => {
      while (isLoaded && done.length + failures.length < 200_000) {
        const work = oneTask().catch((error) => failures.push(error));
        inFlight.add(work);
        await work;
        inFlight.delete(work);
      }
    });
    const loadReaches = async (some) => {
      const from = done.length;
      const since = () => done.slice(from).map(({ text }) => text);
      await vi.waitUntil(() => since().length >= 10 && some.every(({ name }) => since().includes(name)), PATIENCE);
      return new Set(since());
    };
    const held = [];
    async function hold(count) {
      for (let index = 0; index < count; index++) {
        const stream = client.stream('hold');
        held.push({ taskId: (await stream.next()).value.taskId, rest: collect(stream) });
      }
    }

    await loadReaches(pods.slice(0, 2));
    await hold(4);
    await team.slice('scaled', pods);
    await follows('scaled', pods);
    await loadReaches(pods);
    await hold(12);

    await team.slice('scaled', [survivor, ...leaving.map((pod) => ({ ...pod, terminating: true }))]);
    await follows('scaled', pods, [survivor]);
    await Promise.all(inFlight);
    expect(await loadReaches([survivor])).toEqual(new Set([survivor.name]));
    for (const { taskId } of held) expect((await client.get(taskId)).state).toBe('working');
    for (const pod of leaving) pod.release();

    const heldOn = async ({ taskId }) => (await client.get(taskId)).text;
    const kept = [];
    for (const task of held) {
      if ((await heldOn(task)) === '') kept.push(task);
      else expect((await task.rest).at(-1).state).toBe('completed');
    }
    expect(kept.length).toBeLessThan(held.length);
    await hold(1);
    await team.slice('scaled', [survivor]);
    await follows('scaled', [survivor]);
    for (const pod of leaving) await pod.stop();
    await loadReaches([survivor]);
    survivor.release();
    for (const { rest } of held) expect((await rest).at(-1).state).toBe('completed');
    isLoaded = false;
    await Promise.all(workers);
    expect(failures).toEqual([]);
    const first = done.find(({ text }) => text === survivor.name);
    expect(await client.get(first.taskId)).toMatchObject({ state: 'completed', text: survivor.name });
  });

  test('a pod with a reused address and name inherits no task, and one that is not ready keeps its own', async () => {
    const old = await startPod('reused-0');
    const client = await serve('reused', [old]);
    const { taskId, contextId } = await client.send('hello');
    await team.slice('reused', [{ ...old, ready: false }]);
    await follows('reused', [old], []);
    expect((await client.get(taskId)).state).toBe('completed');
    const up = (await gw.metrics()).filter(
      ({ name, labels }) => name.endsWith('agent_up') && labels.agent === 'reused.insights',
    );
    expect(up.map(({ value }) => value)).toEqual([0]);

    await old.stop();
    const next = await startPod('reused-0', { address: old.address });
    await team.slice('reused', [next]);
    await follows('reused', [next]);
    await expect(client.get(taskId)).rejects.toThrow(/not found/i);
    await expect(client.send('more', { taskId })).rejects.toThrow(/not found/i);
    expect(await (await rpc(`${gw.agentUrl('reused.insights')}`, 'ListTasks', {}, { headers })).json()).toMatchObject({
      result: { tasks: [] },
    });
    const asked = () => next.requests.filter(({ body }) => JSON.stringify(body ?? '').includes(taskId)).length;
    expect(asked()).toBe(0);
    expect((await client.send('hello', { contextId })).state).toBe('completed');

    // Pods that share a database are asked.
    await team.service('reused', { config: 'affinity: task' });
    await expect.poll(() => client.get(taskId).catch(asked)).toBeGreaterThan(0);
  });

  test('an open task is counted as abandoned when its pod has left', async () => {
    const at = await gateway(configFor({}, { defaults: { tasks: { followUp: '200ms' } } }));
    const client = await serve('lost', [await startPod('lost-0')], {}, at);
    await client.send('hold', { wait: false });
    await team.slice('lost', []);
    await expect.poll(() => at.metric('tasks_abandoned_total', { agent: 'lost.insights' })).toBe(1);
  });

  test('a 90/10 canary shows its failing release in the metrics, and can be rolled back', async () => {
    const stable = [await startPod('stable-0'), await startPod('stable-1')];
    const canary = await startPod('canary-0', { fails: true });
    for (const pod of stable) await team.pod(pod, 'v1');
    await team.pod(canary, 'v2');
    const pods = [...stable, canary];
    const client = await serve('canary', pods, { weights: '{ v1: 90, v2: 10 }' });
    await expect.poll(async () => (await replicasOf('canary')).map((it) => it.weight).sort()).toEqual([10, 45, 45]);
    // A pod's card may arrive after the first of these.
    const failed = (await spread(client, 40))['canary-0'];
    expect(failed).toBeOneOf([3, 4, 5]);
    const finished = (release, state) =>
      gw.metric('tasks_finished_total', { agent: 'canary.insights', release, state });
    await expect.poll(() => finished('v2', 'failed')).toBe(failed);
    await expect.poll(() => finished('v1', 'completed')).toBe(40 - failed);
    expect(await finished('v1', 'failed')).toBe(0);

    await team.service('canary', { weights: '{ v1: 100, v2: 0 }' });
    await team.pod(stable[0], 'v1', '0');
    await follows('canary', pods, [stable[1]]);
    expect(await spread(client, 10)).toEqual({ 'stable-1': 10 });
  });
});

describe('the API server', () => {
  const WATCHES = 3;

  async function behindProxy(kubernetes) {
    const proxy = await cluster.proxy();
    const config = configFor({
      namespaces: ['insights'],
      kubeconfig: cluster.kubeconfig(token, proxy.url),
      ...kubernetes,
    });
    return { proxy, config };
  }

  test('a watch that is cut, or has expired, recovers with what it missed', async () => {
    const { proxy, config } = await behindProxy();
    const at = await gateway(config);
    const pods = [await startPod('cut-0'), await startPod('cut-1')];
    await serve('gone', [pods[0]], {}, at);
    await serve('cut', [pods[0]], {}, at);
    await vi.waitUntil(() => proxy.watches.size === WATCHES, PATIENCE);
    proxy.silence();
    await team.slice('cut', pods);
    await team.deleteService('gone');
    proxy.cut();
    await follows('cut', pods, pods, at);
    await expect.poll(() => cardStatus('gone.insights', at)).toBe(404);

    await vi.waitUntil(() => proxy.watches.size === WATCHES, PATIENCE);
    await cluster.compact();
    proxy.rewrite = (path) => path.replace(/resourceVersion=\d+/, 'resourceVersion=1');
    proxy.cut();
    await expect.poll(() => proxy.sent).toContain('"code":410');
    await team.slice('cut', [pods[1]]);
    await follows('cut', [pods[1]], [pods[1]], at);
    proxy.rewrite = (path) => path;
    await expect.poll(() => proxy.watches.size === WATCHES && problemsOf('namespace:insights', at)).toBe('');
  });

  test('a watch that stays open and says nothing is replaced', async () => {
    const { proxy, config } = await behindProxy({ watchTimeout: '2s' });
    const at = await gateway(config);
    const pods = [await startPod('silent-0'), await startPod('silent-1')];
    await serve('silent', [pods[0]], {}, at);
    await vi.waitUntil(() => proxy.watches.size === WATCHES && (proxy.silence() ?? true), PATIENCE);
    await team.slice('silent', pods);
    await follows('silent', pods, pods, at);
  });

  test('while it is away the last state serves and that is shown, and a new gateway is not ready', async () => {
    const { proxy, config } = await behindProxy();
    const at = await gateway(config);
    const pods = [await startPod('away-0'), await startPod('away-1')];
    const client = await serve('away', [pods[0]], {}, at);
    await proxy.stop();
    await expect.poll(() => problemsOf('namespace:insights', at)).toContain('ECONNREFUSED');
    expect(await at.metric(BROKEN, { source: 'namespace:insights' })).toBe(1);
    await team.slice('away', pods);
    expect(await spread(client, 4)).toEqual({ 'away-0': 4 });
    expect((await fetch(`${at.adminUrl}/readyz`)).status).toBe(200);

    const listeners = { listen: '127.0.0.1:0', admin: { listen: '127.0.0.1:0' } };
    const settings = settingsFrom({ ...config, ...listeners }, tempFolder());
    settings.store.path = tempFolder();
    const logs = [];
    const late = await startGateway(settings, createLog(settings.log, { write: (line) => logs.push(line) }));
    cleanUp(late.stop);
    const readiness = async () => (await fetch(`${late.adminUrl}/readyz`)).status;
    await expect.poll(() => logs.join()).toContain('cannot list services in insights');
    expect(await readiness()).toBe(503);

    await proxy.start();
    await expect.poll(readiness).toBe(200);
    expect((await fetch(`${late.url}/agents/away.insights/.well-known/agent-card.json`)).status).toBe(200);
    await follows('away', pods, pods, at);
    await expect.poll(() => at.metric(BROKEN, { source: 'namespace:insights' })).toBe(0);
  });

  test("a gateway that is behind does not call a new pod's task lost", async () => {
    const { proxy, config } = await behindProxy();
    const store = { redis: (await startRedis()).url };
    const [behind, current] = [await gateway({ ...config, store }), await gateway(configFor({}, { store }))];
    const client = await serve('fleet', [await startPod('fleet-0')], {}, behind);
    await proxy.stop();
    await expect.poll(() => problemsOf('namespace:insights', behind)).toContain('ECONNREFUSED');
    const { taskId } = await (await serve('fleet', [await startPod('fleet-1')], {}, current)).send('hello');
    await expect(client.get(taskId)).rejects.toThrow(/try again/i);
    await proxy.start();
    await expect.poll(() => client.get(taskId).catch(() => {})).toMatchObject({ text: 'fleet-1' });
  });

  test('a forbidden namespace blocks no other, and a reload adds and removes namespaces', async () => {
    const billing = objectsIn(cluster, 'billing');
    await billing.service('ledger');
    await billing.slice('ledger', [await startPod('ledger-0')]);
    const at = await gateway(configFor({ namespaces: ['closed', 'billing'] }));
    expect(await cardStatus('ledger.billing', at)).toBe(200);
    expect(await problemsOf('namespace:closed', at)).toContain('RoleBinding');

    await at.reload(configFor({ namespaces: ['insights'] }));
    expect(await cardStatus('ledger.billing', at)).toBe(404);
    expect(await sourceOf('namespace:closed', at)).toBeUndefined();
    await serve('added', [await startPod('added-0')], {}, at);
    await at.reload(configFor({ namespaces: ['insights'], selector: 'tier=other' }));
    await expect.poll(() => cardStatus('added.insights', at)).toBe(404);
  });

  test('a Role without pods is enough, and doctor says what is missing and what is wrong', async () => {
    await install('install', 'narrow', { discovery: { namespaces: ['insights'] }, rbac: { readPods: false } });
    const kubeconfig = cluster.kubeconfig(await cluster.tokenOf('gateway', 'narrow-a2a-gateway'));
    const at = await gateway(configFor({ namespaces: ['insights'], kubeconfig }));
    await serve('well', [await startPod('well-0')], {}, at);
    expect(await problemsOf('namespace:insights', at)).toBe('');

    await team.service('empty');
    await team.service('typo', { config: 'alow: [billing]' });
    const config = configFor({ namespaces: ['insights', 'closed'], kubeconfig }, { store: { path: tempFolder() } });
    const report = await diagnose(settingsFrom(config));
    expect(report).toMatchObject({ ok: false, agents: [{ name: 'well.insights', replicas: [{ up: true }] }] });
    const text = reportText(report, { width: Number.POSITIVE_INFINITY, colour: false });
    for (const said of [
      'services in closed',
      'ods in insights cannot be read',
      'empty.insights has no endpoints',
      'mean "allow"',
    ])
      expect(text).toContain(said);
  });
});
