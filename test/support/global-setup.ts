import { randomBytes } from 'node:crypto';
import { rmSync } from 'node:fs';
import { join } from 'node:path';

/** Names the folder for this run's build, which build.ts makes only if a test asks for it. */
export default function setup(project) {
  // Workers and the programs that they start inherit this environment, and must not use the developer's proxy.
  for (const name of Object.keys(process.env))
    if (/^(https?|all|grpc|no|no_grpc)_proxy$/i.test(name)) delete process.env[name];
  const folder = join(project.config.root, `.build-${randomBytes(4).toString('hex')}`);
  const remove = () => {
    for (const path of [folder, `${folder}-lock`]) rmSync(path, { recursive: true, force: true });
  };
  project.provide('buildFolder', folder);
  project.onTestsRerun(remove);
  return remove;
}
