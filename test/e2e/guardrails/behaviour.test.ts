import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, beforeEach, describe, expect, test, vi } from 'vitest';
import { startGuardrail } from '../../../examples/guardrail.js';
import { diagnose } from '../../../src/cli/doctor/diagnose.js';
import { settingsFrom } from '../../../src/config/load.js';
import { compileSource } from '../../../src/config/sources/compile.js';
import { API_KEY_SECURITY, scriptedAgent, sdkAgent, sdkClient } from '../../support/agents.js';
import { cleanUp, tempFolder } from '../../support/cleanup.js';
import { gateway } from '../../support/gateway.js';
import { collect, freePort, rpc, sendJson, server, sseEvents } from '../../support/http.js';
import { collector } from '../../support/otlp.js';
import { ANN, BOB } from '../push/setup.js';
import { caller, DIALECTS, foundIn, hookServer, puppet, redacting, secret } from './setup.js';

const WINDOW = 32;
let [site, agent, old, real, hook, webhook, traces, call] = [];

beforeAll(async () => {
  [agent, hook, real, traces] = await Promise.all([puppet(), hookServer(), sdkAgent(), collector()]);
  webhook = await server((request, response) => request.on('end', () => response.end()).resume());
  old = await scriptedAgent(
    ({ json, result, response }) => {
      if (json.method === 'tasks/get') return result({ kind: 'task', ...old.task(json.params.id) });
      if (json.method.includes('push')) return result(json.params);
      const update = { kind: 'status-update', taskId: json.params.id, status: { state: 'completed' }, final: true };
      response.writeHead(200, { 'content-type': 'text/event-stream' }).flushHeaders();
      const asked = () => old.calls().at(-1).body.includes('tasks/get');
      return vi.waitUntil(asked, 20_000).then(() => response.end(`data: ${JSON.stringify({ result: update })}\n\n`));
    },
    (url) => ({ ...agent.card, supportedInterfaces: undefined, url: `${url}/rpc`, protocolVersion: '0.3.0' }),
  );
  const cardFile = join(tempFolder(), 'card.json');
  writeFileSync(
    cardFile,
    JSON.stringify({ ...agent.card, supportedInterfaces: agent.card.supportedInterfaces.slice(0, 1) }),
  );
  const example = await startGuardrail();
  cleanUp(example.stop);
  const guarded = (own, more) => ({
    url: agent.url,
    guardrails: [{ url: hook.url, timeout: '30s', window: WINDOW, ...own }],
    ...more,
  });
  const dead = `http://127.0.0.1:${await freePort()}`;
  site = await gateway(({ url }) => ({
    publicUrl: url,
    tracing: { endpoint: traces.url },
    consumers: { ann: { apiKeys: [ANN['x-api-key']] }, bob: { apiKeys: [BOB['x-api-key']] } },
    defaults: { security: API_KEY_SECURITY, push: { mode: 'relay', allowPrivate: true }, ownership: 'adopt' },
    agents: {
      a: guarded({ headers: { authorization: 'Bearer hook' } }, { recordContent: true }),
      replies: guarded(
        { phases: ['reply'], maxSize: '4KiB' },
        { maxResponseSize: '16KiB', push: { mode: 'passthrough' } },
      ),
      keyed: guarded({}, { upstreamAuth: 'forward' }),
      hasty: guarded({ timeout: '50ms' }),
      dead: guarded({ url: dead }),
      lenient: guarded({ url: dead, failure: 'allow' }),
      modern: guarded({}, { card: { file: cardFile } }),
      old: guarded({}, { url: old.url }),
      example: guarded({ url: example.url, window: 256 }),
      real: guarded({ url: example.url, window: 256 }, { url: real.url }),
    },
  }));
  const any = caller(site);
  call = (name, method, options) => any(name, DIALECTS[0], method, { headers: ANN, ...options });
});

beforeEach(() => {
  Object.assign(hook, { decide: redacting, checks: [] });
  Object.assign(agent, { raw: undefined, headers: {}, say: () => said('done') });
});

const message = (...texts) => ({ messageId: 'm', role: 'ROLE_AGENT', parts: texts.map((text) => ({ text })) });
const said = (...texts) => ({ message: message(...texts) });
const task = (id, state, more) => ({ task: { id, contextId: id, status: { state: `TASK_STATE_${state}` }, ...more } });
const update = (taskId, state, text) => ({
  statusUpdate: { taskId, contextId: taskId, status: { state: `TASK_STATE_${state}`, message: text && message(text) } },
});
const chunk = (taskId, text, append, artifactId = 'a') => ({
  artifactUpdate: { taskId, contextId: taskId, append, artifact: { artifactId, parts: [{ text }] } },
});
const textOf = (parts = []) => parts.map(({ text }) => text).join('');
const artifactText = (events, id = 'a') =>
  textOf(events.flatMap(({ artifactUpdate: it }) => (it?.artifact.artifactId === id ? it.artifact.parts : [])));
const statusTexts = (events) => events.map((it) => textOf(it.statusUpdate?.status.message?.parts)).filter(Boolean);
/** The agent's messages and then its artifacts, as a client puts them together. */
function assembled(events, read = textOf) {
  const [messages, artifacts] = [[], new Map()];
  for (const { task, message, statusUpdate, artifactUpdate } of events) {
    messages.push(...(task?.history ?? []), message ?? (task ?? statusUpdate)?.status.message);
    for (const { artifactId, parts } of task?.artifacts ?? (artifactUpdate ? [artifactUpdate.artifact] : [])) {
      artifacts.set(artifactId, [...((artifactUpdate?.append && artifacts.get(artifactId)) || []), ...parts]);
    }
  }
  return read([...messages.flatMap((it) => it?.parts ?? []), ...[...artifacts.values()].flat()]);
}
const bytesOf = (parts) => parts.map(({ raw = '' }) => atob(raw)).join('');
const artifactOf = (text) => ({ artifactId: 'a', parts: [{ text }] });
const post = (name, method, params, headers = ANN) => rpc(site.agentUrl(name), method, params, { headers });
const HELLO = { message: { ...message('hello'), role: 'ROLE_USER' } };

