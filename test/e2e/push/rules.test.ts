import { beforeAll, describe, expect, it } from 'vitest';
import { scriptedAgent } from '../../support/agents.js';
import { resolving } from '../../support/dns.js';
import { gateway } from '../../support/gateway.js';
import { rpc, sendJson } from '../../support/http.js';
import { message } from './setup.js';

// This agent never pushes, so no URL in this file is contacted.
const PUBLIC = 'https://hooks.example.test/hook';
const send = (configuration) => ({ message: message(), configuration });

const PLACES = [
  ['tasks/send', (config) => ({ id: 't', message: message(), pushNotification: config })],
  ['tasks/sendSubscribe', (config) => ({ id: 't', message: message(), pushNotification: config })],
  ['tasks/pushNotification/set', (config) => ({ id: 't', pushNotificationConfig: config })],
  ['message/send', (config) => send({ pushNotificationConfig: config })],
  ['message/stream', (config) => send({ push_notification_config: config })],
  ['tasks/pushNotificationConfig/set', (config) => ({ taskId: 't', pushNotificationConfig: config })],
  ['SendMessage', (config) => send({ TaskPushNotificationConfig: config })],
  ['SendStreamingMessage', (config) => send({ taskPushNotificationConfig: config })],
  ['CreateTaskPushNotificationConfig', (config) => ({ taskId: 't', ...config })],
  ['/v1/message:send', (config) => send({ pushNotification: config })],
  ['/v1/message:stream', (config) => send({ push_notification: config })],
  [
    '/v1/tasks/t/pushNotificationConfigs',
    (config) => ({ parent: 'tasks/t', config: { pushNotificationConfig: config } }),
  ],
  ['/v1/tasks/t/pushNotificationConfigs', (config) => ({ name: 'tasks/t', pushNotificationConfig: config })],
  ['/message:send', (config) => send({ taskPushNotificationConfig: config })],
  ['/message:stream', (config) => send({ task_push_notification_config: config })],
  ['/tasks/t/pushNotificationConfigs', (config) => config],
];

let agent = null;
let site = null;

beforeAll(async () => {
  agent = await scriptedAgent(({ json, response, result }) =>
    json?.jsonrpc ? result(json.params) : sendJson(response, json ?? {}),
  );
  const modes = {
    off: { mode: 'off' },
    plain: {},
    open: { allowPrivate: true },
    fenced: { allow: ['hooks.example.test'] },
    relay: { mode: 'relay', callbackUrl: 'http://gateway.test/inside/' },
  };
  const agents = Object.entries(modes).map(([name, push]) => [name, { url: agent.url, push }]);
  site = await gateway({ agents: Object.fromEntries(agents) });
});

/** The answer's text, and the body that reached the agent, if any did. */
async function ask(name, operation, params) {
  const before = agent.calls().length;
  const headers = { 'content-type': 'application/json', ...(!operation.startsWith('/v1') && { 'a2a-version': '1.0' }) };
  const response = operation.startsWith('/')
    ? await fetch(`${site.agentUrl(name)}rest${operation}`, { method: 'POST', headers, body: JSON.stringify(params) })
    : await rpc(site.agentUrl(name), operation, params);
  return { answer: await response.text(), forwarded: agent.calls()[before]?.body };
}

const refused = (why) => ({ answer: expect.stringContaining(why), forwarded: undefined });

describe.each(PLACES)('a config in %s', (operation, place) => {
  const attempt = (name, url) => ask(name, operation, place({ url, token: 'secret' }));

  it('is refused when push is off', async () => {
    const code = operation.startsWith('/') ? 'PUSH_NOTIFICATION_NOT_SUPPORTED' : '-32003';
    expect(await attempt('off', PUBLIC)).toEqual(refused(code));
  });

  it('must keep to the URL rules', async () => {
    expect(await attempt('open', 'http://169.254.0.1/')).toEqual(refused('link-local'));
    expect(await attempt('open', 'ftp://hooks.example.test/')).toEqual(refused('PUSH_URL_REFUSED'));
    expect(await attempt('fenced', 'https://other.example.test/')).toEqual(refused('push.allow'));
  });

  it.each(['plain', 'relay'])('is refused by the %s agent when it is private or loopback', async (name) => {
    resolving({ 'inside.example.test': ['10.0.0.1'], 'self.example.test': ['::1'] });
    for (const host of ['127.0.0.1', '10.0.0.1', 'localhost', 'inside.example.test', 'self.example.test']) {
      expect(await attempt(name, `http://${host}/`), host).toEqual(refused('push.allowPrivate'));
    }
  });

  it('passes through as it is', async () => {
    expect((await attempt('open', 'http://127.0.0.1/')).forwarded).toContain(
      '"url":"http://127.0.0.1/","token":"secret"',
    );
    expect((await attempt('fenced', PUBLIC)).forwarded).toContain(`"url":"${PUBLIC}","token":"secret"`);
  });

  it('is swapped for a callback in relay mode, which the caller never sees', async () => {
    const { answer, forwarded } = await attempt('relay', PUBLIC);
    expect(forwarded).toMatch(/"url":"http:\/\/gateway\.test\/inside\/push\/[\w-]{43}"/);
    expect(forwarded).not.toMatch(/secret|hooks/);
    expect(answer).toContain(PUBLIC);
    expect(answer).not.toContain('gateway.test');
  });
});

describe('with push off', () => {
  it.each(['Get%Config', 'List%Configs', 'Delete%Config'])('%s is refused too', async (pattern) => {
    const method = pattern.replace('%', 'TaskPushNotification');
    expect(await ask('off', method, { taskId: 't', ...(!method.startsWith('List') && { id: 'c' }) })).toEqual(
      refused('-32003'),
    );
  });

  it('the card says so, and a send with no config still passes', async () => {
    const offers = async (name) => (await (await fetch(site.agentUrl(name))).json()).capabilities.pushNotifications;
    expect([await offers('off'), await offers('relay')]).toEqual([false, true]);
    expect((await ask('off', 'SendMessage', send({ taskPushNotificationConfig: null }))).forwarded).toContain('"hi"');
  });
});

it('forwards every other byte of a relayed call unchanged', async () => {
  const around = (config) =>
    `{"jsonrpc":"2.0", "id":9007199254740993,"method":"SendMessage","params":{"metadata":{"n":1.10e400,"é":"\\u00e9"},\n"configuration":{"taskPushNotificationConfig":${config}}}}`;
  const headers = { 'content-type': 'application/json', 'a2a-version': '1.0' };
  await fetch(site.agentUrl('relay'), { method: 'POST', headers, body: around(`{ "url": "${PUBLIC}" }`) });
  const { body } = agent.calls().at(-1);
  expect(body).toBe(around(/\{"url":"[^"]+\/push\/[^"]+"\}/.exec(body)[0]));
});

it.each([
  [{ token: 'line\nbreak' }, 'printable ASCII'],
  [{ token: 'x'.repeat(40_000) }, 'at most 32768 bytes'],
])('refuses a config that could not be relayed (%#)', async (config, why) => {
  const params = send({ taskPushNotificationConfig: { url: PUBLIC, ...config } });
  expect(await ask('relay', 'SendMessage', params)).toEqual(refused(why));
});
