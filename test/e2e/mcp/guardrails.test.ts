import { json as readJson } from 'node:stream/consumers';
import { TasksClientExtension } from '@modelcontextprotocol/client/ext/tasks';
import { beforeAll, expect, test } from 'vitest';
import { scriptedAgent } from '../../support/agents.js';
import { taskIn } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { sendJson, server } from '../../support/http.js';
import { ERAS, mcpClient } from '../../support/mcp.js';

const SECRET = 'hunter2-hunter2';
const parts = [{ text: `Is it ${SECRET}?` }];
const saying = (state, id) => ({
  ...taskIn(state, id),
  status: { state: `TASK_STATE_${state}`, message: { messageId: state, role: 'ROLE_AGENT', parts } },
});
const everywhere = [...parts, { data: { key: SECRET } }, { url: `https://files.example/${SECRET}`, filename: SECRET }];

let site = null;
let agent = null;
const sent = [];

/** The message's text says where the agent puts the secret. */
function leak({ body, json, result, response }) {
  sent.push(String(body));
  const rpc = { jsonrpc: '2.0', id: json.id };
  if (json.method === 'GetTask') {
    return result({ ...saying('COMPLETED', json.params.id), artifacts: [{ artifactId: 'a', parts: everywhere }] });
  }
  const place = json.params.message.parts[0].text;
  if (place === 'error') return sendJson(response, { ...rpc, error: { code: -32603, message: `No ${SECRET}` } });
  if (place === 'question') return result({ task: saying('INPUT_REQUIRED') });
  if (place === 'poll') return result({ task: saying('WORKING') });
  if (place !== 'chunks') return result({ message: { messageId: 'm', role: 'ROLE_AGENT', parts: everywhere } });
  const task = saying('WORKING');
  const ids = { taskId: task.id, contextId: task.contextId };
  const chunk = (text, append) => ({
    artifactUpdate: { ...ids, append, artifact: { artifactId: 'a', parts: [{ text }] } },
  });
  const end = { statusUpdate: { ...ids, status: { state: 'TASK_STATE_COMPLETED' } } };
  const events = [{ task }, chunk(`It is ${SECRET.slice(0, 7)}`, false), chunk(`${SECRET.slice(7)}.`, true), end];
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  response.end(events.map((event) => `data: ${JSON.stringify({ ...rpc, result: event })}\n\n`).join(''));
}

beforeAll(async () => {
  agent = await scriptedAgent(leak);
  const hook = await server(async (request, response) => {
    const text = JSON.stringify((await readJson(request)).parts);
    if (!text.includes(SECRET)) return sendJson(response, { action: 'pass' });
    if (request.url === '/deny') return sendJson(response, { action: 'deny', reason: 'It holds a secret.' });
    sendJson(response, { action: 'replace', parts: JSON.parse(text.replaceAll(SECRET, 'REDACTED')) });
  });
  const guarded = (path) => ({ url: agent.url, guardrails: [{ url: hook.url + path, timeout: '20s' }] });
  site = await gateway({
    mcp: { enabled: true },
    agents: { open: { url: agent.url }, redacted: guarded('/replace'), denied: guarded('/deny') },
  });
});

/** A client, and every byte that it has been sent in answer to a POST. */
async function recorded(options) {
  const bodies = [];
  async function recording(url, init) {
    const response = await fetch(url, init);
    if (init.method === 'POST')
      bodies.push(
        response
          .clone()
          .text()
          .catch(() => ''),
      );
    return response;
  }
  const mcp = await mcpClient(site, { ...options, transport: { fetch: recording } });
  return { ...mcp, received: async () => (await Promise.all(bodies.splice(0))).join('') };
}

const PLACES = ['message', 'chunks', 'question', 'poll', 'error'];

test.each(ERAS.flatMap((era) => PLACES.map((place) => [place, era])))(
  'a secret in the %s never reaches a client of %s',
  async (place, era) => {
    const mcp = await recorded({ era, onQuestion: era === '2026' ? () => ({ action: 'decline' }) : undefined });
    const receivedFrom = async (name) => {
      await mcp.call(name, { message: place }, { onprogress() {} });
      return mcp.received();
    };
    expect(await receivedFrom('open')).toContain(SECRET);
    const [redacted, denied] = [await receivedFrom('redacted'), await receivedFrom('denied')];
    expect(redacted).toContain('REDACTED');
    expect(denied).toContain('GUARDRAIL_DENIED');
    expect(redacted + denied).not.toContain('hunter2');
  },
);

test('a secret never reaches a client through the tasks extension', async () => {
  const tasks = new TasksClientExtension();
  const mcp = await recorded({ extensions: [tasks] });
  const { handle } = (await mcp.call('redacted', { message: 'question' })).structuredContent;
  expect((await tasks.get(handle)).result.content[0].text).toBe('Is it REDACTED?');
  expect(await mcp.received()).not.toContain('hunter2');
});

test("a secret in a tool call's arguments never reaches the agent", async () => {
  const mcp = await mcpClient(site);
  const args = { message: `Use ${SECRET}`, data: { key: SECRET } };
  expect((await mcp.call('denied', args)).structuredContent.reason).toBe('GUARDRAIL_DENIED');
  await mcp.call('redacted', args);
  expect(sent.at(-1)).toContain('Use REDACTED');
  expect(sent.join()).not.toContain('hunter2');
});