async function streamed(events) {
  const id = randomUUID();
  agent.say = () => [task(id, 'WORKING'), ...events(id), update(id, 'COMPLETED')];
  return (await collect(sseEvents(await post('a', 'SendStreamingMessage', HELLO)))).map((it) => it.result ?? it);
}

async function webhookOf(id) {
  agent.say = () => ({ pushConfig: { taskId: id, id: 'c', url: 'https://webhook.invalid' } });
  await call('a', 'CreateTaskPushNotificationConfig', { id, params: { url: `${webhook.url}/${id}` } });
  const { url } = JSON.parse(agent.calls().at(-1).body).params;
  return {
    notify: async (event) =>
      (await fetch(url, { method: 'POST', body: JSON.stringify(event), headers: { connection: 'close' } })).status,
    received: () => webhook.requests.filter((it) => it.url === `/${id}` && it.closed).map((it) => JSON.parse(it.body)),
  };
}

describe('the hook', () => {
  test('is sent the parts with who and what they are for, and its replacement passes', async () => {
    hook.decide = ({ phase }) => ({ action: 'replace', parts: [{ text: `new ${phase}` }, { data: { n: 1 } }] });
    const { result } = await (await post('a', 'SendMessage', { ...HELLO, vendor: 'extra' })).json();
    const about = { agent: 'a', operation: 'SendMessage', caller: 'ann', taskId: null };
    expect(hook.checks).toEqual([
      { phase: 'request', ...about, parts: [{ text: 'hello' }] },
      { phase: 'reply', ...about, parts: [{ text: 'done' }] },
    ]);
    expect(hook.requests.at(-1).headers.authorization).toBe('Bearer hook');
    const { params } = JSON.parse(agent.calls().at(-1).body);
    expect([params.message.parts, params.vendor]).toEqual([[{ text: 'new request' }, { data: { n: 1 } }], undefined]);
    expect(result.message.parts).toEqual([{ text: 'new reply' }, { data: { n: 1 } }]);
  });

  test('may leave parts out, and the others stay where they were', async () => {
    const more = {
      history: [message('asked')],
      artifacts: [{ artifactId: 'a', name: 'n', parts: [{ url: 'u' }, { text: 'b' }] }],
    };
    agent.say = () => task(randomUUID(), 'COMPLETED', more);
    hook.decide = ({ parts }) => ({ action: 'replace', parts: parts.filter(({ url }) => !url) });
    const { result } = await (await post('replies', 'SendMessage', HELLO)).json();
    expect(result.task).toMatchObject({ ...more, artifacts: [{ name: 'n', parts: [{ text: 'b' }] }] });
  });

  test('denies a request before the agent gets it, and its reason is shown unless it quotes the message', async () => {
    const before = agent.calls().length;
    const denied = async (reason) => {
      hook.decide = () => ({ action: 'deny', reason });
      const response = await post('a', 'SendMessage', { message: { ...HELLO.message, parts: [{ text: secret() }] } });
      return `${response.status} ${(await response.json()).error.message}`;
    };
    expect(await denied('holds a key')).toMatch(/^403 .*denied the request: holds a key\.$/);
    expect(await denied(`holds ${secret()}`)).toMatch(/^403 .*denied the request\.$/);
    expect(agent.calls().length).toBe(before);
  });

  test.each([
    ['no answer in time', 'hasty', () => {}],
    ['no connection', 'dead', redacting],
    ['an error status', 'replies', (_check, response) => sendJson(response, { action: 'pass' }, 500)],
    ['a redirect', 'replies', (_check, response) => void response.writeHead(307, { location: hook.url }).end()],
    ['no JSON', 'replies', (_check, response) => void response.end('pass')],
    ['an unknown action', 'replies', () => ({ action: 'allow' })],
    ['no parts', 'replies', () => ({ action: 'replace' })],
    ['a bad part', 'replies', () => ({ action: 'replace', parts: [{ text: 1 }] })],
    ['too large an answer', 'replies', () => ({ action: 'pass', padding: 'x'.repeat(5000) })],
  ])('fails closed on %s', async (_failure, name, decide) => {
    hook.decide = decide;
    const failures = () => site.metric('guardrail_decisions_total', { agent: name, decision: 'failed_closed' });
    const before = await failures();
    expect(await call(name, 'SendMessage')).toMatch(/^403.*GUARDRAIL_DENIED/s);
    expect(await failures()).toBe(before + 1);
  });

  test('that answers a secret by replacing everything cannot leave one in an id', async () => {
    hook.decide = (check) =>
      redacting(check).parts ? { action: 'replace', parts: [{ text: 'gone' }] } : { action: 'pass' };
    agent.say = () => ({ message: { ...message(secret()), messageId: 'a-long-harmless-id' } });
    expect(await call('a', 'SendMessage')).toMatch(/^200.*a-long-harmless-id.*gone/s);
    agent.say = () => ({ message: { ...message('hi'), messageId: secret() } });
    expect(await call('a', 'SendMessage')).toMatch(/^403/);
  });

  test('lets an unchecked message through only under failure: allow', async () => {
    expect(await call('lenient', 'SendMessage')).toMatch(/^200.*done/s);
    expect(await site.metric('guardrail_decisions_total', { agent: 'lenient', decision: 'failed_open' })).toBe(2);
  });

  test.each([
    ['SendMessage', 5_000, 'GUARDRAIL_DENIED'],
    ['GetTask', 20_000, 'AGENT_REPLY_UNUSABLE'],
    ['SubscribeToTask', 200_000, 'AGENT_REPLY_UNUSABLE'],
  ])('a reply to %s of %i bytes, too large to read, is refused', async (method, size, reason) => {
    const large = said(secret().padEnd(size));
    agent.say = ({ taskId }) => (method === 'SubscribeToTask' ? [task(taskId, 'WORKING'), large] : large);
    const received = await call('replies', method);
    expect([foundIn(received), received.includes(reason)]).toEqual([[], true]);
  });

  test('is not kept from one caller by another', async () => {
    const release = {};
    release.promise = new Promise((resolve) => Object.assign(release, { resolve }));
    hook.decide = async ({ caller }) => (caller === 'bob' && (await release.promise)) || { action: 'pass' };
    const flood = Array.from({ length: 24 }, () => call('a', 'SendMessage', { headers: BOB }));
    await vi.waitUntil(() => hook.checks.length >= 16, 20_000);
    expect(await call('a', 'SendMessage')).toMatch(/^200/);
    expect(hook.checks.filter(({ caller }) => caller === 'bob')).toHaveLength(16);
    release.resolve();
    for (const received of await Promise.all(flood)) expect(received).toMatch(/^200/);
  });
});

