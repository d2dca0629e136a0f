import * as sdk from '@a2a-js/sdk';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { CODECS, codecFor, loadGrpc } from '../../src/a2a/codecs.js';
import { DIALECTS } from '../../src/a2a/dialects.js';
import { rawJson, writeJson } from '../../src/a2a/json/raw/write.js';
import { asBuffer, ReplyEnvelope, RequestEnvelope } from '../../src/a2a/translate/envelope.js';
import { Losses } from '../../src/a2a/translate/losses.js';

await loadGrpc();

const RUNS = { seed: 20_261, numRuns: 25 };
const ALL = ['jsonrpc', 'rest', 'grpc'].flatMap((binding) => [DIALECTS[binding]['1.0'], DIALECTS[binding]['0.3']]);
const PAIRS = ALL.flatMap((first) => ALL.map((second) => ({ first, second })));
const isGrpc = ({ binding }) => binding === 'grpc';
const isProto = ({ binding, version }) => version === '0.3' && binding !== 'jsonrpc';

const optional = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 3 });
const some = (arbitrary) => fc.array(arbitrary, { minLength: 1, maxLength: 3 });
const id = fc.stringMatching(/^[a-z0-9é -]{1,8}x$/);
const text = fc.string({ minLength: 1, unit: 'binary' });
const yes = optional(fc.constant(true));
const number = fc.bigInt({ min: -(2n ** 90n), max: 2n ** 90n }).map(String);
/** Raw text, so that a rounded number or a respelled key shows. */
const exactValue = fc.oneof(
  fc.json({ maxDepth: 2 }),
  number,
  fc.constantFrom('1.10', '1e400', '{"kind":"a","task_id":1}'),
);
/** What protobuf's Struct holds, as JSON.stringify writes it. */
const structValue = fc
  .oneof(fc.json({ maxDepth: 2 }), fc.constantFrom('null', '{"$case":"text","state":1,"message":{"metadata":""}}'))
  .map((json) => JSON.stringify(JSON.parse(json)))
  .filter((json) => !json.includes('__proto__'));

