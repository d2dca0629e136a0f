import { createParser } from 'eventsource-parser';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { decodeEvent } from '../../src/a2a/bindings/sse.js';
import { SseSplitter } from '../../src/a2a/bindings/sse-splitter.js';

const readFrame = (bytes, options) => decodeEvent(bytes, options)?.facts;

const RUNS = { seed: 20_260_102, numRuns: 500 };

const data = fc
  .string({ unit: 'grapheme', minLength: 1, maxLength: 8 })
  .map((id) => `data: ${JSON.stringify({ result: { task: { id: `t${id}`, status: { state: 'working' } } } })}`);
const other = fc.constantFrom(': ping', 'id: 7', 'retry: 1', 'event: message', '');
const streams = fc
  .tuple(fc.array(fc.tuple(fc.array(other, { maxLength: 3 }), data)), fc.constantFrom('\n', '\r\n', '\r'))
  .map(([events, newline]) => events.flatMap(([before, line]) => [...before, line, '']).map((line) => line + newline))
  .map((lines) => Buffer.from(lines.join('')));
const chunkSizes = fc.array(fc.integer({ min: 1, max: 90 }), { minLength: 1 });

function split(bytes, sizes, maxBytes) {
  const splitter = new SseSplitter();
  const frames = [];
  for (let at = 0, turn = 0; at < bytes.length; turn++) {
    const size = sizes[turn % sizes.length];
    frames.push(...splitter.push(bytes.subarray(at, at + size), maxBytes));
    expect(splitter.heldBytes).toBeLessThanOrEqual(maxBytes);
    at += size;
  }
  expect(splitter.takeHeld()).toBeUndefined();
  expect(Buffer.concat(frames.map((frame) => frame.bytes)).toString()).toBe(bytes.toString());
  return frames;
}

it("finds a client's events, with every byte, under any chunking", () => {
  const property = fc.property(streams, chunkSizes, (bytes, sizes) => {
    const expected = [];
    createParser({ onEvent: (event) => expected.push(JSON.parse(event.data).result.task.id) }).feed(`${bytes}\n`);
    const found = split(bytes, sizes, 10_000).flatMap((frame) => readFrame(frame.bytes)?.taskId ?? []);
    expect(found).toEqual(expected);
  });
  fc.assert(property, RUNS);
});

it('gives out an oversized event in pieces, and ends it once, under any chunking', () => {
  const property = fc.property(streams, chunkSizes, (bytes, sizes) => {
    const ended = split(bytes, sizes, 50).filter((frame) => frame.part === 'last_piece');
    expect(ended).toHaveLength(bytes.toString().match(/^data: /gm)?.length ?? 0);
  });
  fc.assert(property, RUNS);
});