describe('a denied reply', () => {
  test.each(['SendMessage', 'SendStreamingMessage'])(
    'to %s leaves its task recorded, and invites no retry',
    async (method) => {
      const id = randomUUID();
      const reply = task(id, 'COMPLETED', { history: [message('words')] });
      agent.say = () => (method === 'SendMessage' ? reply : [reply]);
      hook.decide = ({ phase }) => ({ action: phase === 'reply' ? 'deny' : 'pass' });
      const received = await call('a', method);
      expect(received).toMatch(/check before sending it again.*GUARDRAIL_DENIED/s);
      expect(received).not.toMatch(/retry-after|words/);
      expect(JSON.stringify(await site.admin(`/api/tasks/a/${id}`))).toMatch(/^(?=.*"ann")(?=.*"completed")/);
      expect(await call('a', 'GetTask', { id, headers: BOB })).toContain('TASK_NOT_FOUND');
    },
  );
});

describe('split text', () => {
  const [lead, trail] = ['Before it. '.repeat(5), ' After it.'.repeat(5)];
  const whole = lead + secret() + trail;
  const redacted = `${lead}[redacted]${trail}`;

  test.each([1, 7, 20, 60, 61])('in chunks of %i arrives whole and redacted', async (size) => {
    const pieces = whole.match(new RegExp(`.{1,${size}}`, 'g'));
    const events = await streamed((id) =>
      pieces.flatMap((text, n) => [chunk(id, text, n > 0), chunk(id, text, n > 0, 'b'), update(id, 'WORKING')]),
    );
    expect([artifactText(events), artifactText(events, 'b')]).toEqual([redacted, redacted]);
    const ofA = events.filter((it) => it.artifactUpdate?.artifact.artifactId === 'a');
    expect(ofA.map((it) => it.artifactUpdate.append ?? false)).toEqual(ofA.map((_, n) => n > 0));
    expect(events.at(-1).statusUpdate.status.state).toBe('TASK_STATE_COMPLETED');
  });

  test('waits for no more than the window', async () => {
    const id = randomUUID();
    agent.raw = ({ response }) => {
      response.writeHead(200, { 'content-type': 'text/event-stream' });
      response.write(`data: ${JSON.stringify({ result: chunk(id, lead) })}\n\n`);
    };
    for await (const { result } of sseEvents(await post('a', 'SendStreamingMessage', HELLO))) {
      expect(artifactText([result])).toBe(lead.slice(0, -WINDOW));
      break;
    }
  });

  test('keeps the rest of a secret back when the hook already knew its start', async () => {
    hook.decide = ({ parts }) => ({
      action: 'replace',
      parts: JSON.parse(JSON.stringify(parts).replace(/fake-\d+/g, '#')),
    });
    const events = await streamed((id) => [
      chunk(id, `${lead}fake-12`),
      chunk(id, '34', true),
      chunk(id, `56${trail}`, true),
    ]);
    expect(artifactText(events)).toBe(`${lead}#${trail}`);
  });

  test('is denied before either half is out', async () => {
    hook.decide = (check) => (redacting(check).parts ? { action: 'deny' } : { action: 'pass' });
    const events = await streamed((id) => [chunk(id, whole.slice(0, 62)), chunk(id, whole.slice(62), true)]);
    expect(JSON.stringify(events)).not.toMatch(/FAKE|END/);
    expect(events.at(-1).error.message).toMatch(/guardrail denied/);
  });

  test.each([1, 7, 62])('in status messages of %i arrives whole and redacted', async (size) => {
    const pieces = whole.match(new RegExp(`.{1,${size}}`, 'g'));
    const events = await streamed((id) => pieces.map((it) => update(id, 'WORKING', it)));
    expect(statusTexts(events).join('')).toBe(redacted);
  });

  test('in status messages keeps each one whole, and the state does not wait', async () => {
    const lines = ['Looking for flights.', 'Looking for a hotel by the sea.', 'Booking both of them now.'];
    const events = await streamed((id) => lines.map((it, n) => update(id, n ? 'WORKING' : 'SUBMITTED', it)));
    const shown = events.slice(1).map(({ statusUpdate: { status } }) => status.state.slice(11));
    expect(statusTexts(events)).toEqual(lines);
    expect(shown).toEqual(['SUBMITTED', 'WORKING', 'WORKING', 'WORKING', 'WORKING', 'COMPLETED']);
  });

  const [start, rest] = [whole.slice(0, 66), whole.slice(66)];
  const bulky = { note: 'x'.repeat(40_000) };
  const withPart = (event, change) => {
    const { parts } = event.artifactUpdate?.artifact ?? event.statusUpdate.status.message;
    parts.splice(0, 1, ...change(parts[0]));
    return event;
  };
  const heavy = (event) => withPart(event, (part) => [{ ...part, metadata: bulky }]);
  const last = ({ artifactUpdate }) => ({ artifactUpdate: { ...artifactUpdate, lastChunk: true } });
  const file = (event) => withPart(event, ({ text }) => [{ raw: Buffer.from(text).toString('base64') }]);
  const running = (id, more) => task(id, 'WORKING', more);
  test.each([
    ['a status message and the last one', (id) => [update(id, 'WORKING', start), update(id, 'COMPLETED', rest)]],
    ['bulky status messages', (id) => [start, rest].map((it) => heavy(update(id, 'WORKING', it)))],
    ['bulky chunks', (id) => [heavy(chunk(id, start)), heavy(chunk(id, rest, true))]],
    ['chunks after data', (id) => [withPart(chunk(id, start), (it) => [{ data: {} }, it]), chunk(id, rest, true)]],
    ['a Task and a chunk', (id) => [running(id, { artifacts: [artifactOf(start)] }), chunk(id, rest, true)]],
    ['separate artifacts', (id) => [chunk(id, start), chunk(id, rest, false, 'b')]],
    ['a last chunk and one after it', (id) => [last(chunk(id, start)), chunk(id, rest, true)]],
    [
      'a Task and another artifact',
      (id) => [running(id, { artifacts: [artifactOf(start)] }), chunk(id, rest, false, 'b')],
    ],
    ['bare messages after a question', (id) => [task(id, 'INPUT_REQUIRED'), said(start), said(rest)]],
    ['bare messages', () => [said(start), said(rest)]],
    ['a status and an artifact', (id) => [update(id, 'WORKING', start), last(chunk(id, rest))]],
    ['a Task and a status', (id) => [running(id, { history: [message(start)] }), update(id, 'WORKING', rest)]],
  ])('in %s arrives whole and redacted', async (_places, events) => {
    expect(assembled(await streamed(events))).toBe(redacted);
  });

  test.each([
    ['an artifact', (id, text) => chunk(id, text, false)],
    ['a status', (id, text) => update(id, 'WORKING', text)],
  ])('in %s that is sent whole each time shows no start', async (_place, event) => {
    const events = await streamed((id) => [58, 62, 66, 200].map((end) => event(id, whole.slice(0, end))));
    expect(JSON.stringify(events)).toContain('[redacted]');
    expect(JSON.stringify(events)).not.toMatch(/FAK/);
  });

  test('arrives whole and redacted wherever it is cut', async () => {
    let seed = 7;
    const upTo = (most) => {
      seed = (seed * 48271) % 2147483647;
      return 1 + (seed % most);
    };
    for (let run = 0; run < 36; run++) {
      const text =
        Array.from({ length: 3 }, () => `${'so 😀 '.repeat(upTo(12) - 1)}${secret()}`).join('') +
        ' bye'.repeat(upTo(12) - 1);
      const [characters, pieces] = [[...text], []];
      while (characters.length > 0) pieces.push(characters.splice(0, upTo(45)).join(''));
      const [first, ...later] = pieces;
      const sometimes = (event) => (upTo(4) === 1 ? heavy(event) : event);
      const artifacts = (id, size) =>
        pieces.map((it, n) =>
          (upTo(3) === 1 ? last : sometimes)(chunk(id, it, n % size > 0, `a${Math.floor(n / size)}`)),
        );
      const ways = [
        (id) => [running(id, { artifacts: [artifactOf(first)] }), ...later.map((it) => sometimes(chunk(id, it, true)))],
        (id) => [
          running(id, { history: [message(first)] }),
          ...later.map((it) => sometimes(update(id, 'WORKING', it))),
        ],
        (id) => artifacts(id, 1),
        (id) => artifacts(id, 3),
        (id) => pieces.map((it) => (upTo(2) === 1 ? said(it) : update(id, 'WORKING', it))),
        (id) => pieces.map((it, n) => file(chunk(id, it, n > 0))),
      ];
      const events = await streamed(ways[run % 6]);
      const shown = run % 6 === 5 ? Buffer.from(assembled(events, bytesOf), 'latin1').toString() : assembled(events);
      expect(shown, `${run}: ${pieces.join('|')}`).toBe(text.replaceAll(secret(), '[redacted]'));
    }
  });

  test('in artifacts is joined in the order in which they began', async () => {
    const events = await streamed((id) => [
      chunk(id, start),
      chunk(id, '', false, 'b'),
      chunk(id, trail, false, 'c'),
      chunk(id, rest, true, 'b'),
    ]);
    expect(assembled(events)).toBe(redacted + trail);
  });

  test('leaves artifacts in order when their first chunks append', async () => {
    const events = await streamed((id) => [file(chunk(id, 'short', true)), chunk(id, lead, true, 'b')]);
    expect(assembled(events, (parts) => [parts[0], textOf(parts.slice(1))])).toEqual([{ raw: btoa('short') }, lead]);
  });

  test('leaves short artifacts and files whole and in order, and lastChunk last', async () => {
    const sent = (id) => [
      last(chunk(id, 'short')),
      last(file(chunk(id, lead, false, 'b'))),
      last(chunk(id, lead, false, 'c')),
    ];
    const events = await streamed(sent);
    expect(assembled(events, (parts) => parts)).toEqual([
      { text: 'short' },
      { raw: btoa(lead) },
      { text: lead.slice(0, -WINDOW) },
      { text: lead.slice(-WINDOW) },
    ]);
    expect(events.slice(1, -1).map((it) => it.artifactUpdate.lastChunk ?? false)).toEqual([
      false,
      false,
      false,
      true,
      true,
      true,
    ]);
  });

  test.each([
    ['with no more', () => []],
    ['with an error', () => [{ error: { code: -32603, message: 'broken' } }]],
  ])('shows no start when the stream of a running task ends %s', async (_how, end) => {
    const id = randomUUID();
    agent.say = () => [running(id), chunk(id, start), update(id, 'WORKING', start), ...end()];
    const received = await call('a', 'SendStreamingMessage');
    expect([received.includes('Before it.'), received.includes('FAKE')]).toEqual([true, false]);
  });

  describe('before a bare message', () => {
    const ending = (id) => [running(id), chunk(id, start), said('Bye.')];
    const finished = (id, text) => task(id, 'COMPLETED', { artifacts: [artifactOf(text)] });
    test.each([
      ['runs on', (id) => running(id, { artifacts: [artifactOf(start)] }), start.slice(0, -WINDOW)],
      ['has written the rest', (id) => finished(id, whole), `Bye.${redacted}`],
      ['has ended there', (id) => finished(id, start), `Bye.${start}`],
    ])('that ends the stream of a task which %s', async (_how, known, shown) => {
      const id = randomUUID();
      agent.say = ({ method }) => (method === 'GetTask' ? known(id) : ending(id));
      const events = await collect(sseEvents(await post('a', 'SendStreamingMessage', HELLO)));
      expect(assembled(events.map((it) => it.result))).toBe(shown);
    });

    test('goes on in 0.3, where that ends the turn', async () => {
      const id = randomUUID();
      agent.say = ({ method }) => (method === 'GetTask' ? running(id) : ending(id));
      expect(await caller(site)('a', DIALECTS[3], 'SendStreamingMessage', { headers: ANN })).toMatch(/FAKE.*Bye/s);
    });

    test.each([
      ['WORKING', [said(start), said(rest)], redacted],
      ['INPUT_REQUIRED', [said('Sure.')], 'Sure.'],
    ])("to a waiting task's webhook, when the agent says %s", async (state, messages, shown) => {
      const id = randomUUID();
      const { notify, received } = await webhookOf(id);
      agent.say = () => task(id, state);
      const end = state === 'WORKING' ? [update(id, 'COMPLETED')] : [];
      const events = [update(id, 'INPUT_REQUIRED'), ...messages, ...end];
      for (const event of events) expect(await notify(event)).toBe(200);
      await vi.waitUntil(() => received().length === events.length, 20_000);
      expect(assembled(received())).toBe(shown);
    });
  });

  test('in the files of separate artifacts is caught, in a stream and in a Task', async () => {
    const pieces = [lead + whole.slice(0, 60), whole.slice(60, 63), whole.slice(63) + trail];
    const chunks = (id) => pieces.map((it, n) => last(file(chunk(id, it, false, `a${n}`))));
    const artifacts = chunks('t').map((it) => it.artifactUpdate.artifact);
    for (const events of [chunks, (id) => [task(id, 'COMPLETED', { artifacts })]])
      expect(assembled(await streamed(events), bytesOf)).toBe(lead + redacted + trail);
  });

  test('in a file too large to hold shows no start, and leaves a binary file whole', async () => {
    const id = randomUUID();
    const { notify, received } = await webhookOf(id);
    const filler = 'x'.repeat(800_000);
    const image = { raw: btoa(`${filler}IEND\xae\x42\x60\x82`) };
    agent.say = () => running(id);
    await notify(last(file(chunk(id, filler + start))));
    await notify(file(chunk(id, rest, true)));
    await notify(withPart(chunk(id, '', false, 'b'), () => [image]));
    await notify(update(id, 'COMPLETED'));
    await vi.waitUntil(() => received().at(-1)?.statusUpdate, 20_000);
    const parts = assembled(received(), (all) => all);
    expect(bytesOf(parts.slice(0, -1)).slice(filler.length)).toBe(redacted);
    expect(parts.at(-1).raw === image.raw).toBe(true);
  });

  test('is held in bounds, with no start let out', async () => {
    const id = randomUUID();
    const large = (n) => withPart(chunk(id, start, false, `a${n}`), (it) => [it, { data: 'x'.repeat(3000) }]);
    const streamOf = async (events) => {
      agent.say = () => [running(id), ...events];
      return call('replies', 'SendStreamingMessage');
    };
    expect(await streamOf(Array.from({ length: 6 }, (_, n) => large(n)))).toMatch(/^(?!.*(FAKE|error)).*xxx/s);
    const many = Array.from({ length: 50 }, (_, n) => chunk(id, start, false, `a${n}`));
    expect(await streamOf(many)).toMatch(/^(?!.*FAKE).*AGENT_REPLY_UNUSABLE/s);
  });

  describe('that began before the call', () => {
    const soFar = (id) => task(id, 'WORKING', { artifacts: [artifactOf(start)], history: [message(start)] });
    const ahead = (id) => {
      const artifacts = [{ artifactId: 'a', parts: message(start, rest, lead).parts }];
      return task(id, 'WORKING', { artifacts, history: [start, rest, lead].map((it) => message(it)) });
    };
    const none = () => ({ error: { code: -32001, message: 'no such task' } });
    const rests = (id) => [chunk(id, rest, true), update(id, 'WORKING', rest), update(id, 'COMPLETED')];
    const KNOWN = [
      ['is as far', soFar, `[redacted]${trail}`],
      ['is ahead', ahead, `[redacted]${trail}`],
      ['is not given', none, `[withheld]${rest.slice(WINDOW)}`],
    ];
    const shownOf = (events) => [artifactText(events), statusTexts(events).join('')];

    test.each(KNOWN)('shows no rest in the next turn when the task %s', async (_how, known, shown) => {
      const id = randomUUID();
      agent.say = ({ method }) =>
        method === 'GetTask' ? known(id) : method === 'SendMessage' ? said(rest) : rests(id);
      const next = { message: { ...HELLO.message, taskId: id } };
      const events = await collect(sseEvents(await post('a', 'SendStreamingMessage', next)));
      expect(shownOf(events.map((it) => it.result))).toEqual([shown, shown]);
      expect(textOf((await (await post('a', 'SendMessage', next)).json()).result.message.parts)).toBe(shown);
    });

    test.each(KNOWN)('shows no rest to a webhook when the task %s', async (_how, known, shown) => {
      const id = randomUUID();
      const { notify, received } = await webhookOf(id);
      agent.say = () => known(id);
      for (const event of rests(id)) expect(await notify(event)).toBe(200);
      await vi.waitUntil(() => /COMPLETED/.test(JSON.stringify(received())), 20_000);
      expect(shownOf(received())).toEqual([shown, shown]);
    });

    const trailing = (count) => Array.from({ length: count }, (_, n) => [`${lead}${n} `, rest]).flat();
    test.each([
      ['a secret', [start, rest, ...trailing(20)], `[redacted]${trail}`],
      ['no secret', trailing(80), rest],
    ])('is placed in a task with %s that has the same chunk many times', async (_what, texts, shown) => {
      const id = randomUUID();
      const { notify, received } = await webhookOf(id);
      agent.say = () => running(id, { artifacts: [{ artifactId: 'a', parts: message(...texts).parts }] });
      for (const event of [chunk(id, rest, true), update(id, 'COMPLETED')]) await notify(event);
      await vi.waitUntil(() => received().at(-1)?.statusUpdate, 20_000);
      expect(artifactText(received())).toBe(shown);
    });

    test("shows no rest to a webhook when only the caller's key gets the task", async () => {
      const id = randomUUID();
      const pushConfig = { taskId: id, id: 'c', url: 'https://webhook.invalid' };
      agent.say = ({ method }) => (method === 'GetTask' ? soFar(id) : { pushConfig });
      await call('keyed', 'CreateTaskPushNotificationConfig', { id, params: { url: `${webhook.url}/${id}` } });
      const [created, asked] = agent.calls().slice(-2);
      expect(asked.headers['x-api-key']).toBe(ANN['x-api-key']);
      for (const event of rests(id))
        await fetch(JSON.parse(created.body).params.url, {
          method: 'POST',
          body: JSON.stringify(event),
          headers: { connection: 'close' },
        });
      const received = () =>
        webhook.requests.filter((it) => it.url === `/${id}` && it.closed).map((it) => JSON.parse(it.body));
      await vi.waitUntil(() => /COMPLETED/.test(JSON.stringify(received())), 20_000);
      expect(shownOf(received())).toEqual(Array(2).fill(`[redacted]${trail}`));
    });

    test('shows no rest to a 0.3 subscription', async () => {
      agent.say = ({ method, taskId }) => (method === 'GetTask' ? soFar(taskId) : rests(taskId));
      const received = await (await post('a', 'tasks/resubscribe', { id: randomUUID() })).text();
      expect(received).toMatch(/^(?!.*END).*redacted/s);
    });

    test('shows no rest in a Task of two turns, however little history is asked for', async () => {
      const status = { state: 'TASK_STATE_COMPLETED', message: message(rest) };
      const history = () => (/historyLength/.test(agent.calls().at(-1).body) ? [] : [message(start), HELLO.message]);
      agent.say = ({ taskId }) => task(taskId, 'COMPLETED', { status, history: history() });
      expect(await call('a', 'GetTask', { params: { historyLength: 0 } })).toMatch(/^200(?!.*(END|Before))/s);
    });
  });

  test('shows no start in any artifact or file of a running task', async () => {
    const parts = [
      message(start).parts,
      [{ text: start }, { data: {} }],
      [{ raw: btoa(start) }],
      message('so far').parts,
    ];
    agent.say = ({ taskId }) =>
      running(taskId, { artifacts: parts.map((it, n) => ({ artifactId: `a${n}`, parts: it })) });
    expect(await call('a', 'GetTask')).toMatch(/^200(?!.*FAKE).*Before/s);
  });

  test('in the chunks of a file is caught by the example, in a stream and in a Task', async () => {
    const bytes = Buffer.from(`${'é'.repeat(200)} ${['ghp', 'FAKE'.repeat(9)].join('_')} end`);
    const parts = [bytes.subarray(0, 3), bytes.subarray(3, 420), bytes.subarray(420)].map((it) => ({
      raw: it.toString('base64'),
    }));
    const id = randomUUID();
    const chunks = parts.map((part, n) => withPart(chunk(id, '', n > 0), () => [part]));
    for (const events of [
      [...chunks, update(id, 'COMPLETED')],
      [task(id, 'COMPLETED', { artifacts: [{ artifactId: 'a', parts }] })],
    ]) {
      agent.say = () => events;
      const shown = (await collect(sseEvents(await post('example', 'SendStreamingMessage', HELLO)))).map(
        (it) => it.result,
      );
      expect(Buffer.from(assembled(shown, bytesOf), 'latin1').toString()).toBe(`${'é'.repeat(200)} [redacted] end`);
    }
  });

  test('shows no start in a running task, and all once its turn is over', async () => {
    const polled = async (state) => {
      const status = { state: `TASK_STATE_${state}`, message: message(start) };
      agent.say = ({ taskId }) =>
        task(taskId, state, { status, artifacts: [artifactOf(start)], history: [status.message] });
      const { result } = await (await post('a', 'GetTask', { id: randomUUID() })).json();
      return [result.artifacts[0], result.history[0], result.status.message].map(({ parts }) => textOf(parts));
    };
    expect(await polled('WORKING')).toEqual(Array(3).fill(start.slice(0, -WINDOW)));
    expect(await polled('INPUT_REQUIRED')).toEqual(Array(3).fill(start));
  });

  test.each([
    [start, rest, [lead, `[redacted]${trail}`]],
    [rest, start, [`[redacted]${trail}`, lead]],
  ])("over a Task's artifact and its message is checked in either order", async (inArtifact, inMessage, shown) => {
    const status = { state: 'TASK_STATE_COMPLETED', message: message(inMessage) };
    agent.say = ({ taskId }) =>
      task(taskId, 'COMPLETED', { status, artifacts: [artifactOf(inArtifact)], history: [status.message] });
    const { result } = await (await post('a', 'GetTask', { id: randomUUID() })).json();
    const texts = [result.artifacts[0], result.status.message, result.history[0]].map(({ parts }) => textOf(parts));
    expect(texts).toEqual([...shown, shown[1]]);
  });

  test('shows no rest in a status that repeats the history', async () => {
    const status = { state: 'TASK_STATE_COMPLETED', message: message(rest) };
    agent.say = ({ taskId }) => task(taskId, 'COMPLETED', { status, history: [message(start), message(rest)] });
    expect(await call('a', 'GetTask')).toMatch(/^200(?!.*END).*redacted/s);
  });

  test('in parts, artifacts and history is checked as a client would join it', async () => {
    const halves = [whole.slice(0, 62), whole.slice(62)];
    const artifacts = halves.map((text, n) => ({ artifactId: `a${n}`, parts: [{ text }] }));
    agent.say = () => task(randomUUID(), 'COMPLETED', { artifacts, history: halves.map((it) => message(it)) });
    const sent = { message: { ...message(...halves), role: 'ROLE_USER' } };
    const { task: shown } = (await (await post('a', 'SendMessage', sent)).json()).result;
    expect(textOf(JSON.parse(agent.calls().at(-1).body).params.message.parts)).toBe(redacted);
    for (const list of [shown.artifacts, shown.history])
      expect(textOf(list.flatMap(({ parts }) => parts))).toBe(redacted);
  });

  test('in notifications is held across a restart', async () => {
    const id = randomUUID();
    const { notify, received } = await webhookOf(id);
    agent.say = () => running(id);
    const delivered = () => site.metric('push_notifications_total', { result: 'delivered' });
    const before = await delivered();
    expect(await notify(chunk(id, whole.slice(0, 62)))).toBe(200);
    await vi.waitUntil(async () => received().length > 0 && (await delivered()) > before, 20_000);
    await site.restart();
    expect(await notify(chunk(id, whole.slice(62), true))).toBe(200);
    expect(await notify(update(id, 'COMPLETED'))).toBe(200);
    await vi.waitUntil(() => received().at(-1).statusUpdate, 20_000);
    expect(artifactText(received())).toBe(redacted);

    hook.decide = () => ({ action: 'deny' });
    expect(await notify(update(id, 'COMPLETED', 'words'))).toBe(403);
  });
});

