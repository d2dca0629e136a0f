import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: ['test/support/global-setup.ts'],
    setupFiles: ['test/support/no-dns.ts'],
    // Tests mostly wait on other programs, so two cores can carry three files.
    maxWorkers: Math.max(3, availableParallelism() - 1),
    silent: 'passed-only',
    // Generous, because tests start real programs and wait on conditions; none measures speed.
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 20_000, interval: 25 } },
  },
});
