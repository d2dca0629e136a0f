import { beforeAll, expect, it } from 'vitest';
import { scriptedAgent, sdkAgent, sdkClient } from '../../support/agents.js';
import { field, framed, grpcGateway, rawClient, rawGrpcServer } from '../../support/grpc.js';
import { rpc } from '../../support/http.js';

const SEND = '/lf.a2a.v1.A2AService/SendMessage';
const send = (tenant, text = 'hi') =>
  framed(Buffer.concat([field(1, tenant), field(2, field(1, 'm'), [32, 1], field(5, field(1, text)))]));
const BIG = '{"messageId":"m","role":"ROLE_USER","parts":[{"data":{"n":9007199254740993}}]}';

let [script, python, json, replicas, gw, raw] = [];
beforeAll(async () => {
  python = await rawGrpcServer((call) => script(call));
  const entry = { url: python.address, protocolBinding: 'GRPC', protocolVersion: '0.3' };
  json = await sdkAgent({ bindings: ['jsonrpc'] });
  replicas = [await sdkAgent({ bindings: ['grpc'] }), await sdkAgent({ bindings: ['grpc'] })];
  const big = await scriptedAgent(({ response }) =>
    response.end(`{"jsonrpc":"2.0","id":1,"result":{"message":${BIG}}}`),
  );
  gw = await grpcGateway({
    agents: {
      python: { url: (await scriptedAgent(() => {}, { supportedInterfaces: [entry] })).url },
      json: { url: json.url },
      big: { url: big.url },
      pair: { url: replicas.map(({ url }) => url) },
    },
  });
  raw = rawClient(gw.grpcPort);
});

it('refuses an integer that a gRPC agent would round, and counts one that is rounded for a gRPC caller', async () => {
  const body = `{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":${BIG}}}`;
  const { error } = await (await rpc(gw.agentUrl('python'), 'SendMessage', {}, { body })).json();
  expect(error).toMatchObject({ code: -32004, message: expect.stringContaining('integer') });
  expect(python.calls).toEqual([]);
  expect((await raw.call(SEND, send('big'))).status).toBe('OK');
  expect(await gw.metric('translation_drops_total', { agent: 'big' })).toBe(1);
});

it.each(['é', 'é"\n'])('carries a long text of %j to gRPC and back', async (unit) => {
  const text = unit.repeat(50_000);
  const task = await (await sdkClient(gw.agentUrl('pair'))).send(text);
  expect(task.text === `echo: ${text}`).toBe(true);
});

it("reads the errors of Python's 0.3 SDK by their text", async () => {
  script = ({ end }) => end({ 'grpc-status': 12, 'grpc-message': 'TaskNotCancelableError: too late' });
  const { error } = await (await rpc(gw.agentUrl('python'), 'CancelTask', { id: 't' })).json();
  expect(error).toMatchObject({ code: -32002, message: 'too late' });
});

it("passes a deadline, extensions and an error's details between the versions", async () => {
  const detail = field(3, field(1, 'example.com/Own'), field(2, 'bytes'));
  script = ({ end }) => end({ 'grpc-status': 8, 'grpc-status-details-bin': detail.toString('base64') });
  const { status, headers } = await raw.call(SEND, send('python'), { 'grpc-timeout': '1M', 'a2a-extensions': 'urn:x' });
  expect(status).toBe('RESOURCE_EXHAUSTED');
  expect(Buffer.from(headers['grpc-status-details-bin'], 'base64').includes(detail)).toBe(true);
  expect(python.calls.at(-1).headers).toMatchObject({
    'grpc-timeout': expect.stringMatching(/^\d{4,5}m$/),
    'x-a2a-extensions': 'urn:x',
  });
});

it("records the task of a blocking send that outlasts its caller's deadline", async () => {
  expect((await raw.call(SEND, send('json', 'hold'), { 'grpc-timeout': '1S' })).status).toBe('DEADLINE_EXCEEDED');
  json.release(json.turns[0].taskId);
  await expect.poll(() => gw.metric('tasks_finished_total', { agent: 'json', state: 'completed' })).toBe(1);
});

it.each(['grpc', 'rest'])('merges the lists of gRPC replicas, page by page, for a %s caller', async (binding) => {
  const client = await sdkClient(gw.agentUrl('pair'), { binding });
  for (let n = 0; n < 3; n++) await client.send('hi');
  const listed = [];
  for (let pageToken = ''; listed.length === 0 || pageToken; ) {
    const page = await client.sdk.listTasks({ tenant: '', contextId: '', status: 0, pageSize: 2, pageToken });
    listed.push(...page.tasks.map(({ id }) => id));
    pageToken = page.nextPageToken;
  }
  expect(replicas.every(({ turns }) => turns.length > 0)).toBe(true);
  expect(listed.sort()).toEqual(replicas.flatMap(({ turns }) => turns.map(({ taskId }) => taskId)).sort());
});