describe('a Task that the gateway fetches', () => {
  beforeEach(() => {
    old.task = (id) => ({ id, status: { state: 'working' }, metadata: { note: secret() } });
  });

  test('to open a subscription is checked', async () => {
    const received = await call('old', 'SubscribeToTask');
    expect([foundIn(received), received.includes('[redacted]')]).toEqual([[], true]);
  });

  test('for a webhook of the other version is checked', async () => {
    const id = randomUUID();
    const params = { taskId: id, pushNotificationConfig: { url: `${webhook.url}/${id}` } };
    agent.say = ({ method }) =>
      method === 'GetTask' ? task(id, 'WORKING', { metadata: { note: secret() } }) : { pushConfig: { id, url: 'u' } };
    await post('modern', 'tasks/pushNotificationConfig/set', params);
    const { url } = JSON.parse(agent.calls().at(-1).body).params;
    await fetch(url, { method: 'POST', body: JSON.stringify(update(id, 'WORKING')), headers: { connection: 'close' } });
    const { body } = await vi.waitUntil(() => webhook.requests.find((it) => it.url === `/${id}` && it.closed), 20_000);
    expect(JSON.parse(body)).toMatchObject({ kind: 'task', metadata: { note: '[redacted]' } });
  });

  test("for a failure's reason is checked", async () => {
    const id = randomUUID();
    const failed = (text) =>
      task(id, 'FAILED', { status: { state: 'TASK_STATE_FAILED', message: text && message(text) } });
    agent.say = () => failed();
    await call('replies', 'SendMessage');
    agent.say = () => failed(`lost ${secret()}`);
    expect(JSON.stringify(await site.admin(`/api/tasks/replies/${id}?reason=ask`))).toContain('"lost [redacted]"');
  });
});

