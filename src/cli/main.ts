#!/usr/bin/env node
import { setFlagsFromString } from 'node:v8';
import { messageOf } from '../util/logger.js';
import { program } from './program.js';

// After a burst, V8 would allocate some of a call's objects as long-lived, and dead ones would keep the rest alive.
setFlagsFromString('--no-allocation-site-pretenuring');

try {
  await program().parseAsync();
} catch (error) {
  // Something opened before the failure may still hold the event loop.
  process.stderr.write(`${messageOf(error)}\n`, () => process.exit(1));
}
