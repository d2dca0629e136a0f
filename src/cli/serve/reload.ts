import type { Server } from 'node:http';
import type { Server as NetServer } from 'node:net';
import { Server as TlsServer } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { withoutLostKeys } from '../../config/load.js';
import type { Settings } from '../../config/settings.js';
import { readTls } from '../../server/listener.js';
import type { RequestHandler } from '../../server/request-handler.js';
import type { Log } from '../../telemetry/log/log.js';
import { messageOf, runLogged } from '../../util/logger.js';
import type { GatewayServices } from './services.js';

/** What is read only at start-up, by the name under which a change to it is reported. */
const READ_ONCE: Record<string, (settings: Settings) => unknown> = {
  listen: ({ listen }) => listen,
  'admin.listen': ({ admin }) => admin.listen,
  'grpc.listen': ({ grpc }) => grpc?.listen,
  store: ({ store }) => store,
  tracing: ({ tracing }) => tracing,
  tls: ({ tls }) => tls !== undefined,
};

/** A reloaded config with the running values of the settings that need a restart, and the names of those it changed. */
function keepRestartSettings(running: Settings, next: Settings): { settings: Settings; ignored: string[] } {
  const changed = Object.entries(READ_ONCE).filter(([, read]) => !isDeepStrictEqual(read(running), read(next)));
  const ignored = changed.map(([name]) => name);
  const { listen, store, tracing } = running;
  const admin = { ...next.admin, listen: running.admin.listen };
  const tls = ignored.includes('tls') ? running.tls : next.tls;
  const grpc = ignored.includes('grpc.listen') ? running.grpc : next.grpc;
  return { settings: { ...next, listen, admin, grpc, store, tracing, tls }, ignored };
}

/** Reloads run one at a time. Each builds the next snapshot whole before it changes anything. */
export function reloader(
  services: GatewayServices,
  handler: RequestHandler,
  server: Server,
  grpcServer: NetServer | undefined,
  log: Log,
) {
  const { registry, telemetry, history } = services;
  const oneAtATime = pLimit(1);

  async function swap(loaded: Settings): Promise<void> {
    const { settings, ignored } = keepRestartSettings(registry.current.settings, loaded);
    const discover = await services.discovery.prepare(settings);
    const next = await registry.compile(settings);
    if (handler.closing) throw new Error('the gateway is shutting down');
    const secure = settings.tls && readTls(settings.tls);
    for (const listener of [server, grpcServer]) {
      if (!secure || !(listener instanceof TlsServer)) continue;
      listener.setSecureContext(secure);
      Object.assign(listener, { requestCert: settings.tls?.clientCa !== undefined });
    }
    server.headersTimeout = settings.requestTimeout;
    server.keepAliveTimeout = settings.keepAliveTimeout;
    log.level = settings.log.level;
    history.config = { problems: [], needsRestart: ignored };
    // First, so that an agent which moves from the main file into an included one is never missing.
    services.included.follow(settings);
    discover();
    void runLogged(log, 'starting the reloaded agents', () => registry.apply(next));
    if (ignored.length > 0)
      log.warn({ settings: ignored }, 'these settings changed, but need a restart to take effect');
  }

  return (load: () => Settings) =>
    oneAtATime(async () => {
      try {
        await swap(load());
      } catch (error) {
        // Deleting or replacing a key's file revokes that key, whatever else is wrong.
        registry.replaceConsumers(withoutLostKeys(registry.current.settings.consumers));
        telemetry.metrics.reloaded(false);
        const problems = messageOf(error).split('\n');
        history.config = { ...history.config, failedAt: Date.now(), problems };
        log.error({ problems, serving: 'the previous config' }, 'reload failed');
        return false;
      }
      telemetry.metrics.reloaded(true);
      log.info({ agents: registry.current.agents.size }, 'reloaded');
      return true;
    });
}