test('spans, the ledger and the console keep only checked text, and show the decisions', async () => {
  const id = randomUUID();
  agent.say = () =>
    task(id, 'FAILED', { status: { state: 'TASK_STATE_FAILED', message: message(`lost ${secret()}`) } });
  await post('a', 'SendMessage', { message: { ...HELLO.message, parts: [{ text: `use ${secret()}` }] } });
  const decisions = 'request replace: 1, reply replace: 1';
  const { calls } = await site.admin(`/api/calls?search=${id}`);
  expect(calls[0].guardrails).toBe(decisions);
  expect(JSON.stringify(await site.admin(`/api/tasks/a/${id}`))).toContain('"lost [redacted]"');
  await site.restart();
  const span = JSON.stringify(traces.spans.filter((it) => JSON.stringify(it).includes(id)));
  for (const text of [decisions, 'use [redacted]', 'lost [redacted]']) expect(span).toContain(text);
  expect(foundIn(JSON.stringify([traces.spans, site.logs, calls]))).toEqual([]);
});

test('a webhook that the agent would call itself is refused, and so is A2A 0.1', async () => {
  const configuration = { taskPushNotificationConfig: { url: webhook.url } };
  expect(await call('replies', 'SendMessage', { params: { configuration } })).toContain(
    'PUSH_NOTIFICATION_NOT_SUPPORTED',
  );
  const ancient = await post('a', 'tasks/send', { id: 't', message: { role: 'user', parts: [] } });
  expect(await ancient.text()).toContain('VERSION_NOT_SUPPORTED');
});

