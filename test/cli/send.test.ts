import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { API_KEY_SECURITY, scriptedAgent, sdkAgent } from '../support/agents.js';
import { builtBinary } from '../support/build.js';
import { testCa } from '../support/certificates.js';
import { tempFolder } from '../support/cleanup.js';
import { consumersNamed, keyOf, startStream, taskIn } from '../support/fleet.js';
import { gateway } from '../support/gateway.js';
import { freePort, server } from '../support/http.js';
import { launch } from '../support/programs.js';

const agents = {};
let [binary, site] = [];

beforeAll(async () => {
  for (const version of ['1.0', '0.3'])
    agents[version] = await sdkAgent({ version, bindings: ['jsonrpc', 'rest', 'grpc'] });
  const security = { ...API_KEY_SECURITY, schemes: { key: { type: 'apiKey', in: 'header', name: 'X-Team-Key' } } };
  site = await gateway({
    consumers: consumersNamed('ann'),
    agents: { keyed: { url: agents['0.3'].url, security }, plain: { url: agents['1.0'].url } },
  });
  binary = await builtBinary();
});

const start = (args, env = {}) =>
  launch(process.execPath, [binary, 'send', ...args], { env: { ...process.env, ...env } });

async function send(args, env?) {
  const running = start(args, env);
  return { code: await running.exited, out: running.stdout, err: running.stderr };
}

test.each(['1.0', '0.3'].flatMap((version) => ['jsonrpc', 'rest', 'grpc'].map((binding) => [version, binding])))(
  'streams from a %s agent over %s',
  async (version, binding) => {
    const { code, out, err } = await send([agents[version].url, 'hello', '--binding', binding]);
    expect([code, err]).toEqual([0, '']);
    expect(out).toMatch(
      /^task \S+ in context \S+\n\[submitted\]\n\[working\]\nartifact .*\n {2}echo: hello\n\[completed\]\n$/,
    );
  },
);

test('takes a credential from a variable or a file, continues a task, and exits by how it ended', async () => {
  const url = `${site.url}/agents/keyed`;
  expect(await send([url, 'ask'])).toMatchObject({ code: 1, err: expect.stringContaining('--api-key') });
  const asked = await send([url, 'ask'], { A2A_API_KEY: keyOf('ann') });
  expect(asked.code).toBe(3);
  const [, id] = /--task (\S+)/.exec(asked.err);

  const file = join(tempFolder(), 'key');
  writeFileSync(file, `\ufeff${keyOf('ann')}\r\n`);
  const done = await send([url, 'Paris', '--task', id, '--api-key', `@${file}`]);
  expect(done).toMatchObject({ code: 0, out: expect.stringMatching(`^task ${id}[^]*echo: Paris`) });
  const failed = await send([site.agentUrl('plain'), 'fail', '--no-stream', '--json'], { A2A_TOKEN: keyOf('ann') });
  expect([failed.code, JSON.parse(failed.out).task.status.state]).toEqual([2, 'TASK_STATE_FAILED']);
});

test('prints as events come, with control characters escaped, and polls when the stream ends early', async () => {
  let stream = null;
  const agent = await scriptedAgent((call) => {
    if (call.json.method === 'GetTask') return call.result(taskIn('CANCELED', call.json.params.id));
    stream = startStream(call);
    stream.say('\x1b]0;title\x07\x9b2J\u202e\r\n[completed]');
  });
  const running = start([agent.url, 'go']);
  await running.prints(/completed/);
  stream.response.end();
  expect(await running.exited).toBe(4);
  expect(running.stdout).toContain('  \\u001b]0;title\\u0007\\u009b2J\\u202e\n  [completed]\n[canceled]\n');
});

test('an address where nothing listens gets one line', async () => {
  const { code, err } = await send([`http://127.0.0.1:${await freePort()}`, 'hello']);
  expect([code, err]).toEqual([1, expect.stringMatching(/^Cannot read the card at .*ECONNREFUSED.*\n$/)]);
});

test('a key for an https:// address follows neither a redirect nor a card to plain HTTP', async () => {
  const [ca, plain] = [testCa(), await server((_request, response) => response.end())];
  const card = await (await fetch(`${agents['1.0'].url}/.well-known/agent-card.json`)).json();
  card.supportedInterfaces = [{ ...card.supportedInterfaces[0], url: plain.url }];
  const secure = await server(
    ({ url }, response) =>
      url.startsWith('/moved/')
        ? response.writeHead(307, { location: plain.url }).end()
        : response.end(JSON.stringify(card)),
    { tls: ca.server() },
  );
  for (const path of ['/moved', '/']) {
    const args = [secure.url + path, 'hello', '--api-key', 'a-secret'];
    const { code, err } = await send(args, { NODE_EXTRA_CA_CERTS: ca.caFile });
    expect([code, plain.requests.map(({ headers }) => headers['x-api-key'])]).toEqual([1, []]);
    expect(err).toContain(`leads to ${plain.url}, which would get your credential without TLS`);
  }
});
