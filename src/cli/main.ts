#!/usr/bin/env node
import { availableParallelism } from 'node:os';
import { setFlagsFromString } from 'node:v8';
import { messageOf } from '../util/logger.js';

// After a burst, V8 would allocate some of a call's objects as long-lived, and dead ones would keep the rest alive.
setFlagsFromString('--no-allocation-site-pretenuring');
// On one core, V8's four marking threads would starve the calls for 100 ms. Without them it marks in short steps.
if (availableParallelism() === 1) setFlagsFromString('--no-concurrent-marking');

try {
  // Loaded only now, because the flags must not change while V8 is marking.
  const { program } = await import('./program.js');
  await program().parseAsync();
} catch (error) {
  // Something opened before the failure may still hold the event loop.
  process.stderr.write(`${messageOf(error)}\n`, () => process.exit(1));
}