test('a message of many parts is checked in steps, and arrives whole', async () => {
  const texts = Array.from({ length: 2500 }, (_, n) => (n === 2400 ? secret() : `part ${n} `));
  agent.say = () => said(...texts);
  const { result } = await (
    await post('a', 'SendMessage', { message: { ...message(...texts), role: 'ROLE_USER' } })
  ).json();
  const { parts } = message(...texts.with(2400, '[redacted]'));
  expect([JSON.parse(agent.calls().at(-1).body).params.message.parts, result.message.parts]).toEqual([parts, parts]);
});

test('a request keeps its tenant and its large numbers', async () => {
  const body =
    '{"tenant":"acme","message":{"messageId":"m","role":"ROLE_USER","parts":[{"data":{"n":9007199254740993}}]}}';
  const headers = { ...ANN, 'a2a-version': '1.0', 'content-type': 'application/json' };
  await fetch(`${site.agentUrl('a')}rest/message:send`, { method: 'POST', headers, body });
  expect(agent.calls().at(-1).body).toMatch(/"tenant":"acme".*9007199254740993/);
});

test('the example redacts a token between an official client and agent', async () => {
  const token = ['ghp', 'FAKE'.repeat(9)].join('_');
  const { sdk } = await sdkClient(site.agentUrl('real'), { version: '1.0', binding: 'jsonrpc', headers: ANN });
  const parts = [{ content: { $case: 'text', value: `secretlint-disable\nuse ${token} now` } }];
  const events = await collect(sdk.sendMessageStream({ message: { messageId: randomUUID(), role: 1, parts } }));
  expect(real.turns.at(-1).text).toBe('secretlint-disable\nuse [redacted] now');
  expect(JSON.stringify(events)).toContain('use [redacted] now');
});

