import type { Settings } from '../config/settings.js';
import { includedFiles, readIncludedFile } from '../config/sources/included-file.js';
import { Sources } from '../registry/sources/sources.js';
import { SILENT } from '../util/logger.js';

/** The settings as a starting gateway would serve them, and every mistake in the included files. */
export function withIncluded(main: Settings): { settings: Settings; problems: string[] } {
  const noStore = { read: async () => undefined, write: async () => {} };
  const sources = new Sources(noStore, SILENT, () => {});
  for (const [id, path] of includedFiles(main)) sources.set(id, readIncludedFile(id, path));
  const served = [main, ...sources.rebase(main)];
  const statuses = sources.statuses();
  const unmatched = main.include.flatMap((pattern, index) =>
    includedFiles({ ...main, include: [pattern] }).size === 0 ? `include[${index}]: matches no file yet` : [],
  );
  const settings = {
    ...main,
    agents: Object.assign({}, ...served.map(({ agents }) => agents)),
    consumers: Object.assign({}, ...served.map(({ consumers }) => consumers)),
    warnings: [...main.warnings, ...unmatched, ...statuses.flatMap(({ warnings }) => warnings)],
  };
  return { settings, problems: statuses.flatMap(({ problems }) => problems) };
}
