import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';

/** Lists and watches one namespace's objects. A real API server would refuse their loopback addresses. */
export async function standInCluster(folder) {
  const items = { services: [], endpointslices: [], pods: [] };
  const watches = new Map();
  const server = createServer((request, response) => {
    const { pathname, searchParams } = new URL(request.url, 'http://cluster.invalid');
    const kind = pathname.split('/').at(-1);
    response.writeHead(200, { 'content-type': 'application/json' }).flushHeaders();
    if (searchParams.has('watch')) watches.set(kind, response);
    else response.end(JSON.stringify({ metadata: { resourceVersion: '1' }, items: items[kind] }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const kubeconfig = join(folder, 'kubeconfig');
  const cluster = { server: `http://127.0.0.1:${server.address().port}`, 'insecure-skip-tls-verify': true };
  writeFileSync(
    kubeconfig,
    JSON.stringify({
      'current-context': 'bench',
      clusters: [{ name: 'bench', cluster }],
      users: [{ name: 'bench', user: {} }],
      contexts: [{ name: 'bench', context: { cluster: 'bench', user: 'bench' } }],
    }),
  );
  const annotated = (keys) => ({ 'a2a-gateway.dev/config': JSON.stringify({ card: { refresh: '24h' }, ...keys }) });

  return {
    /** Makes a Service of each `[name, { url }]`, and returns the config's `discovery`. */
    serve(agents) {
      for (const [name, { url }] of agents) {
        const { hostname, port } = new URL(url);
        items.services.push({
          metadata: { name, annotations: annotated() },
          spec: { ports: [{ name: 'http', port: 80 }] },
        });
        items.endpointslices.push({
          metadata: { name, labels: { 'kubernetes.io/service-name': name } },
          addressType: 'IPv4',
          ports: [{ name: 'http', port: Number(port) }],
          endpoints: [{ addresses: [hostname], targetRef: { name, uid: name } }],
        });
      }
      return { kubernetes: { namespaces: ['bench'], kubeconfig, verifyPods: false, watchTimeout: '1h' } };
    },
    /** Gives the first Service another pod, or another timeout. */
    change(changed, amount) {
      const kind = changed === 'replica' ? 'endpointslices' : 'services';
      const [object] = items[kind];
      if (changed === 'replica') object.endpoints[0].targetRef.uid = `pod-${amount}`;
      else object.metadata.annotations = annotated({ timeouts: { idle: `${amount}s` } });
      watches.get(kind).write(`${JSON.stringify({ type: 'MODIFIED', object })}\n`);
    },
    stop: () => server.close().closeAllConnections(),
  };
}
