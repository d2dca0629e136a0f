import { execFile } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { inject, vi } from 'vitest';

/** The folder with this run's build. The first test file to ask makes it, and the others wait. */
async function builtFolder() {
  const folder = inject('buildFolder');
  const outcomeFile = join(`${folder}-lock`, 'outcome.json');
  const isFirst = mkdirSync(dirname(outcomeFile), { recursive: true }) !== undefined;
  if (isFirst) {
    const failure = await promisify(execFile)(process.execPath, ['scripts/build.js', basename(folder)], {
      cwd: dirname(folder),
    }).then(
      () => undefined,
      (error) => `${error.message}${error.stdout}`,
    );
    writeFileSync(outcomeFile, JSON.stringify({ failure }));
  }
  const { failure } = await vi.waitFor(() => JSON.parse(readFileSync(outcomeFile, 'utf8')), { timeout: 120_000 });
  if (failure) throw new Error(`The build failed: ${failure}`);
  return folder;
}

export const builtBinary = async () => join(await builtFolder(), 'cli/main.js');
