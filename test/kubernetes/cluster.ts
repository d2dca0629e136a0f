import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import https from 'node:https';
import { join } from 'node:path';
import { Agent, request } from 'undici';
import { vi } from 'vitest';
import { listen } from '../../examples/servers.js';
import { testCa } from '../support/certificates.js';
import { cleanUp, tempFolder } from '../support/cleanup.js';
import { freePort } from '../support/http.js';
import { launch } from '../support/programs.js';

const ip = (...args) => execFileSync('ip', args, { encoding: 'utf8' });

/** Throws unless this is a fresh network namespace, from which no packet can leave. */
function enterNamespace() {
  const links = JSON.parse(ip('-json', 'link'));
  if (links.some(({ flags }) => flags.includes('UP')))
    throw new Error('These tests add addresses, so they run only in a network namespace: run cluster.test.ts');
  ip('link', 'set', 'lo', 'up');
}

/** Makes an address this namespace's own. */
export const addAddress = (address) => ip('address', 'replace', address, 'dev', 'lo');

/** A real kube-apiserver and etcd, with RBAC on. There is no controller, so tests write EndpointSlices themselves. */
export async function startCluster() {
  enterNamespace();
  const folder = tempFolder();
  const authority = testCa();
  const serving = authority.server();
  const [etcdPort, peerPort, port] = [await freePort(), await freePort(), await freePort()];
  const etcdUrl = `http://127.0.0.1:${etcdPort}`;
  const flags = (all) => Object.entries(all).map(([name, value]) => `--${name}=${value}`);
  const adminToken = randomUUID();
  writeFileSync(join(folder, 'tokens.csv'), `${adminToken},admin,admin,system:masters\n`);
  const etcd = launch(
    'etcd',
    flags({
      'data-dir': join(folder, 'etcd'),
      'listen-client-urls': etcdUrl,
      'advertise-client-urls': etcdUrl,
      'listen-peer-urls': `http://127.0.0.1:${peerPort}`,
      'unsafe-no-fsync': true,
    }),
  );
  const apiServer = launch(
    'kube-apiserver',
    flags({
      'etcd-servers': etcdUrl,
      'bind-address': '127.0.0.1',
      'advertise-address': '192.0.2.1',
      'endpoint-reconciler-type': 'none',
      'secure-port': port,
      'tls-cert-file': serving.certFile,
      'tls-private-key-file': serving.keyFile,
      'token-auth-file': join(folder, 'tokens.csv'),
      'authorization-mode': 'RBAC',
      'service-account-issuer': 'https://kubernetes.default.svc',
      'service-account-key-file': serving.keyFile,
      'service-account-signing-key-file': serving.keyFile,
      'service-cluster-ip-range': '198.51.100.0/24,2001:db8:1::/112',
      // So that a watch of slices goes to etcd, where `compact` can expire it.
      'watch-cache-sizes': 'endpointslices.discovery.k8s.io#0',
      // No controller makes each namespace's default account.
      'disable-admission-plugins': 'ServiceAccount',
    }),
  );
  const url = `https://127.0.0.1:${port}`;
  const dispatcher = new Agent({ connect: { ca: authority.ca } });

  /** Resolves to the reply's JSON, and rejects with its `status`. */
  async function call(method, path, body, token = adminToken) {
    const type = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
    const headers = { authorization: `Bearer ${token}`, 'content-type': type };
    const reply = await request(url + path, { method, headers, body: body && JSON.stringify(body), dispatcher });
    const text = await reply.body.text();
    if (reply.statusCode >= 300)
      throw Object.assign(new Error(`${method} ${path}: ${text}`), { status: reply.statusCode });
    return text.startsWith('{') ? JSON.parse(text) : text;
  }

  function kubeconfig(token, server = url) {
    const file = join(folder, `${randomUUID()}.yaml`);
    const config = {
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': 'test',
      clusters: [{ name: 'test', cluster: { server, 'certificate-authority': authority.caFile } }],
      users: [{ name: 'test', user: { token } }],
      contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
    };
    writeFileSync(file, JSON.stringify(config), { mode: 0o600 });
    return file;
  }

  await Promise.race([
    vi.waitFor(() => call('GET', '/readyz'), { timeout: 150_000, interval: 200 }),
    ...[etcd, apiServer].map((it) => it.exited.then(() => Promise.reject(new Error(it.stderr.slice(-2000))))),
  ]);
  return {
    call,
    kubeconfig,
    port,
    authority,
    adminKubeconfig: kubeconfig(adminToken),
    proxy: () => startProxy(url, serving, authority.ca),
    /** Forgets the history before now. */
    async compact() {
      const { metadata } = await call('POST', '/api/v1/namespaces', { metadata: { generateName: 'latest-' } });
      const body = JSON.stringify({ revision: metadata.resourceVersion });
      await fetch(`${etcdUrl}/v3/kv/compaction`, { method: 'POST', body });
    },
    async tokenOf(namespace, account) {
      const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${account}/token`;
      return (await call('POST', path, { spec: {} })).status.token;
    },
  };
}

/** Stands between a gateway and the API server, to break what passes. */
async function startProxy(target, { cert, key }, ca) {
  const watches = new Set();
  const proxy = {
    /** Changes each request's path. */
    rewrite: (path) => path,
    /** What the API server has sent in watches. */
    sent: '',
    watches,
    /** Drops the open watches. */
    cut() {
      for (const { response } of watches) response.destroy();
    },
    /** Leaves the open watches connected, and passes on nothing more of them. */
    silence() {
      for (const { reply, response } of watches) reply.unpipe(response);
    },
  };
  const running = await listen(
    async (incoming, response) => {
      const outgoing = https.get(target + proxy.rewrite(incoming.url), { ca, headers: incoming.headers, agent: false });
      outgoing.on('error', () => response.destroy());
      response.on('close', () => outgoing.destroy());
      const [reply] = await once(outgoing, 'response').catch(() => []);
      if (!reply) return;
      response.writeHead(reply.statusCode, reply.headers).flushHeaders();
      reply.on('error', () => {}).pipe(response);
      if (!incoming.url.includes('watch=true') || response.destroyed) return;
      const watch = { reply, response };
      watches.add(watch);
      response.on('close', () => watches.delete(watch));
      reply.on('data', (chunk) => {
        proxy.sent += chunk;
      });
    },
    { tls: { cert, key } },
  );
  cleanUp(running.stop);
  return Object.assign(proxy, running);
}
