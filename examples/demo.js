// `npm run demo`: the gateway, three sample agents and light traffic.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { program } from 'commander';
import { stringify } from 'yaml';
import { keyOf, startFleet } from './fleet.js';
import { freePort } from './servers.js';

const EXIT_WITH_PARENT = 'data:text/javascript,process.on("disconnect", () => process.exit())';

const options = program
  .name('npm run demo --')
  .option('--port <port>', "the gateway's port; another is picked if it is taken", Number, 8080)
  .option('--admin-port <port>', "the console's port; another is picked if it is taken", Number, 9464)
  .option('--binary <file>', 'the built gateway', fileURLToPath(new URL('../dist/cli/main.js', import.meta.url)))
  .option('--gateway-url <url>', 'start no gateway, and call this one, which has examples/gateway.yaml as its config')
  .option('--host <name>', 'with --gateway-url: the name under which that gateway reaches this machine', '127.0.0.1')
  .parse()
  .opts();

// The SDK reports every notification and every staged failure.
for (const level of ['info', 'warn', 'error']) console[level] = () => {};
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => process.exit(0));
if (process.env.npm_lifecycle_event === 'demo') exitWithNpm();

if (options.gatewayUrl) await runFleetOnly(options.gatewayUrl.replace(/\/$/, ''));
else await runEverything();

/** A signal to npm does not always get this far, but it leaves an orphan, which gets another parent. */
function exitWithNpm() {
  function ancestors() {
    // On Linux, the shell that npm starts may stay in between.
    const parent = process.platform === 'linux' ? readFileSync(`/proc/${process.ppid}/status`, 'utf8') : '';
    return `${process.ppid} ${/^Name:\s+sh$.*^PPid:\s+(\d+)/ms.exec(parent)?.[1]}`;
  }
  const atStart = ancestors();
  setInterval(() => ancestors() !== atStart && process.exit(0), 250);
}

async function runFleetOnly(url) {
  const fleet = await startFleet({ host: options.host });
  console.log(`The sample agents are up. Waiting for the gateway at ${url}`);
  for (const name of Object.keys(fleet.agents)) await answers(`${url}/agents/${name}/.well-known/agent-card.json`);
  console.log('Sending traffic.');
  await fleet.traffic(url);
}

async function runEverything() {
  if (!existsSync(options.binary)) program.error(`${options.binary} does not exist. Run: npm run build`);
  const fleet = await startFleet();
  const listen = `127.0.0.1:${await freePort(options.port)}`;
  const adminListen = `127.0.0.1:${await freePort(options.adminPort)}`;
  const url = `http://${listen}`;
  const files = startGateway({
    listen,
    admin: { listen: adminListen, operators: ['(local)'] },
    store: { path: 'store' },
    ...fleet.config(url),
  });
  await answers(`http://${adminListen}/readyz`);
  console.log(welcome(url, `http://${adminListen}`, files));
  await fleet.traffic(url);
}

function startGateway(config) {
  const folder = mkdtempSync(join(tmpdir(), 'a2a-gateway-demo-'));
  const files = { config: join(folder, 'gateway.yaml'), log: join(folder, 'gateway.log') };
  writeFileSync(files.config, stringify(config));
  const gateway = spawn(process.execPath, ['--import', EXIT_WITH_PARENT, options.binary, '--config', files.config], {
    stdio: ['ignore', openSync(files.log, 'w'), 'inherit', 'ipc'],
  });
  process.on('exit', () => {
    // Its store is about to be deleted, so there is nothing to drain for.
    gateway.kill('SIGKILL');
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  });
  once(gateway, 'exit').then(([code, signal]) => {
    const lastLines = readFileSync(files.log, 'utf8').split('\n').slice(-4).join('\n');
    program.error(`${lastLines}The gateway stopped (${signal ?? `exit code ${code}`}).`);
  });
  return files;
}

async function answers(url) {
  while (!(await fetch(url).catch(() => undefined))?.ok) await sleep(250);
}

function curl(url, method, text, header) {
  const message = { messageId: 'demo-1', role: 'ROLE_USER', parts: [{ text }] };
  const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method, params: { message } });
  const headers = ['Content-Type: application/json', 'A2A-Version: 1.0', header].filter(Boolean);
  return `curl -N ${url} ${headers.map((line) => `-H '${line}'`).join(' ')} -d '${body}'`;
}

function welcome(url, adminUrl, files) {
  return `
The gateway is serving three sample agents, and sample callers are keeping them busy.

  Open the console   ${adminUrl}/
  Metrics            ${adminUrl}/metrics
  Catalog            ${url}/agents
  MCP                ${url}/mcp (with X-API-Key: ${keyOf('analyst')})

  weather            ${url}/agents/weather/    A2A 1.0, public, streams
  travel             ${url}/agents/travel/     A2A 1.0, API key, asks questions
  research           ${url}/agents/research/   A2A 0.3, bearer key, slow, sometimes fails

  Config             ${files.config} (edit it and the gateway reloads)
  Log                ${files.log}

For a tree of tasks, open a failed one of research, which calls travel, which calls weather:

  ${adminUrl}/#/tasks?agent=research&state=failed

Stream a forecast:

  ${curl(`${url}/agents/weather/`, 'SendStreamingMessage', 'Lisbon')}

Start a booking, then leave out the key and find the refusal in the console:

  ${curl(`${url}/agents/travel/`, 'SendMessage', 'A trip to Osaka', `X-API-Key: ${keyOf('booking-app')}`)}

Press Ctrl-C to stop.`;
}
