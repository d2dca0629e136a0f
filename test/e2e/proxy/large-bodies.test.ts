import { createHash } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { beforeAll, expect, it } from 'vitest';
import { plainCard } from '../../support/agents.js';
import { gatewayProcess } from '../../support/gateway.js';
import { sendJson, server } from '../../support/http.js';
import { KEY, OWNED } from './setup.js';

const MIB = 2 ** 20;
let gw = null;
let received = null;
let reply = null;

const digest = (bytes) => createHash('sha1').update(bytes).digest('hex');
/** The start, as many of the item as fill the size, and the end. */
const filled = (start, item, mebibytes, end) =>
  Buffer.concat([
    Buffer.from(start),
    Buffer.alloc(Math.floor((mebibytes * MIB) / item.length) * item.length, item),
    Buffer.from(end),
  ]);
const SEND = '{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":{"role":"ROLE_USER",';
const task = (id) => `{"id":"${id}","status":{"state":"TASK_STATE_WORKING"}`;
const result = (id) => `{"jsonrpc":"2.0","id":1,"result":{"task":${task(id)},`;
const manyKeys = () => Array.from({ length: 1_200_000 }, (_, nth) => `"${nth.toString(36)}_":0`).join();

beforeAll(async () => {
  // Not a scripted agent, which would parse each body.
  const agent = await server(async (request, response) => {
    if (request.method === 'GET') return sendJson(response, plainCard(agent.url));
    received = await buffer(request);
    response.writeHead(200, { 'content-type': reply.type ?? 'application/json' }).end(reply.body);
  });
  const settings = { url: agent.url, recordContent: true, tasks: { followUp: '0s' } };
  gw = await gatewayProcess(
    ({ url }) => ({
      publicUrl: url,
      consumers: { app: { apiKeys: [KEY['x-api-key']] } },
      agents: {
        a: { ...settings, ...OWNED, passthrough: ['/files'], push: { mode: 'relay', allowPrivate: true } },
        open: { ...settings, security: { requirements: [] } },
      },
    }),
    { env: { NODE_OPTIONS: '--max-old-space-size=256' } },
  );
});

async function post(body, url = gw.agentUrl('a')) {
  const response = await fetch(url, { method: 'POST', body, headers: { ...KEY, 'content-type': 'application/json' } });
  return Buffer.from(await response.arrayBuffer());
}

it.each([
  ['pairs in a data part', () => filled(`${SEND}"parts":[{"data":[`, '[12.5,48.1],', 15, '0]}]}}}')],
  ['empty objects as parts', () => filled(`${SEND}"parts":[`, '{},', 15.9, '{}]}}}')],
  ['empty objects in an unknown member', () => filled(`${SEND}"parts":[]},"vendor":{"list":[`, '{},', 15, '{}]}}}')],
])('forwards a request of %s', async (name, make) => {
  const body = make();
  reply = { body: `${result(name)}"history":[]}}}` };
  expect((await post(body)).toString()).toBe(reply.body);
  expect(digest(received)).toBe(digest(body));
});

it('refuses 1.2 million keys in params, and forwards them on a passthrough path', async () => {
  const keys = manyKeys();
  expect((await post(`${SEND}"parts":[]},${keys}}}`)).toString()).toMatch(/-32600.*at most 1000 keys/);
  reply = { body: 'stored' };
  expect((await post(`{${keys}}`, `${gw.agentUrl('a')}files`)).toString()).toBe('stored');
});

it('refuses a request that is nothing but nesting', async () => {
  expect((await post(filled(`${SEND}"parts":`, '[', 15, ''))).toString()).toMatch(/-32600.*nested/);
});

it('swaps the webhook of a large send, and changes no other byte', async () => {
  const end = '{}]},"configuration":{"taskPushNotificationConfig":{"url":"http://127.0.0.1/hook"}}}}';
  const body = filled(`${SEND}"parts":[`, '{},', 15, end);
  reply = { body: '{"jsonrpc":"2.0","id":1,"error":{"code":-32602,"message":"no"}}' };
  await post(body);
  const cut = body.indexOf('http://');
  expect(digest(received.subarray(0, cut))).toBe(digest(body.subarray(0, cut)));
  expect(received.toString('utf8', cut)).toMatch(/\/push\/[\w-]{43}"}}}}$/);
});

it.each([
  [
    'a reply of 60 MiB of pairs',
    (id) => filled(`${result(id)}"artifacts":[{"parts":[{"data":[`, '[12.5,48.1],', 60, '0]}]}]}}}'),
  ],
  ['a reply with a history of empty objects', (id) => filled(`${result(id)}"history":[`, '{},', 20, '{}]}}}')],
  [
    'a deeply nested reply',
    (id) => Buffer.concat([filled(`${result(id)}"metadata":`, '[', 8, ''), filled('', ']', 8, '}}}')]),
  ],
  [
    'an event of empty objects',
    (id) => filled(`data: ${result(id)}"artifacts":[`, '{},', 20, '{}]}}}\n\n'),
    'text/event-stream',
  ],
])('relays %s, and records its task', async (name, make, type) => {
  const id = name.replaceAll(' ', '-');
  reply = { body: make(id), type };
  const relayed = await post(`${SEND}"parts":[]}}}`);
  // A slow machine sends a ping first.
  expect(digest(relayed.subarray(relayed.indexOf(reply.body.subarray(0, 8))))).toBe(digest(reply.body));
  expect(await gw.admin(`/api/tasks/a/${id}`)).toMatchObject({ owner: 'app', state: 'working' });
});

it('relays a list with a large task, and refuses one of millions', async () => {
  const list = '{"jsonrpc":"2.0","id":1,"method":"ListTasks","params":{}}';
  const start = '{"jsonrpc":"2.0","id":1,"result":{"tasks":[';
  reply = { body: filled(`${start}${task('listed')},"history":[`, '{},', 15, '{}]}]}}') };
  expect(digest(await post(list, gw.agentUrl('open')))).toBe(digest(reply.body));
  reply = { body: filled(start, '{},', 15, '{}]}}') };
  expect((await post(list, gw.agentUrl('open'))).toString()).toContain('AGENT_REPLY_UNUSABLE');
});
