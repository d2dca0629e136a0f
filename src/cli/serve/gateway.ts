import { once } from 'node:events';
import type { AddressInfo, ListenOptions, Server } from 'node:net';
import { loadGrpc } from '../../a2a/codecs.js';
import { createAdminServer } from '../../admin/server.js';
import { holderOf } from '../../auth/admin-token.js';
import { callerIdOf } from '../../auth/credential.js';
import type { Settings } from '../../config/settings.js';
import { agentCanceler } from '../../pipeline/own-requests/background-requests.js';
import { drain } from '../../server/drain.js';
import type { GrpcListener } from '../../server/grpc/listener.js';
import { createListener, limitConnections } from '../../server/listener.js';
import { RequestHandler } from '../../server/request-handler.js';
import { readOrigin } from '../../server/request-info.js';
import type { Log } from '../../telemetry/log/log.js';
import { boundPorts } from '../../upstream/connections/address-guard.js';
import { messageOf, runLogged } from '../../util/logger.js';
import { hostAndPort, listenerUrl } from '../../util/url.js';
import { watchStart } from './readiness.js';
import { reloader } from './reload.js';
import { type GatewayServices, startServices } from './services.js';

const LISTEN_ERRORS: Record<string, string> = {
  EADDRINUSE: 'the port is taken. Stop what is using it, or choose another',
  EACCES: 'this user may not use the port. Choose one above 1023',
  EADDRNOTAVAIL: 'this machine has no such address. Choose one of its own, or 0.0.0.0',
  ENOTFOUND: 'the host name is unknown. Choose an address of this machine',
};
const BACKLOG = 4096;

interface Gateway {
  readonly url: string;
  readonly adminUrl: string;
  /** Resolves once every card has been tried. */
  readonly ready: Promise<void>;
  /** Resolves to whether the config was accepted. One that is not leaves the old one serving. */
  reload(load: () => Settings): Promise<boolean>;
  stop(): Promise<void>;
}

/** Rejects with one line that names the cause, having closed whatever it opened. */
export async function startGateway(settings: Settings, log: Log): Promise<Gateway> {
  const services = await startServices(settings, log);
  const { registry, ledger, push, telemetry, history, shares } = services;
  const handler = new RequestHandler(() => registry.current, services);
  const closers: (() => unknown)[] = [services.close];
  const close = async () => {
    for (const closer of closers.splice(0)) await closer();
  };
  let url = '';

  try {
    const first = await registry.compile(settings);
    const discover = await services.discovery.prepare(settings);
    services.included.follow(settings);
    // A closure would keep the first snapshot in memory for as long as the gateway runs.
    const applied = runLogged(log, 'starting the agents', registry.apply.bind(registry, first));
    discover();
    services.discovery.holdReadiness();
    const hasStarted = watchStart(registry);
    const ready = Promise.all([applied, registry.sources.listed()]).then(() => registry.cardsTried());
    const isReady = () => hasStarted() && !handler.closing;
    await services.usage.start();
    await services.operator.start();
    const data = await createListener(settings, handler, log);
    const admin = await createAdminServer({
      settings: () => registry.current.settings,
      isReady,
      scrape: (accept) => telemetry.scrape(accept),
      ledger,
      history,
      usage: services.usage,
      shares,
      callerId: (name) => callerIdOf(name, registry.current.settings),
      deliveries: (agent, taskId) => push.deliveries(agent, taskId),
      configSources: () => registry.sources.statuses(),
      keyLastUsed: (digest) => services.keyUsage.lastUsed(digest),
      agents: () => registry.current.agents,
      audit: services.operator.audit,
      overrides: services.operator.overrides,
      cancelTask: agentCanceler(() => registry.current, shares),
      holderOf: (token, selectors, address) => holderOf(token, selectors, registry.current.verifiers, address),
      addressOf: (request) => readOrigin(request, registry.current).address,
      publicRoot: () => registry.current.settings.publicUrl ?? url,
      log,
    });
    shares.connections.watch(data.server);
    limitConnections(admin.server, shares.adminConnections);
    closers.unshift(() => data.server.close());
    closers.push(() => admin.close());
    const port = await listen(data, settings.listen, '`listen` or --listen');
    url = listenerUrl(settings.tls !== undefined, settings.listen.host, port);
    const grpc = settings.grpc && (await startGrpc(services, settings.grpc.listen, port, isReady));
    closers.unshift(() => grpc?.close());
    const adminPort = await listen(admin, settings.admin.listen, '`admin.listen` or --admin-listen');
    const adminUrl = listenerUrl(false, settings.admin.listen.host, adminPort);
    ledger.start();
    services.capacity.start();
    push.start();
    const grpcAddress = settings.grpc && hostAndPort(settings.grpc.listen.host, registry.grpcPort);
    log.info({ url, adminUrl, grpcAddress }, 'listening');

    const drainAll = (latest: Settings) => Promise.all([drain(data.server, handler, latest), grpc?.drain(latest)]);
    let stopping: Promise<void> | undefined;
    return {
      url,
      adminUrl,
      ready,
      reload: reloader(services, handler, data.server, grpc?.server, log),
      stop: () => (stopping ??= drainAll(registry.current.settings).then(close)),
    };
  } catch (error) {
    await close();
    throw error;
  }
}

async function startGrpc(
  services: GatewayServices,
  at: Settings['listen'],
  dataPort: number,
  isReady: () => boolean,
): Promise<GrpcListener> {
  const { registry } = services;
  const [{ GrpcListener }] = await Promise.all([import('../../server/grpc/listener.js'), loadGrpc()]);
  const grpc = new GrpcListener(() => registry.current, services, dataPort, isReady);
  const { server } = grpc;
  const app = { server, listen: (options: ListenOptions) => once(server.listen(options), 'listening') };
  registry.grpcPort = await listen(app, at, '`grpc.listen`');
  return grpc;
}

interface App {
  readonly server: Server;
  listen(options: Settings['listen'] & { backlog: number }): Promise<unknown>;
}

/** Resolves to the port listened on. `setting` names where the address came from. */
async function listen(app: App, at: Settings['listen'], setting: string): Promise<number> {
  try {
    await app.listen({ ...at, backlog: BACKLOG });
  } catch (error) {
    const cause =
      LISTEN_ERRORS[String((error as NodeJS.ErrnoException).code)] ?? `${messageOf(error)}. Choose another address`;
    throw new Error(`Cannot listen on ${hostAndPort(at.host, at.port)}: ${cause} with ${setting}.`);
  }
  const { port } = app.server.address() as AddressInfo;
  boundPorts.add(port);
  app.server.once('close', () => boundPorts.delete(port));
  return port;
}
