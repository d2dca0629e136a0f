import { Task } from '@a2a-js/sdk';
import { A2AService } from '@a2a-js/sdk/server/grpc';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { DIALECTS } from '../../src/a2a/dialects.js';
import { rpcFor } from '../../src/a2a/grpc/services.js';
import { rawJson, writeJson } from '../../src/a2a/json/raw/write.js';
import { field } from '../support/grpc.js';

const { reply } = rpcFor('GetTask', DIALECTS.grpc['1.0']);
const taskWith = (part) => ({ id: 't', artifacts: [{ parts: [part] }] });
const withData = (...pieces) => field(4, field(4, field(4, ...pieces)));
const textOf = (bytes) => writeJson(reply.decode(bytes).json).toString();

it("writes and reads users' data as the SDK's own codec does", () => {
  const json = fc.jsonValue({ stringUnit: 'binary' }).map((value) => JSON.stringify(value, undefined, 1));
  const agrees = fc.property(json, (text) => {
    const data = JSON.parse(text);
    // The SDK drops these.
    fc.pre(data !== null && !text.includes('__proto__'));
    const task = taskWith({ data, metadata: { data } });
    const official = A2AService.getTask.responseSerialize(Task.fromJSON(task));
    const { bytes } = reply.encode(taskWith({ data: rawJson(text), metadata: { data } }));
    expect(Task.toJSON(A2AService.getTask.responseDeserialize(bytes))).toEqual(task);
    expect(JSON.parse(textOf(official))).toEqual(task);
  });
  fc.assert(agrees, { seed: 7, numRuns: 300 });
});

it.each([
  ['the key __proto__', { data: rawJson('{"__proto__":{"":[[],{}]}}') }],
  ['a long text in data', { data: ['é"\n\u0001'.repeat(100_000)] }],
  ['a long file', { raw: Buffer.alloc(1_000_001, 'abc\xff').toString('base64') }],
])('carries %s both ways', (_, part) => {
  const { bytes, changed } = reply.encode(taskWith(part));
  expect([changed, textOf(bytes) === writeJson(taskWith(part)).toString()]).toEqual([0, true]);
});

it.each([
  { text: 'half \ud83d' },
  { data: { '\ud83d': 1 } },
  { data: rawJson('[1e999]') },
  { raw: 'data:;base64,aGk=' },
])('tells that protobuf changes %j', (part) => expect(reply.encode(taskWith(part)).changed).toBe(1));

it.each([
  [/not UTF-8/, field(3, [0xff])],
  [/longer than/, field(6, [0x0a, 9])],
  [/control characters/, field(3, Buffer.alloc(1_000_000, 1))],
])('refuses data with %s', (error, value) => expect(() => reply.decode(withData(value))).toThrow(error));

it('reads a million values in many steps', () => {
  const steps = reply.decodeInSteps(withData(field(6, Buffer.alloc(4_000_000, field(1, field(5))))));
  expect([...steps].length).toBeGreaterThan(100);
});
