import { expect, test, vi } from 'vitest';
import { CODECS } from '../../src/a2a/codecs.js';
import { EventReader } from '../../src/pipeline/translation/event-reader.js';

test("comments in a stream that is translated or checked are charged, and wait for their caller's turn", async () => {
  const share = { timed: (step) => step(), moved: vi.fn(), turn: vi.fn() };
  const context = { share, downstream: {}, route: { agent: { settings: { maxResponseSize: 1024 } } } };
  const format = CODECS.jsonrpc.streamFormat({ 'content-type': 'text/event-stream' });
  const comment = Buffer.from(': still here\n\n');
  const reader = new EventReader({ context }, format, { body: [comment, comment] }, { resize: () => true });
  expect(await reader.take()).toEqual([]);
  expect(share.moved.mock.calls).toEqual([[comment.length], [comment.length]]);
  expect(share.turn).toHaveBeenCalledTimes(2);
});
