import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { tempFolder } from '../support/cleanup.js';
import { launch } from '../support/programs.js';

test('npx runs the build that a clone has, and does not replace it', async () => {
  const [cwd, HOME] = [tempFolder(), tempFolder()];
  const { name, version, type, bin, scripts } = JSON.parse(readFileSync('package.json', 'utf8'));
  writeFileSync(join(cwd, 'package.json'), JSON.stringify({ name, version, type, bin, scripts }));
  cpSync('scripts/build.js', join(cwd, 'scripts/build.js'));
  for (const folder of ['dist/cli', 'node_modules']) mkdirSync(join(cwd, folder), { recursive: true });
  symlinkSync(resolve('node_modules/esbuild'), join(cwd, 'node_modules/esbuild'));
  writeFileSync(join(cwd, 'dist/cli/main.js'), "#!/usr/bin/env node\nconsole.log('the first build');");

  const npx = launch('npx', ['--offline', '--no-audit', name], { cwd, env: { PATH: process.env.PATH, HOME } });
  expect([await npx.exited, npx.stdout]).toEqual([0, 'the first build\n']);
});
