import { expect, test } from 'vitest';
import { cleanUp } from '../support/cleanup.js';
import { launch, program } from '../support/programs.js';

const hasPrograms = ['kube-apiserver', 'etcd', 'helm', 'redis-server', 'unshare', 'ip'].map(program).every(Boolean);

// The API server refuses loopback addresses in EndpointSlices, and no test may reach a real network. A running worker
// cannot change its namespace, so the tests are a run of their own.
test.skipIf(!hasPrograms)(
  'the tests against a real API server pass, in a network namespace of their own',
  async () => {
    const asRoot = process.getuid() === 0 ? [] : ['--map-root-user'];
    const vitest = ['node_modules/vitest/vitest.mjs', 'run', '--config', 'test/kubernetes/vitest.config.ts'];
    const run = launch('unshare', ['--net', ...asRoot, process.execPath, ...vitest], {
      env: { ...process.env, NO_COLOR: '1' },
      detached: true,
    });
    // On a timeout, end its API server too.
    cleanUp(() => run.child.exitCode === null && process.kill(-run.child.pid, 'SIGKILL'));
    expect(await run.exited, run.stdout + run.stderr).toBe(0);
    process.stdout.write(run.stdout.match(/^A Service was served.*\n/m)[0]);
  },
  400_000,
);
