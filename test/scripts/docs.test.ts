import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { configSchema } from '../../src/config/schema.js';

const markdownIn = (folder, recursive = true) =>
  readdirSync(folder, { recursive })
    .filter((name) => name.endsWith('.md'))
    .map((name) => join(folder, name));
const MANUAL = markdownIn('docs');
const FILES = [
  ...markdownIn('.', false),
  ...MANUAL,
  ...['bench', 'deploy', 'examples', 'test'].flatMap((folder) => markdownIn(folder)),
];

const read = (file) => readFileSync(file, 'utf8');
const proseOf = (file) => read(file).replace(/^ *```.*?^ *```/gms, '');

/** As GitHub makes them from headings. */
const anchorsOf = (file) =>
  Array.from(proseOf(file).matchAll(/^#+ (.*)/gm), ([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

const linksOf = (file) =>
  Array.from(
    proseOf(file)
      .replace(/`[^`\n]*`/g, '')
      .matchAll(/\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)/g),
    ([, path, anchor]) => ({ file, target: path ? join(dirname(file), path) : file, anchor }),
  );

test('every relative link and anchor in the Markdown files resolves', () => {
  const links = FILES.flatMap(linksOf);
  const broken = links.filter(
    ({ target, anchor }) => !existsSync(target) || (anchor && !anchorsOf(target).includes(anchor)),
  );
  expect(links.length).toBeGreaterThan(200);
  expect(broken.map(({ file, target, anchor }) => `${file}: ${target}#${anchor ?? ''}`)).toEqual([]);
});

test('the index lists every page', () => {
  const listed = linksOf('docs/README.md').map(({ target }) => target);
  expect(MANUAL.filter((page) => page !== 'docs/README.md' && !listed.includes(page))).toEqual([]);
});

test('every config in the manual fits the schema', () => {
  const configs = MANUAL.flatMap((page) =>
    Array.from(read(page).matchAll(/^ *```yaml\n(.*?)^ *```/gms), ([, text]) => ({
      page,
      config: parse(text.replace(/\$\{\w+\}/g, 'a-secret-that-is-long-enough')),
    })),
  ).filter(({ config }) => 'agents' in config);
  const problems = configs.flatMap(({ page, config }) =>
    (configSchema.safeParse(config).error?.issues ?? []).map(({ path, message }) => [page, path.join('.'), message]),
  );
  expect(configs.length).toBeGreaterThan(30);
  expect(problems).toEqual([]);
});
