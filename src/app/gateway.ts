import { createAdminServer } from '../admin/server.js';
import { callerIdOf } from '../auth/proof.js';
import type { Settings } from '../config/settings.js';
import { FrontDoor } from '../proxy/front-door.js';
import { createListener } from '../proxy/listener.js';
import type { Log } from '../telemetry/log/log.js';
import { drain } from './drain.js';
import { listen } from './listen.js';
import { adminAgentsOf, assembleParts, perSnapshot } from './parts.js';
import { reloader } from './reload.js';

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
  const parts = await assembleParts(settings, log);
  const { fleet, ledger, push, telemetry, history } = parts;
  const door = new FrontDoor(() => fleet.current, parts);
  fleet.onAccessChange = (agent) => {
    void door.openCalls.endRevoked(agent);
    push.reviewAccess();
  };
  const closers: (() => unknown)[] = [() => door.capacity.stop(), parts.close];
  const close = async () => {
    for (const closer of closers.splice(0)) await closer();
  };
  let cardsTried = false;
  let url = '';

  try {
    const ready = fleet.apply(await fleet.compile(settings)).then(() => {
      cardsTried = true;
    });
    const data = await createListener(settings, door, log);
    const admin = await createAdminServer({
      settings: () => fleet.current.settings,
      isReady: () => cardsTried && !door.closing,
      scrape: (accept) => telemetry.scrape(accept),
      ledger,
      history,
      callerId: (name) => callerIdOf(name, fleet.current.settings),
      deliveries: (agent, taskId) => push.deliveries(agent, taskId),
      agents: perSnapshot(fleet, adminAgentsOf),
      publicRoot: () => fleet.current.settings.publicUrl?.replace(/\/+$/, '') ?? url,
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
      reload: reloader(parts, door, data.server, log),
      stop: () => (stopping ??= drain(data.server, door, fleet.current.settings).then(close)),
    };
  } catch (error) {
    await close();
    throw error;
  }
}
