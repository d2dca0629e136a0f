// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the config's own syntax for variables
import { chmodSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { API_KEY_SECURITY, sdkAgent, sdkClient } from '../support/agents.js';
import { builtBinary } from '../support/build.js';
import { tempFolder } from '../support/cleanup.js';
import { freePort, server } from '../support/http.js';
import { launch } from '../support/programs.js';

const ANY_PORT = '127.0.0.1:0';
const PORT_FLAGS = ['--listen', ANY_PORT, '--admin-listen', ANY_PORT];

let binary = '';
let agent = null;

beforeAll(async () => {
  [binary, agent] = await Promise.all([builtBinary(), sdkAgent()]);
}, 150_000);

/** Starts the binary in a folder of its own, which holds `config` as gateway.yaml. */
function start(args, { config, env } = {}) {
  const cwd = tempFolder();
  if (config !== undefined) writeFileSync(join(cwd, 'gateway.yaml'), config);
  return Object.assign(launch(process.execPath, [binary, ...args], { cwd, env: { ...process.env, ...env } }), { cwd });
}

async function run(args, options) {
  const running = start(args, options);
  const code = await running.exited;
  return { code, stdout: running.stdout, stderr: running.stderr, files: readdirSync(running.cwd) };
}

/** The fields of the "listening" line, once the agents have been announced too. */
async function listening(running) {
  await running.prints(/"serving"\}\n/);
  return JSON.parse(/^.*"listening".*$/m.exec(running.stdout)[0]);
}

const configWith = (settings) =>
  stringify({ listen: ANY_PORT, admin: { listen: ANY_PORT }, agents: { echo: { url: agent.url } }, ...settings });

function expectOneLine({ code, stdout, stderr }, ...words) {
  expect({ code, lines: stderr.split('\n') }).toEqual({ code: 1, lines: [expect.any(String), ''] });
  for (const word of words) expect(stderr).toContain(word);
  expect(stdout).not.toContain('listening');
}

test('--version is that of the package, and --help names every command and flag', async () => {
  const [version, help, serveHelp] = await Promise.all([run(['--version']), run(['--help']), run(['serve', '--help'])]);
  expect(version).toMatchObject({ code: 0, stdout: `${JSON.parse(readFileSync('package.json', 'utf8')).version}\n` });
  expect(help.stdout.match(/(?<=^ {2})(serve|check|doctor|keys)\b/gm)).toEqual(['serve', 'check', 'doctor', 'keys']);
  for (const flag of ['--config', '--agent', '--listen', '--admin-listen']) expect(serveHelp.stdout).toContain(flag);
});

test.each([
  ['', 'Pass --agent NAME=URL or --config FILE'],
  ['chekc --config gateway.yaml', '"chekc" is not a command'],
  ['gateway.yaml', 'a file is named with --config'],
  ['--verbose', "unknown option '--verbose'"],
  ['--config nowhere.yaml', 'nowhere.yaml: cannot be read'],
  ['--config gateway.yaml --listen 127.0.0.1:0', 'cannot be used with'],
  ['check --agent http://agent.test/?a=b', '--agent: write NAME=URL'],
  ['check --agent mine=agent.test:9999', '--agent mine: write a URL that starts with http://'],
  ['check --agent mine=http://agent.test --admin-listen 9464', '--admin-listen: write HOST:PORT'],
  ['keys new corp:ann', 'cannot hold ":"'],
  ['keys new', "missing required argument 'consumer'"],
])('`a2a-gateway %s` fails in one line', async (line, words) => {
  expectOneLine(await run(line.split(' ').filter(Boolean)), words);
});

