import { beforeAll, expect, test, vi } from 'vitest';
import { SDKS } from '../../../examples/sdk/versions.js';
import { API_KEY_SECURITY, sdkAgent, sdkClient } from '../../support/agents.js';
import { grpcGateway } from '../../support/grpc.js';
import { collect, server } from '../../support/http.js';
import { ERAS, mcpClient } from '../../support/mcp.js';
import { ANN, nameOf, pushConfigsOf } from '../translation/setup.js';
import { DIALECTS, hookServer } from './setup.js';

// Official clients must make the same of harmless text with a guardrail as with none.

let [site, webhook] = [];
/** The agent checks the caller's own key, so the gateway cannot ask it for a task on its own. */
const KEYED = { upstreamAuth: 'declared' };
const paused = new Map();
const long = (word) => `${word} is harmless. `.repeat(4);

async function behave(turn) {
  turn.status('working', long(turn.resumed ? 'Again' : 'Starting'));
  if (turn.resumed) {
    turn.artifact(long('More'), { id: 'report', append: true, lastChunk: true });
    turn.artifact(long('Late'), { id: 'late', filename: 'late.txt' });
    return turn.status('completed', 'Done.');
  }
  turn.artifact('Short.', { id: 'title', lastChunk: true });
  turn.artifact(long('One'), { id: 'files', filename: 'one.txt' });
  turn.artifact(long('Summary'), { id: 'summary' });
  turn.artifact(long('Report'), { id: 'report' });
  turn.artifact(long('Draft'), { id: 'draft' });
  if (turn.text === 'pause') await new Promise((resume) => paused.set(turn.taskId, resume));
  turn.artifact(long('Two'), { id: 'files', filename: 'two.txt', append: true, lastChunk: true });
  turn.artifact('😀 ', { id: 'report', append: true });
  turn.status('working', 'Nearly.');
  turn.artifact('Final.', { id: 'draft', lastChunk: true });
  turn.status('input_required', 'Go on?');
}

beforeAll(async () => {
  const hook = await hookServer();
  webhook = await server((_request, response) => response.end());
  const agents = {};
  for (const version of ['1.0', '0.3']) {
    const { url } = await sdkAgent({ version, behave, security: API_KEY_SECURITY });
    const guardrails = [{ url: hook.url, timeout: '30s', window: 32 }];
    for (const [name, own] of Object.entries({
      plain: {},
      guarded: { guardrails },
      plainkeyed: KEYED,
      guardedkeyed: { ...KEYED, guardrails },
    }))
      agents[name + version[0]] = { url, host: `${name + version[0]}.agents.test`, ...own };
  }
  site = await grpcGateway(({ url }) => ({
    publicUrl: url,
    mcp: { enabled: true },
    consumers: { ann: { apiKeys: [ANN['x-api-key']] } },
    defaults: { push: { mode: 'relay', allowPrivate: true } },
    agents,
  }));
});

/** The artifacts in order, with text joined and each file by itself, and the agent's messages. */
function assembled(events) {
  const [artifacts, messages] = [new Map(), new Map()];
  const shown = (parts) =>
    parts
      .map(
        (it) =>
          it.text ??
          (it.content?.$case === 'text'
            ? it.content.value
            : JSON.stringify(it, ['file', 'name', 'bytes', 'filename', 'raw', 'content', 'value', 'data'])),
      )
      .join('');
  for (const event of events) {
    for (const it of [...(event.history ?? []), event.status?.message ?? []].flat())
      if (!/^(user|ROLE_USER|1)$/.test(it.role)) messages.set(it.messageId, shown(it.parts));
    for (const { artifactId, parts } of event.artifacts ?? [event.artifact ?? []].flat()) {
      const earlier = event.append ? artifacts.get(artifactId) : undefined;
      const hasEmptyPart = !!earlier?.hasEmptyPart || parts.some((it) => !shown([it]));
      const content = (earlier?.content ?? '') + shown(parts);
      artifacts.set(artifactId, { content, hasEmptyPart, isLast: !!event.lastChunk });
    }
  }
  return { artifacts: [...artifacts], messages: [...messages.values()] };
}

async function seenBy(dialect, agent) {
  const client = await sdkClient(site.agentUrl(agent), { ...dialect, headers: ANN });
  const values = (results) => results.map(({ raw }) => SDKS[dialect.version].unwrap(raw).value);
  const push = (name) => ({ id: name, url: `${webhook.url}/${nameOf(dialect)}/${agent}/${name}` });
  const notified = (name) =>
    webhook.requests
      .filter(({ url, closed }) => closed && push(name).url.endsWith(url))
      .map(({ body }) => JSON.parse(body))
      .map((json) => json.task ?? json.statusUpdate ?? json.artifactUpdate ?? json);

  const [first, later] = [[], []];
  const stream = client.stream('pause', { push: push('first') });
  first.push((await stream.next()).value);
  const { taskId, contextId } = first[0];
  await vi.waitUntil(async () => (await client.get(taskId)).text.includes('Draft'), 20_000);
  await pushConfigsOf(client, dialect, taskId).create(push('joined'));
  const subscription = client.subscribe(taskId);
  later.push((await subscription.next()).value);
  paused.get(taskId)();
  for (const [events, source] of [
    [first, stream],
    [later, subscription],
  ]) {
    while (events.at(-1).state !== 'input_required') events.push((await source.next()).value);
    await source.return();
  }
  const asking = await client.get(taskId);
  const second = await collect(client.stream('yes', { taskId, contextId, push: push('second') }));
  const seen = { first, later, asking: [asking], second, done: [await client.get(taskId)] };
  const result = Object.fromEntries(Object.entries(seen).map(([name, it]) => [name, assembled(values(it))]));
  for (const name of ['first', 'joined', 'second']) {
    await vi.waitUntil(() => /completed/i.test(notified(name).at(-1)?.status?.state), {
      timeout: 20_000,
      interval: 10,
    });
    result[`webhook ${name}`] = assembled(notified(name));
  }
  return result;
}

const AGENTS = ['keyed1', '0', '1', 'keyed1', '1', '0'];
const PAIRS = DIALECTS.map((client, n) => [nameOf(client), AGENTS[n], client]);

test.each(PAIRS)(
  'the official %s client and its webhooks assemble the same from the guarded agent %s',
  async (_name, agent, dialect) => {
    const [plain, guarded] = await Promise.all(['plain', 'guarded'].map((name) => seenBy(dialect, name + agent)));
    expect(plain.first.artifacts.map(([id]) => id)).toEqual(['title', 'files', 'summary', 'report', 'draft']);
    expect(guarded).toEqual(plain);
  },
);

test.each(ERAS)('an MCP client of %s gets the same results', async (era) => {
  const mcp = await mcpClient(site, { era, headers: ANN });
  async function results(name) {
    const asked = await mcp.call(name, { message: 'go' });
    const done = await mcp.call(name, { message: 'yes', handle: asked.structuredContent.handle });
    return [asked, done].map(({ content }) =>
      content.map((it) => it.resource?.blob ?? it.resource?.text ?? it.text).filter((it) => !/handle/.test(it)),
    );
  }
  for (const agent of ['1', '0']) {
    const plain = await results(`plain${agent}`);
    expect(plain[1]).toContain('Short.');
    expect(await results(`guarded${agent}`)).toEqual(plain);
  }
});
