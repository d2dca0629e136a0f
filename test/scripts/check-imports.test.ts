import { spawnSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { tempFolder } from '../support/cleanup.js';

it.each([
  ['pipeline', "import { a } from '../auth/a.js';", 0],
  ['auth', "import type { A } from '../config/settings.js';", 0],
  ['auth', "import { a } from '../pipeline/a.js';", 1],
  ['pipeline', "await import('../stores/a.js');", 1],
  ['server', "import { a } from 'node:http';", 0],
  ['auth', "import type { A } from 'node:http';", 1],
  ['pipeline', "import { a } from '../a2a/bindings/sse.js';", 1],
  ['auth', "import type { A } from './file.js';", 1],
  ['unheard-of', "export * from '../auth/a.js';", 1],
])('judges, in src/%s, %s', (folder, line, status) => {
  const source = tempFolder();
  mkdirSync(join(source, folder));
  writeFileSync(join(source, folder, 'file.ts'), line);
  const result = spawnSync(process.execPath, ['scripts/check-imports.js', source], { encoding: 'utf8' });
  expect([result.status, result.stderr.includes(`src/${folder}/file.ts`)]).toEqual([status, status === 1]);
});
