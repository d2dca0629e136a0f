import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { settingsFrom } from '../../src/config/load.js';
import { podOf, serviceOf, sliceOf } from '../../src/kubernetes/objects.js';
import { serviceSource } from '../../src/kubernetes/service.js';
import { tempFolder } from '../support/cleanup.js';
import { gateway } from '../support/gateway.js';

const kubernetes = (keys) => ({ discovery: { kubernetes: { namespaces: ['team'], ...keys } } });
const main = settingsFrom(kubernetes());

/** Compiles a Service, which connects to nothing. Each pod is `[address, release, weight]`. */
function compile({ ports = [{ name: 'http' }], weights, config, pods = [], arePodsForbidden = false }) {
  const annotations = { 'a2a-gateway.dev/weights': weights, 'a2a-gateway.dev/config': config };
  const slice = sliceOf({
    addressType: 'IPv4',
    ports: ports.map(({ name }, index) => ({ name, port: 9000 + index })),
    endpoints: pods.map(([address]) => ({ addresses: [address], targetRef: { name: address } })),
  });
  const metadataOf = (release, weight) => ({
    labels: { 'a2a-gateway.dev/release': release },
    annotations: { 'a2a-gateway.dev/weight': weight },
  });
  const { agents, warnings } = serviceSource(
    'team',
    'echo',
    serviceOf({ metadata: { annotations }, spec: { ports } }),
    {
      slices: () => [slice],
      pods: new Map(pods.map(([address, ...rest]) => [address, podOf({ metadata: metadataOf(...rest) })])),
      arePodsForbidden: () => arePodsForbidden,
      verifiesPods: () => false,
    },
  )(main);
  return { ...agents['echo.team'], warnings };
}

test.each([
  ['has no effect', []],
  ['misses new pods', [['192.0.2.1', 'v1']]],
])('when pods are forbidden, the warning says that the annotation of weights %s', (effect, pods) => {
  const { warnings } = compile({ weights: '{ v1: 1 }', pods, arePodsForbidden: true });
  expect(warnings).toContainEqual(expect.stringContaining(`weights ${effect}`));
});

test('a link-local endpoint is left out, should an API server let one through', () => {
  const { url, warnings } = compile({ pods: [['169.254.7.7'], ['192.0.2.1']] });
  expect(url).toMatchObject([{ url: 'http://192.0.2.1:9000' }]);
  expect(warnings).toEqual([expect.stringContaining('link-local')]);
});

test.each([
  [[{}], 9000],
  [[{ name: 'web' }, { name: 'dns', protocol: 'UDP' }], 9000],
  [[{ name: 'metrics' }, { name: 'http' }], 9001],
  [[{ name: 'http' }, { name: 'a2a' }], 9001],
])('of the ports %j, the agent is at %i', (ports, port) => {
  expect(compile({ ports, pods: [['192.0.2.1']] }).url[0].url).toBe(`http://192.0.2.1:${port}`);
});

test.each([
  [undefined, [1, 3, 1]],
  ['{ v1: 80, v2: 20 }', [20, 60, 20]],
  ['v2: 0.50', [0, 0, 0.5]],
  ['{ v0: 100, v2: 0 }', [1, 3, 0]],
])('the weights %s give the pods %j', (weights, expected) => {
  const pods = [
    ['192.0.2.1', 'v1'],
    ['192.0.2.2', 'v1', '3'],
    ['192.0.2.3', 'v2'],
  ];
  expect(compile({ weights, pods }).url.map(({ weight }) => weight)).toEqual(expected);
});

test.each([
  [{ ports: [{ name: 'web' }, { name: 'metrics' }] }, /several ports/],
  [{ ports: [] }, /no TCP port/],
  [{ weights: 'v1=90' }, /a number for each release/],
  [{ weights: '{ v1: -1 }' }, /a number for each release/],
  [{ config: 'listed: true\nlisted: false' }, /already set/],
  [{ config: '#'.repeat(20_000) }, /shorter/],
  [
    { config: `security: { schemes: { s: { a: &a [${Array(500).fill(1)}], b: [${Array(500).fill('*a')}] } } }` },
    /has over 100000 values/,
  ],
])('a Service with a mistake says what it is (%#)', (service, message) => {
  expect(() => compile(service)).toThrow(message);
});

test('an annotation may have a BOM and CRLF', () => {
  expect(compile({ config: '\uFEFFlisted: false\r\ntranslate: false\r\n' })).toMatchObject({
    listed: false,
    translate: false,
  });
});

test('the settings are checked without a cluster', () => {
  for (const selector of ['tier', 'a.dev/x=true, !b, c != d', 'tier in (a, b),c notin (d)'])
    expect(settingsFrom(kubernetes({ selector })).discovery.kubernetes.selector).toBe(selector);
  expect(main.discovery.kubernetes.verifyPods).toBe(true);
  expect(() => settingsFrom(kubernetes({ selector: 'tier: agent' }))).toThrow(/label selector/);
  expect(() => settingsFrom(kubernetes({ namespaces: ['../x'] }))).toThrow(/namespace's whole name/);
  expect(() => settingsFrom(kubernetes({ kubeconfig: 'missing' }), tempFolder())).toThrow(/cannot be read/);
});

test('a gateway with no way to a cluster says so at once', async () => {
  vi.stubEnv('KUBERNETES_SERVICE_HOST', '');
  await expect(gateway(kubernetes())).rejects.toThrow(/not in a Kubernetes pod; set discovery.kubernetes.kubeconfig/);
  const kubeconfig = join(tempFolder(), 'config');
  writeFileSync(kubeconfig, 'clusters: []');
  await expect(gateway(kubernetes({ kubeconfig }))).rejects.toThrow(/names no cluster/);
});
