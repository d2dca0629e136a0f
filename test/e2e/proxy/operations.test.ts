import { beforeAll, describe, expect, it } from 'vitest';
import { collect, rpc, sendJson, sseEvents } from '../../support/http.js';
import { event, KEY, OWNED, openStream, proxied, send, task } from './setup.js';

const MESSAGE = '{ "message": {"messageId":"m", "parts":[{"data":{"n":12345678901234567890.10,"é":"\\u00e9"}}]} }';
const ID = '{"id":"t1"}';
const PUSH = '"url":"https://hooks.example.com/"';

const RPC_CALLS = [
  ['1.0', 'SendMessage', 'SendMessage', MESSAGE],
  ['1.0', 'SendStreamingMessage', 'SendStreamingMessage', MESSAGE],
  ['1.0', 'GetTask', 'GetTask', ID],
  ['1.0', 'ListTasks', 'ListTasks', '{}'],
  ['1.0', 'CancelTask', 'CancelTask', ID],
  ['1.0', 'SubscribeToTask', 'SubscribeToTask', ID],
  ['1.0', 'CreateTaskPushNotificationConfig', 'CreateTaskPushNotificationConfig', `{"taskId":"t1",${PUSH}}`],
  ['1.0', 'GetTaskPushNotificationConfig', 'GetTaskPushNotificationConfig', '{"taskId":"t1","id":"c"}'],
  ['1.0', 'ListTaskPushNotificationConfigs', 'ListTaskPushNotificationConfigs', '{"taskId":"t1"}'],
  ['1.0', 'DeleteTaskPushNotificationConfig', 'DeleteTaskPushNotificationConfig', '{"taskId":"t1","id":"c"}'],
  ...['0.2', '0.3'].flatMap((version) => [
    [version, 'message/send', 'SendMessage', MESSAGE],
    [version, 'message/stream', 'SendStreamingMessage', MESSAGE],
    [version, 'tasks/get', 'GetTask', ID],
    [version, 'tasks/cancel', 'CancelTask', ID],
    [version, 'tasks/resubscribe', 'SubscribeToTask', ID],
    [
      version,
      'tasks/pushNotificationConfig/set',
      'CreateTaskPushNotificationConfig',
      `{"taskId":"t1","pushNotificationConfig":{${PUSH}}}`,
    ],
    [version, 'tasks/pushNotificationConfig/get', 'GetTaskPushNotificationConfig', ID],
    [version, 'tasks/pushNotificationConfig/list', 'ListTaskPushNotificationConfigs', ID],
    [version, 'tasks/pushNotificationConfig/delete', 'DeleteTaskPushNotificationConfig', ID],
  ]),
  ['0.1', 'tasks/send', 'SendMessage', '{"id":"t1","message":{}}'],
  ['0.1', 'tasks/sendSubscribe', 'SendStreamingMessage', '{"id":"t1","message":{}}'],
  [
    '0.1',
    'tasks/pushNotification/set',
    'CreateTaskPushNotificationConfig',
    `{"id":"t1","pushNotificationConfig":{${PUSH}}}`,
  ],
  ['0.1', 'tasks/pushNotification/get', 'GetTaskPushNotificationConfig', ID],
];

const REST_CALLS = [
  ['1.0', ''],
  ['0.3', '/v1'],
].flatMap(([version, prefix]) =>
  [
    ['POST', '/message:send', 'SendMessage', MESSAGE],
    ['POST', '/message:stream', 'SendStreamingMessage', MESSAGE],
    ['GET', '/tasks/t%201?historyLength=2', 'GetTask'],
    ['GET', '/tasks?pageSize=5', 'ListTasks'],
    ['POST', '/tasks/t1:cancel', 'CancelTask'],
    ['POST', '/tasks/t1:subscribe', 'SubscribeToTask'],
    ['GET', '/tasks/t1:subscribe', 'SubscribeToTask'],
    ['POST', '/tasks/t1/pushNotificationConfigs', 'CreateTaskPushNotificationConfig', `{${PUSH}}`],
    ['GET', '/tasks/t1/pushNotificationConfigs/c', 'GetTaskPushNotificationConfig'],
    ['GET', '/tasks/t1/pushNotificationConfigs', 'ListTaskPushNotificationConfigs'],
    ['DELETE', '/tasks/t1/pushNotificationConfigs/c', 'DeleteTaskPushNotificationConfig'],
  ].map(([method, path, ...rest]) => [version, method, prefix + path, ...rest]),
);