/** Every message that all of the dialects can express. */
function models(dialects) {
  const [value, integer] = dialects.some(isGrpc) ? [structValue, fc.maxSafeInteger()] : [exactValue, number];
  const object = fc.tuple(value, integer).map(([any, big]) => rawJson(`{"data":${any},"n":${big}}`));
  const unlessProto = (arbitrary) => (dialects.some(isProto) ? fc.constant(undefined) : optional(arbitrary));
  const only = (version, arbitrary) =>
    dialects.every((it) => it.version === version) ? optional(arbitrary) : fc.constant(undefined);
  const metadata = optional(object);
  const described = { filename: only('1.0', text), mediaType: only('1.0', text), metadata: unlessProto(object) };
  const file = { filename: unlessProto(text), mediaType: optional(text), metadata: unlessProto(object) };
  const part = fc.oneof(
    fc.record({ text: fc.string({ unit: 'binary' }), ...described }),
    fc.record({ data: dialects.some(isProto) ? object : fc.oneof(object, value.map(rawJson)), ...described }),
    fc.record({ raw: fc.uint8Array().map((bytes) => Buffer.from(bytes).toString('base64')), ...file }),
    fc.record({ url: fc.webUrl(), ...file }),
  );
  const extensions = optional(some(text));
  const message = fc.record({
    messageId: id,
    contextId: optional(id),
    taskId: optional(id),
    role: fc.constantFrom('ROLE_USER', 'ROLE_AGENT'),
    parts: some(part),
    metadata,
    extensions,
    referenceTaskIds: unlessProto(some(id)),
  });
  const states = 'UNSPECIFIED SUBMITTED WORKING COMPLETED FAILED CANCELED INPUT_REQUIRED REJECTED AUTH_REQUIRED';
  const state = fc.constantFrom(...states.split(' ').map((name) => `TASK_STATE_${name}`));
  const time = fc.integer({ min: 1, max: 2 ** 31 - 1 }).map((seconds) => new Date(seconds * 1001).toISOString());
  const status = fc.record({ state, message: optional(message), timestamp: optional(time) });
  const named = { name: optional(text), description: optional(text) };
  const artifact = fc.record({ artifactId: id, ...named, parts: some(part), metadata, extensions });
  const lists = { artifacts: optional(some(artifact)), history: optional(some(message)) };
  const task = fc.record({ id, contextId: id, status, ...lists, metadata });
  const authentication = fc.record({
    scheme: text,
    otherSchemes: only('0.3', some(text)),
    credentials: optional(text),
  });
  const webhook = { url: fc.webUrl(), token: optional(text), authentication: optional(authentication) };
  const pushConfig = fc.record({ id, taskId: fc.constant('t1'), ...webhook });
  const historyLength = optional(fc.integer({ min: dialects.some(isProto) ? 1 : 0, max: 1000 }));
  const configuration = fc.record({
    acceptedOutputModes: optional(some(text)),
    taskPushNotificationConfig: optional(fc.record({ id: optional(id), ...webhook })),
    historyLength,
    returnImmediately: yes,
  });
  const send = fc.record({ message, configuration, metadata });
  const update = { taskId: id, contextId: id, metadata };
  const payloads = [{ task }, { message }];
  const events = [
    ...payloads,
    { statusUpdate: fc.record({ ...update, status, final: only('0.3', fc.constant(true)) }) },
    { artifactUpdate: fc.record({ ...update, artifact, append: yes, lastChunk: yes }) },
  ];
  const page = { nextPageToken: text, pageSize: fc.nat(100), totalSize: fc.nat() };
  const code = fc.oneof(
    fc.integer({ min: -32009, max: -32001 }),
    fc.constantFrom(-32700, -32602, -32601, -32603, -32050, 7),
  );
  const filters = { contextId: optional(id), statusTimestampAfter: optional(time), pageToken: optional(text) };
  return {
    requests: {
      SendMessage: send,
      SendStreamingMessage: send,
      GetTask: fc.record({ id, historyLength }),
      CancelTask: fc.record({ id, metadata: unlessProto(object) }),
      SubscribeToTask: fc.record({ id }),
      CreateTaskPushNotificationConfig: pushConfig,
      GetTaskPushNotificationConfig: fc.record({ id, taskId: id }),
      DeleteTaskPushNotificationConfig: fc.record({ id, taskId: id }),
      ListTaskPushNotificationConfigs: fc.record({ taskId: id, pageSize: only('1.0', fc.constant(5)) }),
      GetExtendedAgentCard: fc.constant({}),
      ...(dialects.every(({ version }) => version === '1.0') && {
        ListTasks: fc.record({ ...filters, pageSize: fc.constant(7), historyLength, includeArtifacts: yes }),
      }),
    },
    tenant: only('1.0', id),
    error: fc.record({ error: fc.record({ code, message: text }) }),
    replies: {
      SendMessage: payloads,
      SendStreamingMessage: events,
      SubscribeToTask: events,
      GetTask: [{ task }],
      CancelTask: [{ task }],
      ...(!dialects.includes(DIALECTS.grpc['0.3']) && {
        ListTasks: [{ taskPage: fc.record({ tasks: fc.array(task, { maxLength: 2 }), ...page }) }],
      }),
      CreateTaskPushNotificationConfig: [{ pushConfig }],
      GetTaskPushNotificationConfig: [{ pushConfig }],
      ListTaskPushNotificationConfigs: [
        { pushConfigs: fc.record({ configs: fc.array(pushConfig, { maxLength: 2 }) }) },
      ],
      DeleteTaskPushNotificationConfig: [{}],
      GetExtendedAgentCard: [{ card: fc.record({ name: text, skills: some(fc.record({ id, tags: some(text) })) }) }],
    },
  };
}

/** The model with its members in order and its user data as exact text. */
function exactly(model, key) {
  if (key === 'metadata' || key === 'data') return model === undefined ? undefined : writeJson(model).toString();
  if (key === 'card') return JSON.parse(writeJson(model));
  if (Array.isArray(model)) return model.map((item) => exactly(item));
  if (typeof model !== 'object') return model;
  return Object.fromEntries(Object.entries(model).map(([name, member]) => [name, exactly(member, name)]));
}

function sent(request, dialect, losses = new Losses()) {
  const codec = codecFor({ method: request.operation, dialect });
  const { body, ...head } = codec.encodeRequest(request, dialect, losses, '7');
  return new RequestEnvelope(codec, head, codec.decodeRequest(head, asBuffer(body), {}), losses);
}

function answered(reply, method, dialect, losses = new Losses()) {
  const codec = codecFor({ method, dialect });
  const call = { method, dialect, taskId: 't1', rpcId: '1' };
  if (/Streaming|Subscribe/.test(method)) {
    const event = codec.streamFormat(codec.streamHeaders).decodeEvent(codec.encodeEvent(reply, call, losses), {});
    return new ReplyEnvelope({ codec, call }, event, losses);
  }
  const { status, body } = codec.encodeReply(reply, call, losses);
  return new ReplyEnvelope({ codec, call, status }, codec.decodeReply(status, asBuffer(body), {}), losses);
}

