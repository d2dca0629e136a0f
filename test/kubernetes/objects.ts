import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { agentApp } from '../../examples/sdk/agent.js';
import { listen } from '../../examples/servers.js';
import { cleanUp } from '../support/cleanup.js';
import { addAddress } from './cluster.js';

export const POD_PORT = 9000;
let lastHost = 10;

/**
 * An SDK agent on an address of its own. A task's artifact is the pod's name. `hold` works until `release()`, and a pod
 * that `fails` fails every task. `front(request, response)` may answer first, by returning true.
 */
export async function startPod(name, { address = `192.0.2.${++lastHost}`, fails, front, tls, ...options } = {}) {
  addAddress(address);
  const held = [];
  const requests = [];
  const app = agentApp({
    name: 'Echo',
    description: 'Says which pod it is.',
    skills: [],
    url: 'http://agent.example.com',
    ...options,
    async behave(turn) {
      turn.status('working');
      if (turn.text === 'hold') await new Promise((resolve) => held.push(resolve));
      turn.artifact(name);
      turn.status(fails ? 'failed' : 'completed');
    },
  });
  const handler = (request, response) => {
    requests.push(request);
    if (!front?.(request, response)) app(request, response);
  };
  const { stop } = await listen(handler, { host: address, port: POD_PORT, tls });
  cleanUp(stop);
  const release = () => held.splice(0).map((resolve) => resolve());
  return { name, uid: randomUUID(), address, requests, stop, release };
}

/** Puts a loopback server at a pod's address, and counts the bytes sent to it there. */
export async function forwardFrom(address, port, loopbackPort) {
  addAddress(address);
  const forwarded = { bytes: 0 };
  const server = createServer((socket) => {
    pipeline(socket, connect(loopbackPort, '127.0.0.1'), socket, () => {});
    socket.on('data', (chunk) => {
      forwarded.bytes += chunk.length;
    });
  });
  await once(server.listen(port, address), 'listening');
  cleanUp(() => void server.close());
  return forwarded;
}

/** Writes one namespace's objects, as its team and the EndpointSlice controller would. */
export function objectsIn({ call }, namespace) {
  const core = `/api/v1/namespaces/${namespace}`;
  const slices = `/apis/discovery.k8s.io/v1/namespaces/${namespace}/endpointslices`;
  const created = new Set();

  async function put(path, object) {
    const own = `${path}/${object.metadata.name}`;
    if (created.has(own)) return call('PATCH', own, object);
    created.add(own);
    cleanUp(() => call('DELETE', own).catch(() => {}));
    return call('POST', path, object);
  }

  return {
    service(name, { config, weights, labels, ...spec } = {}) {
      const annotations = { 'a2a-gateway.dev/config': config, 'a2a-gateway.dev/weights': weights };
      const metadata = { name, annotations, labels: labels ?? { 'a2a-gateway.dev/agent': 'true' } };
      return put(`${core}/services`, { metadata, spec: { ports: [{ name: 'http', port: 80 }], ...spec } });
    },
    /** A pod may have `ready: false` or `terminating: true`. */
    slice(service, pods, { name = service, addressType = 'IPv4', ports = [{ name: 'http', port: POD_PORT }] } = {}) {
      const endpoints = pods.map((pod) => ({
        addresses: [pod.address],
        conditions: { ready: pod.ready ?? !pod.terminating, terminating: pod.terminating ?? false },
        targetRef: pod.name && { kind: 'Pod', namespace: pod.namespace ?? namespace, name: pod.name, uid: pod.uid },
      }));
      return put(slices, {
        metadata: { name, labels: { 'kubernetes.io/service-name': service } },
        addressType,
        ports,
        endpoints,
      });
    },
    /** Gives the running pod the object's UID. */
    async pod(pod, release, weight) {
      const labels = { 'a2a-gateway.dev/release': release };
      const metadata = { name: pod.name, labels, annotations: { 'a2a-gateway.dev/weight': weight } };
      const spec = { containers: [{ name: 'agent', image: 'agent' }] };
      pod.uid = (await put(`${core}/pods`, weight === undefined ? { metadata, spec } : { metadata })).metadata.uid;
    },
    /** Reports the pod's address and phase, as its node would. */
    status: ({ name, address }, phase = 'Running') =>
      call('PATCH', `${core}/pods/${name}/status`, { status: { phase, podIP: address, podIPs: [{ ip: address }] } }),
    deleteService: (name) => call('DELETE', `${core}/services/${name}`),
  };
}