describe('every operation', () => {
  const REPLY = '{ "result" : {"n":98765432109876543210.10}, "id":9007199254740993 }\n';
  let site = null;
  beforeAll(async () => {
    site = await proxied(({ response }) => response.setHeader('content-type', 'application/json').end(REPLY));
  });

  async function expectRelayed(path, request, upstreamUrl, labels) {
    const before = await site.gw.metric('requests_total', labels);
    expect(await send(site.url + path, request)).toMatchObject({ status: 200, text: REPLY });
    expect(site.agent.calls().at(-1)).toMatchObject({ method: request.method, url: upstreamUrl });
    expect(site.agent.calls().at(-1).body).toBe(request.body ?? '');
    await expect.poll(() => site.gw.metric('requests_total', labels)).toBe(before + 1);
  }

  it.each(RPC_CALLS)('%s %s is counted as %s, with the same bytes both ways', async (version, name, method, params) => {
    const body = `{"id": 9007199254740993,\r\n "method":"${name}", "jsonrpc":"2.0", "params":${params}}`;
    const headers = version === '1.0' || version === '0.2' ? { 'a2a-version': version } : {};
    await expectRelayed('', { method: 'POST', body, headers }, '/rpc', { method, version, binding: 'jsonrpc' });
  });

  it.each(REST_CALLS)('%s %s %s is counted as %s, with the same bytes both ways', async (...row) => {
    const [version, httpMethod, path, method, body] = row;
    const labels = { method, version, binding: 'rest' };
    await expectRelayed(`rest${path}`, { method: httpMethod, body }, `/rest${path}`, labels);
  });
});

it('lets through only the extension methods that are listed', async () => {
  const { agent, gw, url } = await proxied(({ result }) => result('pong'), { extraMethods: ['acme/ping'] });
  expect(await (await rpc(url, 'acme/ping')).json()).toMatchObject({ result: 'pong' });
  expect(await (await rpc(url, 'acme/other')).json()).toMatchObject({ id: 1, error: { code: -32601 } });
  expect(agent.calls()).toHaveLength(1);
  expect(await gw.metric('requests_total', { method: '_OTHER', outcome: 'ok' })).toBe(1);
});

it('accepts only a tenant that the card declares', async () => {
  const card = (url) => ({
    name: 'Tenanted',
    supportedInterfaces: [{ url, protocolBinding: 'HTTP+JSON', protocolVersion: '1.0', tenant: 'red' }],
  });
  const { agent, url } = await proxied(({ response }) => sendJson(response, task('working')), {}, { card });
  expect((await send(`${url}rest/red/tasks/t1`, { method: 'GET' })).status).toBe(200);
  for (const path of ['blue/tasks/t1', 'tasks/t1?tenant=blue']) {
    expect(await send(`${url}rest/${path}`, { method: 'GET' })).toMatchObject({
      status: 400,
      reason: 'INVALID_PARAMS',
    });
  }
  expect(agent.calls().map((call) => call.url)).toEqual(['/red/tasks/t1']);
});

it('serves a 0.1 agent, whose callers pick task ids and whose replies have no discriminator', async () => {
  const card = (url) => ({ name: 'Old', url, version: '1', capabilities: { streaming: true }, skills: [] });
  const { gw, url } = await proxied(
    ({ json: { method, params }, response, result }) => {
      const { id, sessionId } = params;
      if (method !== 'tasks/sendSubscribe') return result({ id, sessionId, status: { state: 'input-required' } });
      openStream(response).write(event({ id, status: { state: 'working' }, final: false }));
      response.write(event({ id, artifact: { parts: [], index: 0 } }));
      response.end(event({ id, status: { state: 'completed' }, final: true }));
    },
    OWNED,
    { card },
  );
  expect((await (await fetch(`${url}.well-known/agent.json`)).json()).url.replace(/\/?$/, '/')).toBe(url);
  const call = (method) => rpc(url, method, { id: 'mine', sessionId: 's', message: {} }, { headers: KEY });

  expect((await (await call('tasks/send')).json()).result.status.state).toBe('input-required');
  expect((await (await call('tasks/get')).json()).result.id).toBe('mine');
  expect(await collect(sseEvents(await call('tasks/sendSubscribe')))).toHaveLength(3);

  await expect.poll(() => gw.metric('streams_ended_total', { reason: 'completed' })).toBe(1);
  expect(await gw.metric('stream_events_total', { kind: 'status' })).toBe(2);
  expect(await gw.metric('stream_events_total', { kind: 'artifact' })).toBe(1);
  expect(await gw.metric('tasks_started_total')).toBe(1);
  await expect.poll(() => gw.metric('tasks_finished_total', { state: 'completed' })).toBe(1);
});