describe.each(PAIRS)(
  'through $first.binding $first.version and $second.binding $second.version',
  ({ first, second }) => {
    const { requests, tenant, replies, error } = models([first, second]);
    // Each gRPC dialect is in eleven pairs.
    const runs = [first, second].some(isGrpc)
      ? { ...RUNS, seed: RUNS.seed + PAIRS.findIndex((it) => it.first === first && it.second === second), numRuns: 8 }
      : RUNS;

    it('every request comes back the same, with nothing dropped', () => {
      for (const [operation, params] of Object.entries(requests)) {
        const property = fc.property(fc.record({ operation: fc.constant(operation), tenant, params }), (request) => {
          const losses = new Losses();
          const back = sent(sent(request, first, losses).full(), second, losses).full();
          expect(exactly(back)).toEqual(exactly(request));
          expect([...losses.counts]).toEqual([]);
        });
        fc.assert(property, runs);
      }
    });

    it('every result, event and error comes back the same, with nothing dropped', () => {
      for (const [method, kinds] of Object.entries(replies)) {
        const property = fc.property(fc.oneof(error, ...kinds.map((kind) => fc.record(kind))), (reply) => {
          const losses = new Losses();
          const back = answered(answered(reply, method, first, losses).full(), method, second, losses).full();
          // 1.0 adds an ErrorInfo to every error.
          expect(exactly(back.error ? { error: { ...back.error, data: undefined } } : back)).toEqual(exactly(reply));
          expect([...losses.counts]).toEqual([]);
        });
        fc.assert(property, runs);
      }
    });
  },
);

it("writes 1.0 with no field that the SDK's protobuf types lack", () => {
  const { requests, replies } = models([DIALECTS.rest['1.0']]);
  const keysOf = (json, key) =>
    key === 'metadata' || key === 'data' || typeof json !== 'object'
      ? []
      : Object.entries(json).flatMap(([name, member]) =>
          member && name !== 'state' && name !== 'data' ? [name, ...keysOf(member, name)] : [],
        );
  const expectKnown = (type, bytes) => {
    const json = JSON.parse(bytes);
    expect(keysOf(type.toJSON(type.fromJSON(json))).sort()).toEqual(keysOf(json).sort());
  };
  const event = fc.oneof(...replies.SubscribeToTask.map((kind) => fc.record(kind)));
  const property = fc.property(requests.SendMessage, event, (params, reply) => {
    expectKnown(sdk.SendMessageRequest, sent({ operation: 'SendMessage', params }, DIALECTS.rest['1.0']).bytes);
    expectKnown(sdk.StreamResponse, writeJson(answered(reply, 'SubscribeToTask', DIALECTS.rest['1.0']).value));
  });
  fc.assert(property, RUNS);
});

describe.each(ALL)('an envelope in $binding $version', (dialect) => {
  const message = { messageId: 'm', taskId: 'mine', role: 'ROLE_USER', parts: [{ text: 'secret' }] };
  const request = (changes) => ({ operation: 'SendMessage', params: { message: { ...message, ...changes } } });

  it('takes changed parts, and reads its facts again', async () => {
    const changed = await sent(request(), dialect).with(request({ parts: [{ text: 'masked' }] }));
    expect(changed.facts).toMatchObject({ method: 'SendMessage', dialect, taskId: 'mine' });
    expect(changed.bytes.toString()).toMatch(/^(?!.*secret).*masked/s);
    expect(changed.facts.rpcId).toBe(dialect.binding === 'jsonrpc' ? '7' : undefined);
    const reply = answered({ message }, 'SendStreamingMessage', dialect).with({ message: { ...message, taskId: 'b' } });
    expect(reply.facts).toMatchObject({ kind: 'message', taskId: 'b' });
  });

  it.each([{ taskId: 'theirs' }, { taskId: undefined }, { contextId: 'theirs' }, { referenceTaskIds: ['theirs'] }])(
    'refuses a change to %o',
    (changes) => expect(sent(request(), dialect).with(request(changes))).rejects.toThrow(/other ids|referenceTaskIds/),
  );

  it.skipIf(isGrpc(dialect))('names the fields that it does not know', () => {
    const envelope = sent(request(), dialect);
    const bytes = Buffer.from(envelope.bytes.toString().replace('"text":', '"hidden":"x","text":'));
    const codec = CODECS[dialect.binding];
    const read = new RequestEnvelope(codec, envelope.head, codec.decodeRequest(envelope.head, bytes, {}));
    expect(read.full().params.message.parts).toEqual([{ text: 'secret' }]);
    expect(read.losses.unknownFields).toEqual(['Part.hidden']);
  });
});
