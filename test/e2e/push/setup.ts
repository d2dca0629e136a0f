import { randomUUID } from 'node:crypto';
import { text } from 'node:stream/consumers';
import { beforeAll } from 'vitest';
import { parseReply, readReply } from '../../../src/a2a/json/reply.js';
import { API_KEY_SECURITY, scriptedAgent } from '../../support/agents.js';
import { gateway } from '../../support/gateway.js';
import { rpc, server } from '../../support/http.js';
import { hasRedis, startRedis } from '../../support/redis.js';

export const ANN = { 'x-api-key': 'key-of-ann-0123456789' };
export const BOB = { 'x-api-key': 'key-of-bob-0123456789' };

/** For `describe.each`. Each `fresh()` gives the part of a config that names an empty store. */
export function stores() {
  const embedded = { store: 'the embedded store', fresh: () => ({}) };
  if (!hasRedis) return [embedded];
  let redis = null;
  beforeAll(async () => {
    redis = await startRedis();
  });
  const fresh = () => ({ store: { ...redis.store, prefix: `${randomUUID()}:`, timeout: '20s' } });
  return [embedded, { store: 'Redis', fresh }];
}

/** A config that relays for the agent `echo`, which the gateway never polls. */
export function relayConfig(agent, { push, settings, ...rest } = {}) {
  return ({ url }) => ({
    publicUrl: url,
    consumers: { ann: { apiKeys: [ANN['x-api-key']] }, bob: { apiKeys: [BOB['x-api-key']] } },
    ...rest,
    agents: {
      echo: {
        url: agent.url,
        security: API_KEY_SECURITY,
        tasks: { followUp: '0s' },
        push: { mode: 'relay', allowPrivate: true, ...push },
        ...settings,
      },
    },
  });
}

/** A caller's webhook. It answers `hook.answer(notification)`, a status; `taken` holds those that got a 2xx. */
export async function webhook(options) {
  const hook = { answer: () => 200, taken: [], states: () => hook.taken.map(({ state }) => state) };
  const running = await server(async (request, response) => {
    const body = await text(request).catch(() => undefined);
    if (body === undefined) return;
    const { url, headers } = request;
    const notification = { ...readReply(parseReply(Buffer.from(body)), 0), url, headers, body };
    const status = await hook.answer(notification);
    if (status < 300) hook.taken.push(notification);
    response.writeHead(status).end();
  }, options);
  return Object.assign(hook, running);
}

export const message = (ids) => ({ messageId: randomUUID(), role: 'ROLE_USER', parts: [{ text: 'hi' }], ...ids });

export const update = (taskId, state, metadata) => ({
  statusUpdate: { taskId, status: { state: `TASK_STATE_${state.toUpperCase()}` }, metadata },
});

/** Posts a notification as an agent would, and resolves to the status. */
export async function notify(url, body, headers) {
  const response = await fetch(url, {
    method: 'POST',
    headers: { 'content-type': 'application/a2a+json', ...headers },
    body: typeof body === 'string' ? body : JSON.stringify(body),
  });
  await response.text();
  return response.status;
}

/**
 * A gateway before a 1.0 agent that pushes nothing itself, so that the test can. `agent.before(request)` runs ahead of
 * each answer, and replaces it by answering first.
 */
export async function scriptedPush(options, start = gateway) {
  const agent = await scriptedAgent(async (request) => {
    const { json, result, response } = request;
    const taskId = json.params.message?.taskId ?? randomUUID();
    const callback = json.params.configuration?.taskPushNotificationConfig?.url ?? json.params.url;
    agent.last = { taskId, callback };
    await agent.before?.({ ...request, taskId, callback });
    if (response.headersSent) return;
    const task = { id: taskId, contextId: `of-${taskId}`, status: { state: 'TASK_STATE_SUBMITTED' } };
    result(json.method === 'SendMessage' ? { task } : json.params);
  });
  const site = await start(relayConfig(agent, options));
  const call = async (method, params, headers = ANN) =>
    (await rpc(site.agentUrl('echo'), method, params, { headers })).json();

  async function send(config, ids, headers = ANN) {
    const params = { message: message(ids), configuration: { taskPushNotificationConfig: config } };
    const reply = await call('SendMessage', params, headers);
    const { taskId, callback } = agent.last ?? {};
    return { reply, taskId, callback, push: (state, metadata) => notify(callback, update(taskId, state, metadata)) };
  }

  return {
    agent,
    site,
    call,
    send,
    count: (result) => site.metric('push_notifications_total', { result }),
    deliveries: async (taskId) => (await site.admin(`/api/tasks/echo/${taskId}`)).deliveries,
  };
}
