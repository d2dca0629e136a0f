import type { Server } from 'node:http';
import { Server as TlsServer } from 'node:https';
import pLimit from 'p-limit';
import type { Settings } from '../../config/settings.js';
import { readTls } from '../../server/listener.js';
import type { RequestHandler } from '../../server/request-handler.js';
import type { Log } from '../../telemetry/log/log.js';
import { messageOf } from '../../util/logger.js';
import { keepRestartSettings } from './restart-settings.js';
import type { GatewayServices } from './services.js';

/** Reloads run one at a time. Each builds the next snapshot whole before it changes anything. */
export function reloader(services: GatewayServices, handler: RequestHandler, server: Server, log: Log) {
  const { registry, telemetry, history } = services;
  const inTurn = pLimit(1);

  async function swap(loaded: Settings): Promise<void> {
    const { settings, ignored } = keepRestartSettings(registry.current.settings, loaded);
    const next = await registry.compile(settings);
    if (handler.closing) throw new Error('the gateway is shutting down');
    if (server instanceof TlsServer && settings.tls) {
      server.setSecureContext(readTls(settings.tls));
      Object.assign(server, { requestCert: settings.tls.clientCa !== undefined });
    }
    server.headersTimeout = settings.requestTimeout;
    log.level = settings.log.level;
    telemetry.configure(settings);
    history.keepOnly(next.agents);
    void registry.apply(next);
    if (ignored.length > 0)
      log.warn({ settings: ignored }, 'these settings changed, but need a restart to take effect');
  }

  return (load: () => Settings) =>
    inTurn(async () => {
      try {
        await swap(load());
      } catch (error) {
        telemetry.metrics.reloaded(false);
        log.error({ problems: messageOf(error).split('\n'), serving: 'the previous config' }, 'reload failed');
        return false;
      }
      telemetry.metrics.reloaded(true);
      log.info({ agents: registry.current.agents.size }, 'reloaded');
      return true;
    });
}
