import { createHash, randomBytes } from 'node:crypto';
import { stringify } from 'yaml';
import { consumerNameProblem } from '../config/names.js';

/** A new key and the config lines for it. The key itself is kept nowhere. */
export function describeNewKey(consumer: string): string {
  const problem = consumerNameProblem(consumer);
  if (problem) throw new Error(`${JSON.stringify(consumer)}: ${problem}`);
  const key = `a2a_${randomBytes(32).toString('base64url')}`;
  const hash = `sha256:${createHash('sha256').update(key).digest('hex')}`;
  const lines = stringify({ consumers: { [consumer]: { apiKeys: [hash] } } }).trimEnd();
  return [
    `Give this API key to ${consumer}. It is not shown again:`,
    `  ${key}`,
    'Add its hash to the config. It counts for agents that ask for a key, and for those whose card declares nothing:',
    lines,
  ].join('\n\n');
}
