import { existsSync, realpathSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { globSync } from 'glob';
import { messageOf } from '../../util/logger.js';
import type { Compile, Settings } from '../settings.js';
import { limitValues, readYamlFile } from '../yaml-file.js';
import { type Compiled, compileSource } from './compile.js';

const MAX_BYTES = 2 ** 20;

/** The path of each included file, by its id: its path as `include` spells it. */
export function includedFiles({
  include,
  includeFrom,
}: Pick<Settings, 'include' | 'includeFrom'>): Map<string, string> {
  if (!includeFrom) return new Map();
  const { folder, file } = includeFrom;
  // Hidden names never match, which leaves out a ConfigMap's ..data folders and editors' swap files.
  const ids = globSync(include, { cwd: folder, nodir: true, posix: true }).sort();
  return new Map(ids.map((id): [string, string] => [id, resolve(folder, id)]).filter(([, path]) => path !== file));
}

/**
 * Reads the file now. What it returns compiles that content, or throws what kept it from being read. Versions that share
 * a `memo` check only the agents in which they differ.
 */
export function readIncludedFile(id: string, path: string, memo: { last?: Compiled } = {}): Compile {
  try {
    const stats = statSync(path);
    // Reading a pipe would never end.
    if (!stats.isFile()) throw new Error(`${id}: is not a regular file; remove it`);
    if (stats.size > MAX_BYTES) throw new Error(`${id}: is larger than 1 MiB; split it`);
    const real = realpathSync.native(path);
    const yaml = readYamlFile(path, id);
    limitValues(yaml.value, id);
    return (main) => {
      const mainFile = main.includeFrom?.file;
      if (mainFile && existsSync(mainFile) && real === realpathSync.native(mainFile))
        throw new Error(`${id}: is the main file; remove the link`);
      const content = compileSource({ id, kind: 'file' }, yaml, main, memo.last);
      memo.last = { main, value: yaml.value, content };
      return content;
    };
  } catch (error) {
    const isFromDisk = (error as NodeJS.ErrnoException).syscall !== undefined;
    return () => {
      throw isFromDisk
        ? new Error(`${id}: cannot be read (${messageOf(error).split(',')[0]}); mend or remove it`)
        : error;
    };
  }
}
