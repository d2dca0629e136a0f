import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { Caller } from './caller.js';
import { blaming } from './figures.js';
import { startGateway } from './gateway.js';
import { startBareProxy, startNginx, startTraefik } from './peers.js';
import { killChildren, Pinned, takeCores } from './processes.js';

const CALLERS = 100;

export const TARGETS = {
  gateway: { label: 'a2a-gateway, embedded store', start: startGateway },
  'gateway-redis': {
    label: 'a2a-gateway, Redis',
    start: (site, shape) => startGateway(site, { ...shape, redis: true }),
  },
  baseline: {
    label: 'Baseline build, embedded store',
    start: (site, shape) => startGateway({ ...site, binary: site.baseline }, shape),
  },
  traefik: { label: 'Traefik with telemetry', start: startTraefik },
  nginx: { label: 'nginx', start: startNginx },
  'http-proxy': { label: 'Bare @fastify/http-proxy', start: startBareProxy },
};

/** What every scenario stands on: two cores, the agent, the collector, the callers' tokens and the running proxies. */
export async function startRig(options) {
  const cores = takeCores();
  const root = mkdtempSync(join(tmpdir(), 'a2a-gateway-bench-'));
  process.on('exit', () => {
    killChildren();
    rmSync(root, { recursive: true, force: true, maxRetries: 3 });
  });
  const script = (name) => fileURLToPath(new URL(`programs/${name}.js`, import.meta.url));
  const helper = (name) =>
    new Pinned(cores.load, [process.execPath, script(name)], { log: join(root, `${name}.log`), orders: true });

  const { publicKey, privateKey } = await generateKeyPair('RS256');
  const [agent, collector] = [helper('agent'), helper('collector')];
  const agentUrl = await agent.order('start', { keys: [{ ...(await exportJWK(publicKey)), kid: 'bench' }] });
  const collectorUrl = await collector.order('start');
  const tokens = await Promise.all(
    Array.from({ length: CALLERS }, (_, index) =>
      new SignJWT({ iss: agentUrl, aud: 'agents', sub: `caller-${index}`, groups: ['staff', 'ops'] })
        .setProtectedHeader({ alg: 'RS256', kid: 'bench' })
        .setExpirationTime('1d')
        .sign(privateKey),
    ),
  );

  const running = new Set();
  const verified = [];
  let started = 0;

  /** `shape` varies the gateway's config: see gateway.js. */
  async function start(name, shape = {}) {
    const id = `${name}-${++started}`;
    const folder = join(root, id);
    mkdirSync(folder);
    const site = {
      cores,
      folder,
      script,
      agentUrl,
      agentUrls: (count) => agent.order('hosts', count),
      binary: options.binary,
      baseline: options.baseline,
      tracesUrl: `${collectorUrl}/${id}/v1/traces`,
      spans: () => collector.order('spans', id),
      proxy: (command, more) => new Pinned(cores.proxy, command, { log: join(folder, 'output.log'), ...more }),
    };
    const proxy = await TARGETS[name].start(site, shape);
    const caller = new Caller(proxy.url, { tokens, ...proxy.addressing });
    const target = { ...proxy, name, label: shape.label ?? TARGETS[name].label, caller, folder };
    running.add(target);
    return target;
  }

  /** Stops a proxy, once its own counts have been checked against the calls that were made. */
  async function finish(target) {
    running.delete(target);
    await target.caller.close();
    const counts = await target.finish(target.caller.made);
    if (counts) verified.push({ label: target.label, ...counts });
    rmSync(target.folder, { recursive: true });
  }

  /** The chosen proxies among `names`, warmed up, and reused when they are already running. */
  async function warmed(names = options.targets) {
    const targets = [];
    for (const name of names.filter((each) => options.targets.includes(each))) {
      const target = [...running].find((each) => each.name === name) ?? (await start(name));
      if (target.caller.made.calls === 0)
        await blaming(target, ({ caller }) => caller.saturate({ seconds: options.warmUp }));
      targets.push(target);
    }
    return targets;
  }

  return {
    options,
    agent,
    helper,
    tokens,
    verified,
    start,
    finish,
    warmed,
    /** Calls the agent with no proxy between. */
    direct: { name: 'direct', label: 'No proxy', caller: new Caller(agentUrl, { tokens }) },
    /** The gateway for scenarios that measure only one. */
    soleGateway: options.targets.find((name) => name.startsWith('gateway')) ?? 'gateway',
    async finishAll() {
      for (const target of running) await finish(target);
    },
  };
}
