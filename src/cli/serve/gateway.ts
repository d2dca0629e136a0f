import { createAdminServer } from '../../admin/server.js';
import { callerIdOf } from '../../auth/credential.js';
import type { Settings } from '../../config/settings.js';
import { drain } from '../../server/drain.js';
import { createListener } from '../../server/listener.js';
import { RequestHandler } from '../../server/request-handler.js';
import type { Log } from '../../telemetry/log/log.js';
import { listen } from './listen.js';
import { reloader } from './reload.js';
import { adminAgentsOf, perSnapshot, startServices } from './services.js';

export interface Gateway {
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
  const { registry, ledger, push, telemetry, history } = services;
  const handler = new RequestHandler(() => registry.current, services);
  const closers: (() => unknown)[] = [() => handler.stop(), services.close];
  const close = async () => {
    for (const closer of closers.splice(0)) await closer();
  };
  let cardsTried = false;
  let url = '';

  try {
    const ready = registry.apply(await registry.compile(settings)).then(() => {
      cardsTried = true;
    });
    const data = await createListener(settings, handler, log);
    const admin = await createAdminServer({
      settings: () => registry.current.settings,
      isReady: () => cardsTried && !handler.closing,
      scrape: (accept) => telemetry.scrape(accept),
      ledger,
      history,
      callerId: (name) => callerIdOf(name, registry.current.settings),
      deliveries: (agent, taskId) => push.deliveries(agent, taskId),
      agents: perSnapshot(registry, adminAgentsOf),
      publicRoot: () => registry.current.settings.publicUrl?.replace(/\/+$/, '') ?? url,
      log,
    });
    closers.unshift(() => data.server.close());
    closers.push(() => admin.close());
    url = await listen(data, settings.listen, settings.tls ? 'https' : 'http', '`listen` or --listen');
    const adminUrl = await listen(admin, settings.admin.listen, 'http', '`admin.listen` or --admin-listen');
    ledger.start();
    push.start();
    log.info({ url, adminUrl }, 'listening');

    let stopping: Promise<void> | undefined;
    return {
      url,
      adminUrl,
      ready,
      reload: reloader(services, handler, data.server, log),
      stop: () => (stopping ??= drain(data.server, handler, registry.current.settings).then(close)),
    };
  } catch (error) {
    await close();
    throw error;
  }
}
