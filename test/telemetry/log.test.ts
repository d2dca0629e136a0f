import { Writable } from 'node:stream';
import { expect, test } from 'vitest';
import { createLog, terminalFormat } from '../../src/telemetry/log/log.js';
import { LogWriter } from '../../src/telemetry/log/log-writer.js';

test('lines are JSON, and the level can change while running', () => {
  const lines = [];
  const log = createLog({ level: 'info' }, { write: (line) => lines.push(JSON.parse(line)) });
  log.debug({}, 'hidden');
  log.level = 'debug';
  log.debug({ agent: 'a\nb' }, 'shown');
  expect(lines).toEqual([{ level: 'debug', time: expect.stringMatching(/^\d{4}-.*Z$/), agent: 'a\nb', msg: 'shown' }]);
});

test("on a terminal a line is readable, and a caller's text cannot move the cursor", () => {
  const line = { level: 'warn', time: new Date().toISOString(), msg: 'call', status: 401, path: '\x1b[2J\x9b\n' };
  expect(terminalFormat(false)(JSON.stringify(line))).toMatch(
    /^\[\d\d:\d\d:\d\d\] WARN: call status=401 path="\\u001b\[2J\\u\{9b\}\\n"\n$/,
  );
});

test('a reader that stops costs bounded memory, and is told afterwards how many lines it lost', async () => {
  let text = '';
  const output = new Writable({
    write(chunk, _encoding, done) {
      text += chunk;
      done();
    },
  });
  const writer = new LogWriter(output);
  output.cork();
  for (let count = 0; count < 20_000; count++) writer.write(`${'x'.repeat(999)}\n`);
  writer.writePending();
  expect(output.writableLength).toBeLessThan(9 * 2 ** 20);

  output.uncork();
  await expect.poll(() => output.writableLength).toBe(0);
  await writer.flush();
  const lines = text.trimEnd().split('\n');
  expect(JSON.parse(lines.pop()).lines).toBe(20_000 - lines.length);
});
