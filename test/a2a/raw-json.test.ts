import fc from 'fast-check';
import { expect, it } from 'vitest';
import { messageText } from '../../src/a2a/json/message-text.js';
import { itemsInTurns, itemsOf, lastItemOf, memberOf, open, startOf, textOf } from '../../src/a2a/json/raw/open.js';
import { Parser } from '../../src/a2a/json/raw/parser.js';
import { readAhead, readJson } from '../../src/a2a/json/raw/read.js';
import { writeJson } from '../../src/a2a/json/raw/write.js';
import { RawJson } from '../../src/util/json.js';

const read = (text) => readJson(Buffer.from(text));
const parse = (text) => {
  try {
    return JSON.stringify(JSON.parse(text));
  } catch {
    return undefined;
  }
};
const key = fc.constantFrom('params', 'message', 'Task', 'status', 'metadata', 'parts', '__proto__', 'é', 'a"b', 'id');
const { json } = fc.letrec((tie) => ({
  json: fc.oneof(
    { maxDepth: 4 },
    fc.jsonValue({ maxDepth: 1 }),
    fc.string({ unit: 'binary', maxLength: 150, size: 'max' }),
    fc.dictionary(key, tie('json')),
    fc.array(tie('json'), { maxLength: 3 }),
  ),
}));

it('agrees with JSON.parse on what is JSON and what it means, wherever it stops and goes on', () => {
  const damage = fc.tuple(fc.nat(), fc.nat(1), fc.constantFrom('', ...'{}[]",:\\ \n0-.eEtu\u0001'));
  fc.assert(
    fc.property(json, fc.nat(1), fc.array(damage, { maxLength: 2 }), fc.nat(90), (value, indent, damages, step) => {
      let text = JSON.stringify(value, null, indent);
      for (const [place, cut, put] of damages) {
        const at = place % (text.length + 1);
        text = text.slice(0, at) + put + text.slice(at + cut);
      }
      const bytes = Buffer.from(text);
      const whole = readJson(bytes).value;
      expect(whole === undefined ? whole : parse(writeJson(whole).toString())).toBe(parse(bytes.toString()));
      if (whole === undefined) return;
      const parser = new Parser(bytes, 0, bytes.length);
      while (parser.advance(step + 1));
      expect(writeJson(parser.value)).toEqual(writeJson(whole));
    }),
    { seed: 3, numRuns: 1500 },
  );
});

it('builds only protocol objects, and writes the rest back byte for byte', () => {
  const text =
    '{"id":12345678901234567890,"params":{"message":{"role":"é","parts":[ {"data":1.0E+400} ],"metadata":{"b" :1.10,\n"1":"\\u00e9"}},"vendor":{}}}';
  const { value } = read(text);
  const { params } = value;
  for (const raw of [value.id, params.vendor, params.message.parts, params.message.metadata]) {
    expect(raw).toBeInstanceOf(RawJson);
  }
  expect(params.message.role).toBe('é');
  expect(writeJson(value).toString()).toBe(text);
  expect(memberOf(params.message.metadata, '1')).toBe('é');
  expect(open(params.message.metadata)).toEqual({ b: 1.1, 1: 'é' });
  expect(writeJson({ parts: itemsOf(params.message.parts) }).toString()).toBe('{"parts":[{"data":1.0E+400}]}');
});

it('limits the keys of protocol objects together, and not those of user data', () => {
  const keys = (count) => JSON.stringify(Object.fromEntries(Array.from({ length: count }, (_, n) => [`k${n}`, n])));
  expect(read(`{"params":${keys(999)}}`).tooManyKeys).toBe(false);
  expect(read(`{"params":${keys(500)},"result":${keys(500)}}`)).toMatchObject({
    tooManyKeys: true,
    value: { start: 0 },
  });
  expect(read(`{"${'_'.repeat(257)}":1}`).tooManyKeys).toBe(true);
  expect(memberOf(read(`{"metadata":${keys(5000)}}`).value.metadata, 'k4999')).toBe(4999);
});

it('reads the start of a large value, and the last item of a large list', () => {
  const long = '\u0001é😀"'.repeat(60_000);
  const { value } = read(JSON.stringify({ text: long, parts: [{ text: 'a' }, { text: long }, { text: 'z' }] }));
  for (let length = 1; length < 12; length++) expect(textOf(value.text, length)).toBe(long.slice(0, length));
  expect(textOf(value.text)).toBe(long);
  expect([...itemsOf(startOf(value.parts))]).toHaveLength(2);
  expect(messageText(value).slice(0, 501)).toBe(`a${long.slice(0, 500)}`);
  expect(lastItemOf(value.parts)).toEqual({ text: 'z' });
});

it('lets other work run while it reads a large message or list', async () => {
  const bytes = Buffer.from(`{"tasks":[${`{"id":"t","metadata":[${'{},'.repeat(100_000)}1]} , `.repeat(8)}{}]} `);
  let turns = 0;
  let next = setImmediate(function count() {
    turns++;
    next = setImmediate(count);
  });
  await readAhead(bytes);
  expect(turns).toBeGreaterThanOrEqual(8);
  expect(readJson(bytes)).toBe(readJson(bytes));
  turns = 0;
  const ids = [];
  for await (const task of itemsInTurns(readJson(bytes).value.tasks)) ids.push(task.id);
  clearImmediate(next);
  expect(ids).toEqual([...Array(8).fill('t'), undefined]);
  expect(turns).toBeGreaterThanOrEqual(8);
});
