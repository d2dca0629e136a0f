import type { Server } from 'node:http';
import { Server as TlsServer } from 'node:https';
import pLimit from 'p-limit';
import type { Settings } from '../config/settings.js';
import { messageOf } from '../model/logger.js';
import type { FrontDoor } from '../proxy/front-door.js';
import { readTls } from '../proxy/listener.js';
import type { Log } from '../telemetry/log/log.js';
import type { Parts } from './parts.js';
import { keepRestartSettings } from './restart-settings.js';

/** Reloads run one at a time. Each builds the next snapshot whole before it changes anything. */
export function reloader(parts: Parts, door: FrontDoor, server: Server, log: Log) {
  const { fleet, telemetry, history } = parts;
  const inTurn = pLimit(1);

  async function swap(loaded: Settings): Promise<void> {
    const { settings, ignored } = keepRestartSettings(fleet.current.settings, loaded);
    const next = await fleet.compile(settings);
    if (door.closing) throw new Error('the gateway is shutting down');
    if (server instanceof TlsServer && settings.tls) {
      server.setSecureContext(readTls(settings.tls));
      Object.assign(server, { requestCert: settings.tls.clientCa !== undefined });
    }
    server.headersTimeout = settings.requestTimeout;
    log.level = settings.log.level;
    telemetry.configure(settings);
    history.keepOnly(next.agents);
    void fleet.apply(next);
    if (ignored.length > 0)
      log.warn({ settings: ignored }, 'these settings changed, but need a restart to take effect');
  }

  return (load: () => Settings) =>
    inTurn(async () => {
      try {
        await swap(load());
      } catch (error) {
        telemetry.monitor.reloaded(false);
        log.error({ problems: messageOf(error).split('\n'), serving: 'the previous config' }, 'reload failed');
        return false;
      }
      telemetry.monitor.reloaded(true);
      log.info({ agents: fleet.current.agents.size }, 'reloaded');
      return true;
    });
}
