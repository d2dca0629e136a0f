import { z } from 'zod';
import { PHASES } from '../../model/guardrail.js';
import { httpUrl } from '../addresses.js';
import { duration, sizeUpTo, text } from '../values.js';

export const guardrailSchema = z.strictObject({
  url: httpUrl.describe('The hook that is sent the parts of each message.'),
  phases: z
    .array(z.enum(PHASES))
    .min(1)
    .prefault([...PHASES])
    .describe('`request`: what callers send. `reply`: what the agent sends.'),
  timeout: duration.prefault('2s').describe('For one answer of the hook.'),
  failure: z.enum(['deny', 'allow']).default('deny').describe('What becomes of a message that the hook did not check.'),
  maxSize: sizeUpTo('500MiB').prefault('16MiB').describe('The largest check, and the largest answer.'),
  window: z.int().min(16).max(8192).default(256).describe('Characters of overlap between chunks of text.'),
  headers: z.record(z.string(), text).prefault({}).describe('Sent to the hook, such as its credential.'),
});
