// Builds the package into dist/, or into the folder given as the first argument.
import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const root = fileURLToPath(new URL('..', import.meta.url));
const outDir = join(root, process.argv[2] ?? 'dist');
const publicDir = join(outDir, 'admin/public');

// `npx a2a-gateway` in a clone links it, which runs `prepare`. That must not replace a build that may be running.
const { npm_command: command, npm_lifecycle_event: script } = process.env;
if (command === 'exec' && script === 'prepare' && existsSync(join(outDir, 'cli/main.js'))) process.exit(0);

rmSync(outDir, { recursive: true, force: true });
// Types are checked by `npm run lint`.
execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', '--noCheck', '--outDir', outDir], {
  cwd: root,
  stdio: 'inherit',
});
chmodSync(join(outDir, 'cli/main.js'), 0o755);

await build({
  absWorkingDir: join(root, 'src/admin/console'),
  entryPoints: ['index.html', 'icon.svg', 'main.tsx', 'main.css'],
  loader: { '.html': 'copy', '.svg': 'copy' },
  outdir: publicDir,
  bundle: true,
  minify: true,
  format: 'esm',
  logLevel: 'warning',
});

// The bundle holds these libraries' code, so their licenses ship beside it.
const licenses = ['preact', 'uplot'].map(
  (name) => `${name}\n\n${readFileSync(join(root, 'node_modules', name, 'LICENSE'), 'utf8')}`,
);
writeFileSync(join(publicDir, 'licenses.txt'), licenses.join('\n\n'));
