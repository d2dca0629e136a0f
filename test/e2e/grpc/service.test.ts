import { once } from 'node:events';
import { describe, expect, it } from 'vitest';
import { scriptedAgent, sdkAgent, sdkClient } from '../../support/agents.js';
import { testCa } from '../../support/certificates.js';
import { field, framed, grpcGateway, rawClient, rawGrpcServer } from '../../support/grpc.js';
import { collect } from '../../support/http.js';

const HEALTH = '/grpc.health.v1.Health/';
const SEND = '/lf.a2a.v1.A2AService/SendMessage';
const [SERVING, NOT_SERVING] = [1, 2];
const hello = framed(field(2, field(1, 'm'), field(5, field(1, 'hi'))));
const serving = (status) => framed(Buffer.from([8, status]));
const reasonless = ({ start, stream, end }) => {
  start();
  stream.write(framed(field(2, field(1, 'reply'))));
  end();
};

async function replicaOf(grpc) {
  const entry = { url: grpc.address, protocolBinding: 'GRPC', protocolVersion: '1.0' };
  return (await scriptedAgent(() => {}, { supportedInterfaces: [entry] })).url;
}

describe('the gRPC listener', () => {
  it('answers health checks and pings, then says GOAWAY and lets a stream finish', async () => {
    const agent = await sdkAgent({ bindings: ['grpc'] });
    const gw = await grpcGateway({ drainTimeout: '30s', agents: { echo: { url: agent.url } } });
    const raw = rawClient(gw.grpcPort);
    const check = (service) => raw.call(`${HEALTH}Check`, framed(field(1, service)));
    await expect.poll(() => check('')).toMatchObject({ status: 'OK', body: serving(SERVING) });
    expect(await check('a2a.v1.A2AService')).toMatchObject({ body: serving(SERVING) });
    expect((await check('other')).status).toBe('NOT_FOUND');
    expect(await new Promise((resolve) => raw.session.ping(resolve))).toBeNull();

    const watch = raw.open(`${HEALTH}Watch`);
    await once(watch.stream.end(framed(Buffer.alloc(0))), 'readable');
    const stream = (await sdkClient(gw.agentUrl('echo'), { binding: 'grpc' })).stream('hold');
    const { taskId } = (await stream.next()).value;
    const goaway = once(raw.session, 'goaway');
    const stopped = gw.stop();
    expect((await watch.reply()).body).toEqual(Buffer.concat([serving(SERVING), serving(NOT_SERVING)]));
    expect((await goaway)[0]).toBe(0);
    agent.release(taskId);
    expect((await collect(stream)).at(-1).state).toBe('completed');
    await stopped;
  });

  it('ends a stream that outlasts drainTimeout with a status', async () => {
    const agent = await sdkAgent({ bindings: ['grpc'] });
    const gw = await grpcGateway({ agents: { echo: { url: agent.url } } });
    const stream = (await sdkClient(gw.agentUrl('echo'), { binding: 'grpc' })).stream('hold');
    await stream.next();
    await Promise.all([gw.stop(), expect(collect(stream)).rejects.toThrow(/14 .*shutting down/)]);
  });

  it.each(['1.0', '0.3'])('serves %s with TLS on both sides, to a caller known by its certificate', async (version) => {
    const authority = testCa();
    const own = authority.server(['IP:127.0.0.1', 'DNS:localhost']);
    const agent = await sdkAgent({ version, bindings: ['grpc'], tls: own });
    const security = { schemes: { cert: { type: 'mutualTLS' } } };
    const gw = await grpcGateway({
      tls: { cert: own.certFile, key: own.keyFile, clientCa: authority.caFile },
      grpc: {},
      consumers: { app: { certificates: ['CN=app'] } },
      agents: { echo: { url: agent.url, host: 'localhost', tls: { ca: authority.caFile }, security } },
    });
    const { Agent } = await import('undici');
    const dispatcher = new Agent({ connect: { ca: authority.ca } });
    const url = `https://localhost:${gw.port}/agents/echo/`;
    const connect = (tls) =>
      sdkClient(url, { version, binding: 'grpc', dispatcher, tls: { ca: authority.ca, ...tls } });
    expect(await (await connect(authority.client('app'))).send('hi')).toMatchObject({ text: 'echo: hi' });
    expect(agent.turns[0].headers['x-a2a-gateway-caller']).toBe('app');
    await expect((await connect()).send('hi')).rejects.toThrow(/16/);
    await dispatcher.destroy();
  });
});

