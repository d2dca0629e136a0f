import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { globSync } from 'glob';
import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';

/** Vitest starts the largest files first. The cluster's is small, and would keep one core waiting at the end. */
class ClusterFirst extends BaseSequencer {
  override async sort(files) {
    const isCluster = ({ moduleId }) => Number(moduleId.endsWith('/cluster.test.ts'));
    return (await super.sort(files)).toSorted((a, b) => isCluster(b) - isCluster(a));
  }
}

/** Loading the gateway takes longer than most of these files' tests do, so they run one after another in a process. */
const MAY_SHARE = [
  'test/{a2a,admin,cards,config,limits,model,pipeline,push}/**/*.test.ts',
  'test/e2e/{auth,cards,grpc,guardrails,lineage,mcp,operator,proxy,rollouts,sources,tasks,translation}/*.test.ts',
];
/** A file that changes or measures its process gets one of its own. */
const NEEDS_OWN_PROCESS =
  /\bvi\.(mock|doMock|useFake|setSystemTime|stub|spyOn)|\bprocess\.|globalThis|node:v8|clock\.js/;
const sharing = globSync(MAY_SHARE, { cwd: import.meta.dirname, posix: true }).filter(
  (file) => !NEEDS_OWN_PROCESS.test(readFileSync(new URL(file, import.meta.url), 'utf8')),
);

export const options = {
  setupFiles: ['test/support/setup.ts'],
  // Generous, because tests start real programs and wait on conditions; none measures speed.
  testTimeout: 60_000,
  hookTimeout: 60_000,
  expect: { poll: { timeout: 20_000, interval: 25 } },
};

export default defineConfig({
  test: {
    globalSetup: ['test/support/global-setup.ts'],
    // Tests mostly wait on other programs, so two cores can carry three files.
    maxWorkers: Math.max(3, availableParallelism() - 1),
    sequence: { sequencer: ClusterFirst },
    silent: 'passed-only',
    projects: [
      { test: { ...options, name: 'isolated', include: ['test/**/*.test.ts'], exclude: sharing } },
      { test: { ...options, name: 'shared', include: sharing, isolate: false } },
    ],
  },
});
