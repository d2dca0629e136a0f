// Installs the package elsewhere, from `npm pack` and from a git URL, and has each binary proxy a call.
// The tarball holds the working tree, and the git URL the last commit.
import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { weather } from '../examples/agents/weather.js';
import { agentApp } from '../examples/sdk/agent.js';
import { connect } from '../examples/sdk/client.js';
import { listen } from '../examples/servers.js';

const root = new URL('..', import.meta.url);
const scratch = mkdtempSync(join(tmpdir(), 'a2a-gateway-install-'));
const npm = (cwd, ...args) => promisify(execFile)('npm', args, { cwd, timeout: 300_000 });

async function pack() {
  await npm(fileURLToPath(root), 'pack', '--pack-destination', scratch);
  return join(
    scratch,
    readdirSync(scratch).find((name) => name.endsWith('.tgz')),
  );
}

async function install(name, source) {
  const project = join(scratch, name);
  mkdirSync(project);
  writeFileSync(join(project, 'package.json'), '{ "private": true }');
  await npm(project, 'install', '--prefer-offline', '--no-audit', '--no-fund', source);
  const has = (path) => existsSync(join(project, 'node_modules', path));
  for (const path of ['config', 'dashboards', 'deploy/prometheus/alerts.yml', 'docs/runbook.md', 'LICENSE'])
    assert.ok(has(`a2a-gateway/${path}`), `${path} is missing`);
  for (const path of ['a2a-gateway/examples', 'a2a-gateway/test', 'a2a-sdk-v03'])
    assert.ok(!has(path), `${path} was installed`);
  return project;
}

async function proxyACall(project, agentUrl) {
  const args = ['--agent', `weather=${agentUrl}`, '--listen', '127.0.0.1:0', '--admin-listen', '127.0.0.1:0'];
  const gateway = spawn(join(project, 'node_modules/.bin/a2a-gateway'), args, {
    cwd: project,
    // Tracing libraries are loaded only on demand. The agent answers exports with 404, which is enough to load them.
    env: { PATH: process.env.PATH, OTEL_EXPORTER_OTLP_ENDPOINT: agentUrl },
    stdio: ['ignore', 'pipe', 'inherit'],
    timeout: 60_000,
  });
  const exited = once(gateway, 'exit');
  try {
    const { url, adminUrl } = await listening(gateway.stdout);
    const client = await connect(`${url}/agents/weather/`);
    assert.ok(client.card.supportedInterfaces.every((entry) => entry.url.startsWith(url)));
    assert.equal((await client.send('Lisbon')).state, 'completed');
    assert.match(await (await fetch(adminUrl)).text(), /<script/, 'the console is missing');
  } finally {
    gateway.kill('SIGTERM');
    await exited;
  }
  assert.equal(gateway.exitCode, 0);
}

async function listening(stdout) {
  let output = '';
  for await (const line of createInterface({ input: stdout })) {
    if (line.includes('"listening"')) return JSON.parse(line);
    output += `${line}\n`;
  }
  throw new Error(`the gateway ended before it listened:\n${output}`);
}

const agent = await listen((request, response) => app(request, response));
const app = agentApp({ ...weather({ pause() {} }), url: agent.url });

async function check(name, source) {
  try {
    await proxyACall(await install(name, await source), agent.url);
    console.log(`Installed from ${name}: the binary proxied a call.`);
  } catch (error) {
    console.error(`Installed from ${name}: ${error.message}`);
    process.exitCode = 1;
  }
}

await Promise.all([check('tarball', pack()), check('git', `git+${root.href}`)]);
await agent.stop();
rmSync(scratch, { recursive: true, force: true });
