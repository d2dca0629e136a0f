import { exec } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { expect, it } from 'vitest';
import { startFleet } from '../../examples/fleet.js';
import { builtBinary } from '../support/build.js';
import { cleanUp } from '../support/cleanup.js';
import { gateway } from '../support/gateway.js';
import { freePort, server } from '../support/http.js';
import { sumOf } from '../support/metrics.js';
import { launch, program } from '../support/programs.js';

const shell = async (line) => (await promisify(exec)(line, { env: { PATH: process.env.PATH } })).stdout;

it.skipIf(!program('curl'))('starts, prints what works, and leaves nothing behind', async () => {
  const taken = await server(() => {});
  const ports = ['--port', taken.port, '--admin-port', await freePort()];
  const demo = launch(process.execPath, ['examples/demo.js', '--binary', await builtBinary(), ...ports]);
  cleanUp(() => demo.stop());
  await demo.prints(/Ctrl-C/);

  const [forecast, booking] = demo.stdout.match(/curl .*/g);
  expect(await shell(forecast)).toMatch(/sunny[\s\S]*TASK_STATE_COMPLETED/);
  expect(await shell(booking)).toContain('TASK_STATE_INPUT_REQUIRED');
  expect(await shell(booking.replace(/-H 'X-API-Key[^']*'/, ''))).toContain('CREDENTIAL_MISSING');

  const printed = (label) => demo.stdout.match(new RegExp(`${label} +(\\S+)`))[1];
  const [, readmeCall] = readFileSync('README.md', 'utf8').match(/```sh\n(curl .*?)```/s);
  const answer = await shell(readmeCall.replace('http://127.0.0.1:8080/agents', printed('Catalog')));
  expect(answer).toMatch(/TASK_STATE_COMPLETED.*sunny/);

  const page = async (label) => (await fetch(printed(label))).text();
  expect(await page('Open the console')).toMatch(/<!doctype html>/i);
  expect(JSON.parse(await page('Catalog')).agents).toHaveLength(3);
  await expect.poll(() => page('Metrics')).toMatch(/^a2a_gateway_tasks_started_total\{agent="research"\} [1-9]/m);
  expect(existsSync(printed('Config'))).toBe(true);

  expect(await demo.stop('SIGINT')).toBe(0);
  expect(demo.stderr).toBe('');
  expect(existsSync(printed('Config'))).toBe(false);
  await expect(page('Metrics')).rejects.toThrow('fetch failed');
});

it.each(['SIGTERM', 'SIGKILL'])('ends with `npm run demo` when that gets %s', async (signal) => {
  const flags = ['--binary', await builtBinary(), '--port', await freePort(), '--admin-port', await freePort()];
  const npm = launch('npm', ['run', '--no-update-notifier', 'demo', '--', ...flags]);
  const [, metrics] = await npm.prints(/Metrics +(\S+)\n/);
  // The demo and its gateway share npm's stderr, so this waits for all three.
  await npm.stop(signal);
  await expect(fetch(metrics)).rejects.toThrow('fetch failed');
});

it('has traffic that shows every kind of ending and refusal', async () => {
  const fleet = await startFleet({ pace: 20 });
  cleanUp(fleet.stop);
  const tasks = { followUp: '1s', stuckAfter: '1s' };
  const gw = await gateway(({ url }) => ({ ...fleet.config(url), defaults: { tasks } }));
  await fleet.round(gw.url);

  const expected = {
    tasks_finished_total: ['state', 'completed', 'failed', 'canceled', 'rejected'],
    tasks_open: ['state', 'working'],
    requests_total: [
      'outcome',
      'ok',
      'caller_error',
      'agent_error',
      'unauthenticated',
      'forbidden',
      'rate_limited',
      'invalid',
      'not_found',
      'upstream_failure',
    ],
    streams_ended_total: ['reason', 'completed', 'broken', 'client_closed'],
    push_notifications_total: ['result', 'retried', 'delivered'],
    tasks_stuck: ['agent', 'research'],
    tasks_abandoned_total: ['agent', 'research'],
    tasks_unobserved: ['agent', 'travel'],
  };
  async function missing() {
    const samples = await gw.metrics();
    return Object.entries(expected).flatMap(([name, [label, ...values]]) =>
      values.filter((value) => sumOf(samples, name, { [label]: value }) === 0).map((value) => `${name} ${value}`),
    );
  }
  await expect.poll(missing, { timeout: 40_000, interval: 200 }).toEqual([]);
});
