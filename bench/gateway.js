import { createReadStream, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { pathToFileURL } from 'node:url';
import { freePort } from '../examples/servers.js';
import { eventually } from './clock.js';
import { findProgram, Pinned } from './processes.js';

export const redisServer = () => findProgram('redis-server', 'install it or leave gateway-redis out with --targets');

const numbered = (count, prefix) => Array.from({ length: count }, (_, index) => `${prefix}-${index}`);

/**
 * The built gateway with everything on. `shape` can ask for `redis`, a number of `agents`, of `hosts` to spread them
 * over and of those that are `called`, a number of `consumers` whose API keys replace the JWTs, further `defaults` for
 * the agents and keys for the `issuer`, and the `probe`. It can `adapt` the whole config, set the `env` and the
 * number of `descriptors`, and leave the counts `unchecked`.
 */
export async function startGateway(site, shape) {
  const [port, adminPort] = [await freePort(), await freePort()];
  const redis = shape.redis ? await startRedis(site) : undefined;
  const agents = numbered(shape.agents ?? 1, 'agent');
  const urls = await site.agentUrls(shape.hosts ?? 1);
  const keys = numbered(shape.consumers ?? 0, 'benchmark-api-key');
  const file = join(site.folder, 'gateway.json');

  function configure(defaults) {
    const config = {
      listen: `127.0.0.1:${port}`,
      admin: { listen: `127.0.0.1:${adminPort}` },
      store: redis ? { redis: redis.url } : { path: 'store' },
      tracing: { endpoint: site.tracesUrl, sampleRatio: 1 },
      issuers: {
        bench: { issuer: site.agentUrl, audience: 'agents', jwksUri: `${site.agentUrl}/keys`, ...shape.issuer },
      },
      consumers: Object.fromEntries(keys.map((key, index) => [`consumer-${index}`, { apiKeys: [key] }])),
      defaults: { limits: [{ per: 'caller', requests: 1_000_000_000, window: '1m' }], ...defaults },
      agents: Object.fromEntries(agents.map((name, nth) => [name, { url: urls[nth % urls.length] }])),
    };
    writeFileSync(`${file}.new`, JSON.stringify(shape.adapt?.(config) ?? config, null, 1));
    renameSync(`${file}.new`, file);
  }

  configure(shape.defaults);
  const probe = shape.probe ? ['--import', pathToFileURL(site.script('probe')).href] : [];
  const limit = shape.descriptors ? ['prlimit', `--nofile=${shape.descriptors}`] : [];
  const command = [...limit, process.execPath, ...probe, site.binary, '--config', file];
  const program = site.proxy(command, { orders: shape.probe, env: shape.env });
  const adminUrl = `http://127.0.0.1:${adminPort}`;
  await program.ready(async () => (await fetch(`${adminUrl}/readyz`)).ok);

  /** Scrapes once, and returns a function that sums the samples of a metric, those with `label` if it is given. */
  async function metrics() {
    const lines = (await (await fetch(`${adminUrl}/metrics`)).text()).split('\n');
    return (name, label = '') =>
      lines
        .filter((line) => line.split(/[{ ]/, 1)[0] === `a2a_gateway_${name}` && line.includes(label))
        .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
  }

  async function stop() {
    await program.stop();
    await redis?.program.stop();
  }

  /** Every call is one span and one line of the access log, and every task is started and completed once. */
  async function finish({ calls, tasks }) {
    let metric;
    const completed = () => metric('tasks_finished_total', 'state="completed"');
    await eventually(async () => {
      metric = await metrics();
      return completed() >= tasks;
    }, 20);
    await stop();
    const counts = {
      started: metric('tasks_started_total'),
      completed: completed(),
      spans: (await site.spans()).server,
      logLines: await countCallLines(program.log),
    };
    const expected = { started: tasks, completed: tasks, spans: calls, logLines: calls };
    if (Object.keys(counts).some((name) => counts[name] !== expected[name])) {
      throw new Error(`The gateway counted ${JSON.stringify(counts)} in place of ${JSON.stringify(expected)}.`);
    }
    return { calls, ...counts };
  }

  const addressing = {
    paths: agents.slice(0, shape.called).map((name) => `/agents/${name}/`),
    ...(keys.length > 0 && { tokens: keys }),
  };
  return {
    program,
    url: `http://127.0.0.1:${port}`,
    adminUrl,
    addressing,
    configure,
    metrics,
    finish: shape.unchecked ? stop : finish,
  };
}

/** On the load's core, so that only the gateway's own CPU is on the other. */
async function startRedis({ cores, folder }) {
  const port = await freePort();
  const settings = ['--bind', '127.0.0.1', '--port', String(port), '--dir', folder, '--save', ''];
  const program = new Pinned(cores.load, [redisServer(), ...settings], { log: join(folder, 'redis.log') });
  await program.listening(port);
  return { program, url: `redis://127.0.0.1:${port}` };
}

async function countCallLines(file) {
  let count = 0;
  for await (const line of createInterface({ input: createReadStream(file) })) {
    if (line.includes('"msg":"call"')) count++;
  }
  return count;
}
