import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { vi } from 'vitest';
import { stringify } from 'yaml';
import { builtBinary } from './build.js';
import { cleanUp, tempFolder } from './cleanup.js';
import { freePort } from './http.js';
import { parseMetrics, sumOf } from './metrics.js';
import { launch } from './programs.js';

const PATIENCE = { timeout: 40_000, interval: 25 };

/**
 * A ready gateway in this process, with ports and a store of its own, that stops with the test.
 * `config` is a config file as an object, or a function to one from `{ url, adminUrl, port, folder }`.
 */
export async function gateway(config) {
  const [{ startGateway }, { createLog }, { settingsFrom }] = await Promise.all([
    import('../../src/cli/serve/gateway.js'),
    import('../../src/telemetry/log/log.js'),
    import('../../src/config/load.js'),
  ]);
  const { site, complete } = await reserve(config);
  const logs = [];
  const load = () => settingsFrom(complete(config), site.folder);
  let running = null;

  async function stop() {
    const stopping = running?.stop();
    running = null;
    await stopping;
  }

  /** Keeps the ports and the store. */
  async function restart(next = config) {
    await stop();
    config = next;
    const settings = load();
    running = await startGateway(settings, createLog(settings.log, { write: (line) => logs.push(JSON.parse(line)) }));
    await running.ready;
  }

  cleanUp(stop);
  await restart();
  return {
    ...site,
    logs,
    stop,
    restart,
    /** Resolves to whether the config was accepted. */
    reload(next = config) {
      config = next;
      return running.reload(load);
    },
  };
}

/** The same as `gateway`, but the built binary in a process of its own. Options are for `spawn`, such as `env`. */
export async function gatewayProcess(config, { env, ...options } = {}) {
  const binary = await builtBinary();
  const { site, complete } = await reserve(config);
  const file = join(site.folder, 'gateway.yaml');
  let running = null;

  const logs = () => running.stdout.split('\n').slice(0, -1).map(JSON.parse);
  const reloads = () => logs().filter(({ msg }) => msg === 'reloaded' || msg === 'reload failed');

  /** Swaps the file as an editor would. A string is written as it is. */
  function writeConfig(next) {
    config = next;
    writeFileSync(`${file}.new`, typeof next === 'string' ? next : stringify(complete(next)));
    renameSync(`${file}.new`, file);
  }

  /** Keeps the ports and the store, and starts `logs` afresh. */
  async function restart(next = config) {
    await running?.stop();
    writeConfig(next);
    running = launch(process.execPath, [binary, '--config', file], { env: { ...process.env, ...env }, ...options });
    await running.prints(/"listening"/);
    await vi.waitUntil(async () => (await fetch(`${site.adminUrl}/readyz`)).ok, PATIENCE);
  }

  await restart();
  return {
    ...site,
    file,
    writeConfig,
    restart,
    get logs() {
      return logs();
    },
    /** `{ child, stdout, stderr, exited }` */
    get process() {
      return running;
    },
    signal: (name) => running.child.kill(name),
    /** Resolves to the exit code. */
    stop: (signal = 'SIGTERM') => running.stop(signal),
    /** Rewrites the file, which the gateway notices, or else sends SIGHUP. Resolves to whether it was accepted. */
    async reload(next) {
      const before = reloads().length;
      if (next === undefined) running.child.kill('SIGHUP');
      else writeConfig(next);
      return (await vi.waitUntil(() => reloads()[before], PATIENCE)).msg === 'reloaded';
    },
  };
}

async function reserve(firstConfig) {
  const [port, adminPort] = [await freePort(), await freePort()];
  const place = {
    port,
    url: `http://127.0.0.1:${port}`,
    adminUrl: `http://127.0.0.1:${adminPort}`,
    folder: tempFolder(),
  };
  const resolve = (config) => (typeof config === 'function' ? config(place) : config);
  if (resolve(firstConfig).tls) place.url = `https://127.0.0.1:${port}`;

  function complete(config) {
    const plain = resolve(config);
    return {
      listen: `127.0.0.1:${port}`,
      store: { path: join(place.folder, 'store') },
      // A test that leaves a stream open should not wait for it, and a busy test machine is not an overload.
      drainTimeout: '200ms',
      overload: { maxEventLoopDelay: '0s' },
      ...plain,
      admin: { listen: `127.0.0.1:${adminPort}`, ...plain.admin },
    };
  }

  const metrics = async () => parseMetrics(await (await fetch(`${place.adminUrl}/metrics`)).text());
  const site = {
    ...place,
    agentUrl: (name) => `${place.url}/agents/${name}/`,
    metrics,
    metric: async (name, labels) => sumOf(await metrics(), name, labels),
    /** The JSON at a path of the admin listener. */
    admin: async (path, init) => (await fetch(place.adminUrl + path, init)).json(),
  };
  return { site, complete };
}
