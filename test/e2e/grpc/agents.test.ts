import { once } from 'node:events';
import { afterEach, expect, it, vi } from 'vitest';
import { scriptedAgent, sdkAgent, sdkClient } from '../../support/agents.js';
import { behindProxy, forwardProxy } from '../../support/forward-proxy.js';
import { gatewayProcess } from '../../support/gateway.js';
import { field, framed, grpcGateway, rawClient, rawGrpcServer } from '../../support/grpc.js';
import { rpc } from '../../support/http.js';

const SEND = '/lf.a2a.v1.A2AService/SendMessage';
const sendOf = (parts) => framed(field(2, field(1, 'm'), parts));
const hello = sendOf(field(5, field(1, 'hi')));
const answer = ({ start, stream, end }, parts = '') => {
  start();
  stream.write(framed(field(2, field(1, 'reply'), [32, 2], parts)));
  end();
};

afterEach(() => {
  vi.unstubAllEnvs();
  vi.useRealTimers();
});

async function replicaOf({ address }) {
  const entry = { url: address, protocolBinding: 'GRPC', protocolVersion: '1.0' };
  return (await scriptedAgent(() => {}, { supportedInterfaces: [entry] })).url;
}

it('reaches a gRPC agent through the outbound proxy', async () => {
  const [proxy, agent] = [await forwardProxy(), await sdkAgent({ bindings: ['grpc'] })];
  vi.stubEnv('http_proxy', proxy.url);
  const gw = await grpcGateway({ agents: { far: { url: behindProxy(agent.url, 'far'), proxy: true } } });
  expect(await (await sdkClient(gw.agentUrl('far'))).send('hi')).toMatchObject({ text: 'echo: hi' });
  expect(proxy.tunnels).toContain(new URL(behindProxy(`http://${agent.grpc.address}`, 'far')).host);
});

it('ejects a replica whose gRPC calls fail, though it passes its health check', async () => {
  const [bad, good] = [
    await rawGrpcServer(({ end }) => end({ 'grpc-status': 14 }), { takesProbes: true }),
    await rawGrpcServer(answer),
  ];
  const gw = await grpcGateway({ agents: { echo: { url: [await replicaOf(bad), await replicaOf(good)] } } });
  const raw = rawClient(gw.grpcPort);
  async function tenInARow() {
    for (let n = 0; n < 10; n++) if ((await raw.call(SEND, hello)).status !== 'OK') return false;
    return true;
  }
  await vi.waitUntil(tenInARow, { timeout: 10_000, interval: 10 });
  expect(JSON.stringify(gw.logs)).toContain('a probe was answered with error');
});

it('pings an agent that is silent in a call', async () => {
  const agent = await rawGrpcServer(() => {});
  const gw = await grpcGateway({ agents: { echo: { url: await replicaOf(agent), health: { interval: '0s' } } } });
  // A session's timeout is out of the reach of fake timers.
  const probe = rawClient(Number(agent.address.split(':')[1])).session;
  const sessions = Object.getPrototypeOf(Object.getPrototypeOf(probe));
  const { setTimeout } = sessions;
  const shortened = vi.spyOn(sessions, 'setTimeout').mockImplementation(function (ms) {
    setTimeout.call(this, ms > 300_000 ? 50 : ms);
  });
  const reply = rawClient(gw.grpcPort).call(SEND, hello);
  const call = await vi.waitUntil(() => agent.calls[0], { timeout: 10_000 });
  await once(call.stream.session, 'ping');
  shortened.mockRestore();
  answer(call);
  expect((await reply).status).toBe('OK');
});

it('holds many messages of tiny fields at once in a small heap, and translates a reply of two million', async () => {
  const CALLS = 16;
  const data = field(5, field(4, field(6, Buffer.alloc(4_000_000, field(1, field(5))))));
  const agent = await rawGrpcServer((call) => {
    if (agent.calls.length === CALLS) for (const held of agent.calls) answer(held);
    if (agent.calls.length > CALLS) answer(call, data);
  });
  const config = { overload: { maxEventLoopDelay: '0s' }, agents: { echo: { url: await replicaOf(agent) } } };
  const gw = await grpcGateway(config, (it) =>
    gatewayProcess(it, { env: { NODE_OPTIONS: '--max-old-space-size=128' } }),
  );
  const raw = rawClient(gw.grpcPort);
  const parts = Buffer.alloc(400_000, field(5));
  const replies = await Promise.all(Array.from({ length: CALLS }, () => raw.call(SEND, sendOf(parts))));
  expect(new Set(replies.map(({ status }) => status))).toEqual(new Set(['OK']));
  const message = { messageId: 'm', role: 'ROLE_USER', parts: [{ text: 'hi' }] };
  const { result } = await (await rpc(gw.agentUrl('echo'), 'SendMessage', { message })).json();
  expect(result.message.parts[0].data).toHaveLength(1_000_000);
}, 60_000);
