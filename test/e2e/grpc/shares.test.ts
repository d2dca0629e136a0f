import { once } from 'node:events';
import { expect, it, onTestFinished, vi } from 'vitest';
import { API_KEY_SECURITY, scriptedAgent, sdkAgent, sdkClient } from '../../support/agents.js';
import { consumersNamed, keyOf } from '../../support/fleet.js';
import { field, framed, grpcGateway, rawClient } from '../../support/grpc.js';
import { collector } from '../../support/otlp.js';

const SEND = '/lf.a2a.v1.A2AService/SendMessage';
const send = (text) =>
  framed(Buffer.concat([field(1, 'echo'), field(2, field(1, 'm'), [32, 1], field(5, field(1, text)))]));

async function site(config) {
  const { url } = await scriptedAgent(({ result }) =>
    result({ message: { messageId: 'r', role: 'ROLE_AGENT', parts: [] } }),
  );
  return grpcGateway({
    consumers: consumersNamed('ann', 'bob'),
    agents: { echo: { url, security: API_KEY_SECURITY } },
    ...config,
  });
}

it("counts a gRPC upload against its caller's part of the buffers", async () => {
  const gw = await site({ overload: { maxBufferedBytes: '1MiB', maxEventLoopDelay: '0s' } });
  const raw = rawClient(gw.grpcPort);
  const refused = await raw.call(SEND, send('x'.repeat(2 ** 21)), { 'x-api-key': keyOf('ann') });
  expect(refused).toMatchObject({ status: 'UNAVAILABLE', message: expect.stringContaining('overloaded') });
  // What the refused call held is free again.
  expect((await raw.call(SEND, send('x'.repeat(2 ** 19)), { 'x-api-key': keyOf('ann') })).status).toBe('OK');
});

it("closes the heaviest holder's idle gRPC connections past maxConnections", async () => {
  const gw = await site({ overload: { maxConnections: 16, maxEventLoopDelay: '0s' } });
  const bob = rawClient(gw.grpcPort);
  await bob.call(SEND, send('hi'), { 'x-api-key': keyOf('bob') });
  const anns = [];
  while (anns.length < 24) {
    anns.push(rawClient(gw.grpcPort));
    expect((await anns.at(-1).call(SEND, send('hi'), { 'x-api-key': keyOf('ann') })).status).toBe('OK');
  }
  await expect.poll(() => anns.filter(({ session }) => !session.destroyed).length).toBeLessThan(16);
  expect((await bob.call(SEND, send('hi'), { 'x-api-key': keyOf('bob') })).status).toBe('OK');
});

it("pings a caller's quiet connection", async () => {
  const gw = await site();
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'], shouldAdvanceTime: true });
  onTestFinished(() => vi.useRealTimers());
  const raw = rawClient(gw.grpcPort);
  await raw.call(SEND, send('hi'));
  const pinged = once(raw.session, 'ping');
  vi.advanceTimersByTime(30_000);
  expect((await pinged)[0]).toHaveLength(8);
});

it("continues a caller's trace through a gRPC call", async () => {
  const [traces, agent] = [await collector(), await sdkAgent({ bindings: ['grpc'] })];
  const gw = await grpcGateway({ tracing: { endpoint: traces.url }, agents: { echo: { url: agent.url } } });
  const traceId = '1'.repeat(32);
  const headers = { traceparent: `00-${traceId}-${'2'.repeat(16)}-01` };
  const { taskId } = await (await sdkClient(gw.agentUrl('echo'), { binding: 'grpc', headers })).send('hi');
  await gw.stop();
  const span = traces.spans.find(({ attributes }) => attributes['a2a_gateway.binding'] === 'grpc');
  expect(span).toMatchObject({ traceId, attributes: { 'a2a.task.id': taskId } });
  expect(agent.turns[0].headers.traceparent).toMatch(new RegExp(`^00-${traceId}-(?!2{16})`));
});
