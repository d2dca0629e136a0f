import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';

/** Vitest starts the largest files first. The cluster's is small, and would keep one core waiting at the end. */
class ClusterFirst extends BaseSequencer {
  override async sort(files) {
    const isCluster = ({ moduleId }) => Number(moduleId.endsWith('/cluster.test.ts'));
    return (await super.sort(files)).toSorted((a, b) => isCluster(b) - isCluster(a));
  }
}

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: ['test/support/global-setup.ts'],
    setupFiles: ['test/support/no-dns.ts'],
    // Tests mostly wait on other programs, so two cores can carry three files.
    maxWorkers: Math.max(3, availableParallelism() - 1),
    sequence: { sequencer: ClusterFirst },
    silent: 'passed-only',
    // Generous, because tests start real programs and wait on conditions; none measures speed.
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 20_000, interval: 25 } },
  },
});