describe('an agent that offers only gRPC', () => {
  it('is asked about a task that its caller left', async () => {
    const agent = await sdkAgent({ bindings: ['grpc'] });
    const gw = await grpcGateway({ agents: { echo: { url: agent.url, tasks: { followUp: '100ms' } } } });
    const { taskId } = await (await sdkClient(gw.agentUrl('echo'), { binding: 'grpc' })).send('hold', { wait: false });
    agent.release(taskId);
    await expect.poll(() => gw.metric('tasks_finished_total', { agent: 'echo', state: 'completed' })).toBe(1);
  });

  it('is balanced by its health service and its gRPC port, though its cards are served', async () => {
    const [a, b] = [await rawGrpcServer(reasonless), await rawGrpcServer(reasonless)];
    a.health = NOT_SERVING;
    const gw = await grpcGateway({
      agents: { echo: { url: [await replicaOf(a), await replicaOf(b)], health: { interval: '100ms' } } },
    });
    const problems = () => gw.logs.filter(({ msg }) => msg === 'replica is down').map(({ problem }) => problem);
    await expect.poll(problems).toEqual([expect.stringContaining('NOT_SERVING')]);
    const raw = rawClient(gw.grpcPort);
    for (let n = 0; n < 4; n++) await raw.call(SEND, hello);
    expect([a.calls.length, b.calls.length]).toEqual([0, 4]);
    a.health = SERVING;
    b.stop();
    await expect.poll(() => problems().length).toBe(2);
    await expect.poll(async () => (await raw.call(SEND, hello)).status).toBe('OK');
  });

  it('gets another connection when one is full, and after a GOAWAY', async () => {
    const grpc = await rawGrpcServer(() => {}, { maxConcurrentStreams: 2 });
    const url = (await scriptedAgent(() => {})).url;
    const gw = await grpcGateway({
      agents: { echo: { url, endpoints: { grpc: grpc.address }, health: { interval: '0s' } } },
    });
    const raw = rawClient(gw.grpcPort);
    const replies = [1, 2, 3].map(() => raw.call(SEND, hello));
    await expect.poll(() => grpc.calls.length).toBe(3);
    expect(grpc.sessions).toHaveLength(2);
    // The ping's answer shows that the GOAWAY before it has been read.
    const [, roomy] = grpc.sessions;
    roomy.goaway();
    await new Promise((resolve) => roomy.ping(resolve));
    replies.push(raw.call(SEND, hello));
    await expect.poll(() => grpc.calls.length).toBe(4);
    expect(grpc.sessions).toHaveLength(3);
    grpc.calls.forEach(reasonless);
    expect((await Promise.all(replies)).map(({ status }) => status)).toEqual(['OK', 'OK', 'OK', 'OK']);
  });

  it('is said not to have got a call when its port speaks no gRPC', async () => {
    const { url } = await scriptedAgent(() => {});
    const gw = await grpcGateway({ agents: { echo: { url, endpoints: { grpc: url } } } });
    expect(await rawClient(gw.grpcPort).call(SEND, hello)).toMatchObject({
      status: 'UNAVAILABLE',
      message: expect.stringContaining('did not get'),
    });
    await expect.poll(() => JSON.stringify(gw.logs)).toContain('check endpoints.grpc');
  });
});
