import { defineConfig } from 'vitest/config';
import base, { options } from '../../vitest.config.js';

/** The run that cluster.test.ts starts inside a network namespace. */
export default defineConfig({
  test: { ...base.test, ...options, projects: undefined, include: ['test/kubernetes/*.cluster.ts'], maxWorkers: 1 },
});
