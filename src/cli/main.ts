#!/usr/bin/env node
import { availableParallelism } from 'node:os';
import { setFlagsFromString } from 'node:v8';
import { messageOf } from '../util/logger.js';

// After a burst, V8 would allocate some of a call's objects as long-lived, and dead ones would keep the rest alive.
setFlagsFromString('--no-allocation-site-pretenuring');
// Under a steady load V8 lets the heap grow by only 10 MB between full collections, and each delays calls.
setFlagsFromString('--heap-growing-percent=100');
// On one core, the collector's four threads would starve the calls for 100 ms. Without them it works in short steps.
if (availableParallelism() === 1) {
  setFlagsFromString('--no-concurrent-marking --no-concurrent-sweeping --no-parallel-scavenge');
}

try {
  // Loaded only now, because the flags must not change while V8 is marking.
  const { program } = await import('./program.js');
  await program().parseAsync();
} catch (error) {
  // Something opened before the failure may still hold the event loop.
  process.stderr.write(`${messageOf(error)}\n`, () => process.exit(1));
}
