import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { beforeAll, describe, expect, it } from 'vitest';
import { grpcEndpoints } from '../../../src/cards/grpc-address.js';
import { plainCard, scriptedAgent, sdkAgent, sdkClient } from '../../support/agents.js';
import { builtBinary } from '../../support/build.js';
import { tempFolder } from '../../support/cleanup.js';
import { gateway } from '../../support/gateway.js';
import { grpcGateway } from '../../support/grpc.js';
import { freePort, rpc } from '../../support/http.js';

let [modern, legacy] = [null, null];
beforeAll(async () => {
  modern = await sdkAgent({ bindings: ['grpc'] });
  legacy = await sdkAgent({ version: '0.3', bindings: ['grpc'] });
});

const cardOf = async (gw, name, headers) =>
  (await fetch(`${gw.agentUrl(name)}.well-known/agent-card.json`, { headers })).json();
const MODERN = { 'a2a-version': '1.0' };
const grpcOf = ({ supportedInterfaces }) =>
  supportedInterfaces.filter(({ protocolBinding }) => protocolBinding === 'GRPC');

describe('a published card', () => {
  it("lists gRPC as host:port, with the agent's own interface first", async () => {
    const entry = { url: 'agent:9', protocolBinding: 'GRPC', protocolVersion: '1.0', tenant: 'acme' };
    const gw = await grpcGateway({
      grpc: { publicAddress: 'grpc.example.com:443' },
      agents: {
        modern: { url: modern.url },
        legacy: { url: legacy.url, host: 'old.example.com' },
        unhosted: { url: legacy.url },
        tenant: {
          url: (await scriptedAgent(() => {}, { supportedInterfaces: [entry] })).url,
          translate: false,
          health: { interval: '0s' },
        },
      },
    });
    const own = { url: 'grpc.example.com:443', protocolBinding: 'GRPC', protocolVersion: '1.0' };
    const card = await cardOf(gw, 'modern', MODERN);
    expect(card.supportedInterfaces[0]).toEqual({ ...own, tenant: 'modern' });
    expect(grpcOf(card)).toHaveLength(1);
    expect((await cardOf(gw, 'tenant', MODERN)).supportedInterfaces).toEqual([{ ...own, tenant: 'tenant/acme' }]);
    expect(await cardOf(gw, 'legacy')).toMatchObject({ url: 'old.example.com:443', preferredTransport: 'GRPC' });
    expect(grpcOf(await cardOf(gw, 'legacy', MODERN)).map(({ url }) => url)).toEqual(['old.example.com:443', own.url]);
    const unhosted = await cardOf(gw, 'unhosted');
    expect(unhosted).toMatchObject({ url: gw.agentUrl('unhosted'), preferredTransport: 'JSONRPC' });
    expect(JSON.stringify(unhosted)).not.toContain(legacy.grpc.address);
    const { translated } = await gw.admin('/api/agents/modern');
    expect(translated.map((pair) => pair.split(' →')[0])).not.toContain('0.3 GRPC');
  });

  it('lists no gRPC without a listener, and its agent is served over JSON', async () => {
    const gw = await gateway({
      agents: { modern: { url: modern.url }, untranslated: { url: modern.url, translate: false } },
    });
    expect(grpcOf(await cardOf(gw, 'modern', MODERN))).toEqual([]);
    expect(await (await sdkClient(gw.agentUrl('modern'), { version: '0.3' })).send('hi')).toMatchObject({
      text: 'echo: hi',
    });
    expect(JSON.stringify(await cardOf(gw, 'untranslated'))).toMatch(/only gRPC.*grpc\.listen/);
  });

  it('names the port that was bound, and takes a new publicAddress on reload', async () => {
    const config = (grpc) => ({ grpc: { listen: '127.0.0.1:0', ...grpc }, agents: { modern: { url: modern.url } } });
    const gw = await gateway(config());
    expect((await (await sdkClient(gw.agentUrl('modern'), { binding: 'grpc' })).send('hi')).state).toBe('completed');
    await gw.reload(config({ publicAddress: '[::1]:9' }));
    await expect.poll(async () => grpcOf(await cardOf(gw, 'modern', MODERN))[0].url).toBe('[::1]:9');
  });
});

it.each([
  ['elsewhere:9000', undefined, 'http://a:80', 'grpc://a:9000'],
  ['dns:///elsewhere:9000', undefined, 'http://[::1]:80', 'grpc://[::1]:9000'],
  ['https://elsewhere:9000/a2a/grpc', undefined, 'http://a', 'grpcs://a:9000'],
  ['http://elsewhere:9000', undefined, 'https://a', 'grpcs://a:9000'],
  ['https://elsewhere/a2a/grpc', undefined, 'http://a:8000', 'grpc://a:8000'],
  ['elsewhere:9000', ':7', 'https://a', 'grpcs://a:7'],
  ['elsewhere:9000', 'grpc://b:7', 'https://a', 'grpc://b:7'],
  ['elsewhere:9000', 'https://b', 'http://a:8000', 'grpcs://b:443'],
])('a card that says %s, with endpoints.grpc %s and url %s, leads to %s', (stated, grpc, url, origin) => {
  const { endpointOf } = grpcEndpoints(stated, { settings: { endpoints: { grpc }, tls: {} } });
  expect(endpointOf({ base: new URL(url) }).origin).toBe(origin);
});

it("takes no port from a card that names the gateway's own listener", async () => {
  let address = '';
  const agent = await scriptedAgent(
    () => {},
    (url) => ({
      ...plainCard(url),
      supportedInterfaces: [{ url: address, protocolBinding: 'GRPC', protocolVersion: '1.0' }],
    }),
  );
  address = `agent:${await freePort()}`;
  const listen = address.replace('agent', '127.0.0.1');
  const gw = await gateway({ grpc: { listen }, agents: { echo: { url: agent.url, health: { interval: '0s' } } } });
  expect((await rpc(gw.agentUrl('echo'), 'GetTask', { id: 'task' })).status).toBe(502);
  expect(await gw.metric('requests_total', { binding: 'grpc' })).toBeFalsy();
  expect(JSON.stringify(gw.logs)).toContain("is the gateway's own");
});

describe('the binary', () => {
  it('has doctor ask an agent over gRPC', async () => {
    const file = join(tempFolder(), 'gateway.json');
    const agents = { good: { url: legacy.url }, bad: { url: modern.url, endpoints: { grpc: modern.url } } };
    writeFileSync(file, JSON.stringify({ grpc: { listen: '127.0.0.1:9' }, store: { path: tempFolder() }, agents }));
    const before = legacy.grpc.calls.length;
    const run = promisify(execFile)(process.execPath, [await builtBinary(), 'doctor', '--config', file]);
    const { stdout } = await run.catch((error) => error);
    expect(legacy.grpc.calls.length).toBeGreaterThan(before);
    expect(stdout).toContain(`grpc://${legacy.grpc.address} (GRPC)`);
    expect(stdout).toMatch(/does\s+not\s+answer\s+as\s+a\s+gRPC\s+server/);
    expect(stdout).toMatch(/127\.0\.0\.1:9\b/);
  });
});
