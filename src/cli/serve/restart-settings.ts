import { isDeepStrictEqual } from 'node:util';
import type { Settings } from '../../config/settings.js';

/** What is read only at start-up, by the name under which a change to it is reported. */
const READ_ONCE: Record<string, (settings: Settings) => unknown> = {
  listen: ({ listen }) => listen,
  'admin.listen': ({ admin }) => admin.listen,
  store: ({ store }) => store,
  tracing: ({ tracing }) => tracing,
  tls: ({ tls }) => tls !== undefined,
};

/** A reloaded config with the running values of the settings that need a restart, and the names of those it changed. */
export function keepRestartSettings(running: Settings, next: Settings): { settings: Settings; ignored: string[] } {
  const changed = Object.entries(READ_ONCE).filter(([, read]) => !isDeepStrictEqual(read(running), read(next)));
  const ignored = changed.map(([name]) => name);
  const { listen, store, tracing } = running;
  const admin = { ...next.admin, listen: running.admin.listen };
  const tls = ignored.includes('tls') ? running.tls : next.tls;
  return { settings: { ...next, listen, admin, store, tracing, tls }, ignored };
}