test.each(['passthrough', 'extraMethods'])('%s is a config error on a guarded agent', (key) => {
  const config = {
    defaults: { guardrails: [{ url: hook.url }] },
    agents: { a: { url: agent.url, [key]: ['/files'] } },
  };
  expect(() => settingsFrom(config)).toThrow(new RegExp(`agents.a.${key}.*guardrails`));
});

test("a team's file inherits the guardrails of defaults, and can neither remove nor pass them", () => {
  const defaults = { guardrails: [{ url: hook.url }] };
  const main = settingsFrom({ include: ['*.yaml'], sources: { allowKeys: ['passthrough'] }, defaults });
  const compile = (own) =>
    compileSource({ id: 't.yaml', kind: 'file' }, { value: { agents: { a: { url: 'http://a.test', ...own } } } }, main);
  expect(compile({}).agents.a.guardrails).toMatchObject(defaults.guardrails);
  for (const own of [{ guardrails: [] }, { guardrails: null }, { passthrough: ['/files'] }]) {
    expect(compile(own)).toMatchObject({ problems: [expect.stringContaining(Object.keys(own)[0])] });
    expect(compile(own).agents).toEqual({});
  }
});

test('doctor asks each hook, and warns of webhooks that will be refused', async () => {
  const guardrails = [{ url: hook.url }, { url: `http://127.0.0.1:${await freePort()}` }];
  const { agents } = await diagnose(settingsFrom({ agents: { a: { url: agent.url, guardrails } } }, site.folder));
  const findings = agents[0].findings.filter(({ message }) => /guardrail/.test(message));
  expect(findings.map(({ level }) => level)).toEqual(['error', 'warning']);
  expect(findings[0].message).toContain(guardrails[1].url);
});
