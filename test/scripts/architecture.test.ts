import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

const page = readFileSync('docs/architecture.md', 'utf8');

test('every file and folder that the pages on the code name exists', () => {
  const text = page + readFileSync('docs/extending.md', 'utf8');
  const paths = [...text.matchAll(/`([\w-]+\/[\w./-]*)`/g)].map(([, path]) => path);
  expect(paths.length).toBeGreaterThan(40);
  expect(paths.filter((path) => !existsSync(`src/${path}`) && !existsSync(path))).toEqual([]);
});

test('the architecture page lists every folder of src/', () => {
  const table = page.slice(page.indexOf('## Folders'), page.indexOf('## Where the features sit'));
  expect([...table.matchAll(/^\| `(\w+)`/gm)].map(([, name]) => name).sort()).toEqual(readdirSync('src').sort());
});
