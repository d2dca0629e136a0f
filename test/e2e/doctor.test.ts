import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { fileOf, legacyCard, NEEDS_KEY } from '../cards/support.js';
import { sdkAgent } from '../support/agents.js';
import { builtBinary } from '../support/build.js';
import { tempFolder } from '../support/cleanup.js';
import { gateway } from '../support/gateway.js';
import { freePort } from '../support/http.js';
import { launch } from '../support/programs.js';
import { agentWith, CONSUMERS, send } from './cards/support.js';

async function doctor(...args) {
  const cwd = tempFolder();
  const run = launch(process.execPath, [await builtBinary(), 'doctor', ...args], { cwd });
  return { code: await run.exited, stdout: run.stdout, stderr: run.stderr, cwd };
}

test('with --agent it describes a working agent, starts no task and leaves no store behind', async () => {
  const agent = await sdkAgent();
  const { code, stdout, stderr, cwd } = await doctor('--agent', `mine=${agent.url}`);
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(stdout.replaceAll(agent.url, 'AGENT').split('\n\n')[0]).toBe(`✔ Agent mine
  Clients use  http://127.0.0.1:8080/agents/mine/
  Upstream     AGENT is listening
  Card         "Echo" 1.0.0, from AGENT/.well-known/agent-card.json
  Speaks       A2A 1.0 over JSONRPC and HTTP+JSON
  Translated   0.3 JSONRPC → 1.0 JSONRPC
               0.3 HTTP+JSON → 1.0 JSONRPC
  Calls go to  AGENT/a2a/jsonrpc (JSONRPC)
               AGENT/a2a/rest (HTTP+JSON)
  Rewritten    AGENT/a2a/jsonrpc → http://127.0.0.1:8080/agents/mine/
               AGENT/a2a/rest → http://127.0.0.1:8080/agents/mine/rest
  Auth         Public: no credential is needed.`);
  expect(stdout).toMatch(/✔ Checked 1 agent: no errors, no warnings\n$/);
  expect(agent.turns).toEqual([]);
  expect(existsSync(join(cwd, '.a2a-gateway'))).toBe(false);
});

test('an error comes with its remedy and exit code 1, and text from a card cannot steer the terminal', async () => {
  const odd = await agentWith(legacyCard({ name: 'A\u001b[2J\n✔ Agent fake' }));
  const down = `http://127.0.0.1:${await freePort()}`;
  const { code, stdout } = await doctor('--agent', `down=${down}`, '--agent', `odd=${odd.url}`);
  expect(code).toBe(1);
  expect(stdout).toMatch(/✖ Agent down[^✔]*Error +\S+ cannot be reached \(.*ECONNREFUSED.*\n +Remedy +Start the agent/);
  expect(stdout).toContain('"A\\u001b[2J\\u000a✔ Agent fake"');
  expect(stdout).toContain('Checked 2 agents: 1 error, no warnings');
});

test("beside a running gateway it reads that gateway's store, and changes nothing", async () => {
  const [opened, fresh] = [await agentWith(legacyCard(NEEDS_KEY)), await agentWith(legacyCard(NEEDS_KEY))];
  const config = { consumers: CONSUMERS, agents: { opened: { url: opened.url } } };
  const gw = await gateway(config);
  opened.card = legacyCard();
  const path = join(gw.folder, 'store');
  const before = readFileSync(join(path, 'data.mdb'));

  const agents = { ...config.agents, fresh: { url: fresh.url } };
  const file = fileOf({ ...config, listen: `127.0.0.1:${gw.port}`, store: { path }, agents });
  const { code, stdout } = await doctor('--config', file, '--json');
  const report = JSON.parse(stdout);
  expect(code).toBe(0);
  expect(report).toMatchObject({ ok: true, errors: 0, store: { kind: 'embedded', location: path, exists: true } });
  expect(report.agents[0].auth).toBe('Needs an API key in the X-API-Key header.');
  expect(report.agents[0].findings[0].message).toContain('admits anonymous callers');
  expect(readFileSync(join(path, 'data.mdb')).equals(before)).toBe(true);
  expect((await send(gw.agentUrl('opened'))).status).toBe(401);
});
