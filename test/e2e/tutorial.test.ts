import { existsSync, readFileSync, symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, it } from 'vitest';
import { builtBinary } from '../support/build.js';
import { cleanUp, tempFolder } from '../support/cleanup.js';
import { freePort } from '../support/http.js';
import { launch, program } from '../support/programs.js';

/** The page's shell blocks, each with the output that it shows, on ports that are free here. */
async function steps() {
  const ports = { 8080: await freePort(), 9464: await freePort(), 9999: await freePort() };
  const page = readFileSync('docs/tutorial.md', 'utf8').replace(/\b(8080|9464|9999)\b/g, (port) => ports[port]);
  const blocks = page.matchAll(/```sh\n(.*?)```(?:\s+```text\n(.*?)\n```)?/gs);
  return Array.from(blocks, ([, commands, output]) => ({ commands, output }));
}

const patternOf = (output) => new RegExp(output.replace(/[.*+?^${}()|[\]\\]/g, '\\$&').replaceAll('…', '[^]*'));

/** One bash, as in a terminal. The function types into it, and resolves to what that printed and its exit code. */
function terminal(cwd) {
  const env = { PATH: process.env.PATH };
  const bash = launch('bash', ['-O', 'expand_aliases'], { cwd, env, stdio: 'pipe', detached: true });
  // Its background jobs are in its process group.
  cleanUp(() => void process.kill(-bash.child.pid, 'SIGKILL'));
  bash.child.stdin.write('exec 2>&1\n');
  return async (commands) => {
    bash.stdout = '';
    bash.child.stdin.write(`${commands}echo "<exit $?>"\n`);
    const [, printed, code] = await bash.prints(/^(.*)<exit (\d+)>\n/s);
    return { printed, code: Number(code) };
  };
}

it.skipIf(!program('curl'))('works as typed, and prints what it shows', { timeout: 120_000 }, async () => {
  const [install, ...rest] = await steps();
  // This run's build stands in for it.
  expect(install.commands).toBe('npm install\n');
  const clone = tempFolder();
  symlinkSync(join(await builtBinary(), '../..'), join(clone, 'dist'));
  symlinkSync(resolve('examples'), join(clone, 'examples'));
  const type = terminal(clone);

  for (const { commands, output } of rest) {
    const { printed, code } = await type(commands);
    if (output) expect(printed, commands).toMatch(patternOf(output));
    else expect(code, commands + printed).toBe(0);
    // A reader takes longer than the reload.
    if (commands.includes('>> gateway.yaml')) {
      const log = () => readFileSync(join(clone, 'tutorial/gateway.log'), 'utf8');
      await expect.poll(log, { timeout: 20_000 }).toContain('the config changed');
    }
  }
  expect(existsSync(join(clone, 'tutorial'))).toBe(false);
});
