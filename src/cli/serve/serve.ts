import { filesOf } from '../../config/load.js';
import type { Settings } from '../../config/settings.js';
import { createLog } from '../../telemetry/log/log.js';
import { type Logger, messageOf } from '../../util/logger.js';
import { FileWatch } from './file-watch.js';
import { startGateway } from './gateway.js';

const MAX_AGENTS_ANNOUNCED = 20;
const STRAY_ERROR_LOG_INTERVAL_MS = 1000;

/** Runs the gateway as a process, until a signal ends it. */
export async function serve({ load, file }: { load: () => Settings; file?: string }): Promise<void> {
  const watch = new FileWatch();
  const configFiles = file === undefined ? [] : [file];
  function loadAndFollow(): Settings {
    watch.mark();
    try {
      const settings = load();
      watch.follow([...configFiles, ...filesOf(settings)]);
      return settings;
    } catch (error) {
      // Kubernetes may update a ConfigMap before the Secret whose file it names.
      watch.keepTrying(load);
      throw error;
    }
  }

  watch.follow(configFiles);
  const settings = loadAndFollow();
  const log = createLog(settings.log);
  surviveStrayErrors(log);
  const starting = startGateway(settings, log);
  // Listening for signals before start-up ends keeps an early one from killing the process.
  const reload = () => void starting.then((gateway) => gateway.reload(loadAndFollow)).catch(() => {});
  process.on('SIGHUP', reload);
  const signalled = new Promise<string>((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));

  const gateway = await starting;
  watch.start(reload);
  const root = settings.publicUrl ?? gateway.url;
  for (const agent of Object.keys(settings.agents).slice(0, MAX_AGENTS_ANNOUNCED)) {
    log.info({ agent, url: `${root}/agents/${agent}/` }, 'serving');
  }

  log.info({ signal: await signalled }, 'shutting down');
  watch.stop();
  // A second Ctrl-C means now. npm and terminals both pass on the first, so a repeat within 500 ms is ignored.
  setTimeout(() => process.once('SIGINT', () => process.exit(130)), 500);
  await gateway.stop();
  log.info({}, 'stopped');
  await log.flush();
  process.exit(0);
}

/**
 * The last resort for a timer, callback or promise that fails with no handler, in a library too. Ending the process
 * would end every other caller's streams. Node reports an unhandled rejection here as well.
 */
function surviveStrayErrors(log: Logger): void {
  let quietUntil = 0;
  process.on('uncaughtException', (error: unknown) => {
    if (Date.now() < quietUntil) return;
    quietUntil = Date.now() + STRAY_ERROR_LOG_INTERVAL_MS;
    const stack = error instanceof Error ? error.stack : undefined;
    log.error({ error: messageOf(error), stack }, 'background work failed; please report this');
  });
}