describe('serve', () => {
  test('--agent serves agents and replicas with no file, and logs JSON lines to a pipe', async () => {
    const [twin, old] = [await sdkAgent(), await sdkAgent({ version: '0.3' })];
    const [listen, adminListen] = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
    const agents = ['--agent', `echo=${agent.url}`, `old=${old.url}`, '--agent', `echo=${twin.url}`];
    const running = start([...agents, '--listen', listen, '--admin-listen', adminListen]);
    expect(await listening(running)).toMatchObject({ url: `http://${listen}`, adminUrl: `http://${adminListen}` });

    for (const [name, version] of Object.entries({ echo: '1.0', old: '0.3' })) {
      const [, url] = await running.prints(new RegExp(`"agent":"${name}","url":"([^"]+)","msg":"serving"`));
      const client = await sdkClient(url, { version });
      expect(await client.send('hi')).toMatchObject({ state: 'completed', text: 'echo: hi' });
    }
    const metrics = await (await fetch(`http://${adminListen}/metrics`)).text();
    expect(metrics.match(/^a2a_gateway_agent_up\{.*agent="echo"/gm)).toHaveLength(2);

    expect(await running.stop()).toBe(0);
    const lines = running.stdout.trimEnd().split('\n').map(JSON.parse);
    for (const line of lines) expect(Object.keys(line)).toEqual(expect.arrayContaining(['level', 'time', 'msg']));
    expect(lines.filter(({ method }) => method === 'SendMessage')).toHaveLength(2);
    expect([lines.at(-1).msg, running.stderr]).toEqual(['stopped', '']);
    expect(existsSync(join(running.cwd, '.a2a-gateway'))).toBe(true);
  });

  test('reads a file with a BOM, CRLF and variables, and outlives the reader of its log', async () => {
    const config = `\ufeff${configWith({ agents: { echo: { url: '${AGENT_URL}' } } }).replaceAll('\n', '\r\n')}`;
    const running = start(['serve', '-c', 'gateway.yaml'], { config, env: { AGENT_URL: agent.url } });
    const client = await sdkClient(`${(await listening(running)).url}/agents/echo/`);
    running.child.stdout.destroy();
    expect((await client.send('hi')).state).toBe('completed');
    expect([await running.stop('SIGINT'), running.stderr]).toEqual([0, '']);
  });

  test.each(['--listen', '--admin-listen'])('a taken port for %s says so in one line', async (flag) => {
    const { host } = new URL((await server(() => {})).url);
    const result = await run(['--agent', `echo=${agent.url}`, ...PORT_FLAGS, flag, host]);
    expectOneLine(result, host, 'the port is taken', ` ${flag}`);
  });

  test('a store under a file says so in one line', async () => {
    const config = configWith({ store: { path: 'gateway.yaml/store' } });
    expectOneLine(await run(['--config', 'gateway.yaml'], { config }), 'gateway.yaml/store', 'store.path');
  });

  test.skipIf(process.getuid?.() === 0)('a read-only store says so in one line', async () => {
    const path = tempFolder();
    chmodSync(path, 0o500);
    const config = configWith({ store: { path } });
    expectOneLine(await run(['--config', 'gateway.yaml'], { config }), path, 'store.path');
  });
});

describe('check', () => {
  test('passes the example', async () => {
    const file = resolve('config/example.yaml');
    const stdout = `${file} is valid: 2 agents, 1 consumer, 1 issuer\n`;
    expect(await run(['check', '--config', file])).toEqual({ code: 0, stdout, stderr: '', files: [] });
  });

  test('contacts nothing that the file names', async () => {
    const { url, requests } = await server((_request, response) => response.end());
    const issuers = { corp: { issuer: url, audience: 'agents' } };
    const config = configWith({ agents: { echo: { url } }, issuers, tracing: { endpoint: url } });
    expect((await run(['check', '--config', 'gateway.yaml'], { config })).code).toBe(0);
    expect(requests).toEqual([]);
  });

  test.each(['check', 'serve', 'doctor'])('%s lists every mistake as file:line, key and remedy', async (command) => {
    const config = `listen: 8080\nagents:\n  echo:\n    url: ${agent.url}\n    hartbeat: 4s\nadmin:\n  token: \${NOT_SET}\n`;
    const { stderr, ...rest } = await run([command, '--config', 'gateway.yaml'], { config });
    expect(rest).toEqual({ code: 1, stdout: '', files: ['gateway.yaml'] });
    expect(stderr.trimEnd().split('\n')).toEqual([
      expect.stringMatching(/^gateway.yaml:1: listen: write HOST:PORT/),
      'gateway.yaml:5: agents.echo.hartbeat: unknown key; did you mean "heartbeat"?',
      expect.stringMatching(/^gateway.yaml:7: admin.token: .* NOT_SET is not set; set it/),
    ]);
  });
});

test('doctor exits 0 for an agent that works and 1 for one that does not, in text or JSON', async () => {
  const broken = await server((_request, response) => response.writeHead(500).end());
  const [well, ill] = await Promise.all([
    run(['doctor', '--agent', `echo=${agent.url}`, ...PORT_FLAGS]),
    run(['doctor', '--json', '--agent', `broken=${broken.url}`, ...PORT_FLAGS]),
  ]);
  expect(well).toMatchObject({ code: 0, stdout: expect.stringContaining('echo') });
  expect([ill.code, JSON.stringify(JSON.parse(ill.stdout))]).toEqual([1, expect.stringContaining('broken')]);
});

test('the lines that `keys new` prints admit its key, and no other', async () => {
  // A name that YAML would read as a number.
  const [mine, other] = await Promise.all([run(['keys', 'new', '007']), run(['keys', 'new', '007'])]);
  const keyIn = ({ stdout }) => /a2a_[\w-]{43}/.exec(stdout)[0];
  const lines = mine.stdout.slice(mine.stdout.indexOf('consumers:'));
  expect(mine).toMatchObject({ code: 0, files: [] });
  expect(lines).not.toContain(keyIn(mine));

  const config = configWith({ agents: { echo: { url: agent.url, security: API_KEY_SECURITY } } }) + lines;
  const { url } = await listening(start(['--config', 'gateway.yaml'], { config }));
  const sendWith = async (key) =>
    (await sdkClient(`${url}/agents/echo/`, { headers: { 'x-api-key': key } })).send('hi');
  expect((await sendWith(keyIn(mine))).state).toBe('completed');
  expect(agent.calls().at(-1).headers['x-a2a-gateway-caller']).toBe('007');
  for (const key of [keyIn(other), /sha256:\w+/.exec(lines)[0]]) await expect(sendWith(key)).rejects.toThrow(/401/);
});
