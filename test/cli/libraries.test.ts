import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { sdkAgent, sdkClient } from '../support/agents.js';
import { tempFolder } from '../support/cleanup.js';
import { gatewayProcess } from '../support/gateway.js';
import { collect } from '../support/http.js';
import { collector } from '../support/otlp.js';

const LIBRARIES = {
  grpc: /node_modules\/(@grpc|@bufbuild|@a2a-js)\//,
  kubernetes: /node_modules\/@kubernetes\//,
  mcp: /node_modules\/@modelcontextprotocol\//,
  redis: /node_modules\/ioredis\//,
  tracing: /node_modules\/@opentelemetry\/sdk-node\//,
};

/** Has a process write down each module that it imports or requires. */
function moduleLog() {
  const folder = tempFolder();
  const [hooks, preload, log] = ['hooks.mjs', 'preload.mjs', 'log'].map((name) => join(folder, name));
  const prelude = `import { appendFileSync } from 'node:fs';
    const note = (name) => appendFileSync(${JSON.stringify(log)}, name + '\\n');`;
  writeFileSync(hooks, `${prelude} export const load = (url, context, next) => (note(url), next(url, context));`);
  writeFileSync(
    preload,
    `${prelude} import { createRequire, register } from 'node:module';
    register('./hooks.mjs', import.meta.url);
    process.on('exit', () => note(Object.keys(createRequire(import.meta.url).cache)));`,
  );
  return {
    env: { NODE_OPTIONS: `--import ${pathToFileURL(preload)}` },
    loaded: () => Object.keys(LIBRARIES).filter((name) => LIBRARIES[name].test(readFileSync(log, 'utf8'))),
  };
}

test('a gateway that traces, streams and translates loads no library of gRPC, Kubernetes, MCP or Redis', async () => {
  const [agent, traces] = await Promise.all([sdkAgent({ version: '0.3', bindings: ['grpc', 'jsonrpc'] }), collector()]);
  const { env, loaded } = moduleLog();
  const gw = await gatewayProcess({ tracing: { endpoint: traces.url }, agents: { echo: { url: agent.url } } }, { env });
  const client = await sdkClient(gw.agentUrl('echo'), { version: '1.0', binding: 'rest' });
  await client.send('hi');
  expect(await collect(client.stream('hi'))).not.toEqual([]);
  expect(await gw.metric('translated_requests_total')).toBe(2);
  expect((await fetch(`${gw.url}/mcp`)).status).toBe(404);
  await gw.admin('/api/agents');
  await gw.stop();
  expect(traces.spans).not.toEqual([]);
  expect(loaded()).toEqual(['tracing']);
});

test('a gateway loads those of the features that it uses', async () => {
  const agent = await sdkAgent({ bindings: ['grpc'] });
  const { env, loaded } = moduleLog();
  const gw = await gatewayProcess({ mcp: { enabled: true }, agents: { echo: { url: agent.url } } }, { env });
  await (await sdkClient(gw.agentUrl('echo'))).send('hi');
  expect((await fetch(`${gw.url}/mcp`)).status).toBe(405);
  await gw.stop();
  expect(loaded()).toEqual(['grpc', 'mcp']);
});
