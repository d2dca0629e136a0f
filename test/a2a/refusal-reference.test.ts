import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { CODECS } from '../../src/a2a/codecs.js';
import { DIALECTS } from '../../src/a2a/dialects.js';
import { REASONS, Refusal } from '../../src/model/refusal.js';

it('documents every refusal with the status and code that callers get', () => {
  const rows = readFileSync('docs/reference/proxy.md', 'utf8').matchAll(/^\| `([A-Z_]+)` \| (\d+) \| (-\d+)? ?\|/gm);
  const documented = [...rows].map(([, reason, status, code = -32000]) => [reason, [Number(status), Number(code)]]);
  const actual = Object.keys(REASONS).map((reason) => {
    const replyTo = (dialect) =>
      CODECS[dialect.binding].encodeRefusal(new Refusal(reason, 'No.'), { method: 'GetTask', dialect });
    return [
      reason,
      [replyTo(DIALECTS.rest['1.0']).status, JSON.parse(replyTo(DIALECTS.jsonrpc['1.0']).body).error.code],
    ];
  });
  expect(Object.fromEntries(documented)).toEqual(Object.fromEntries(actual));
});
