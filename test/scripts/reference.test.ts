import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { program } from '../../src/cli/program.js';
import { TEAM_KEYS } from '../../src/config/sources/allowed-keys.js';
import { SHORT_RESOURCES } from '../../src/model/metrics-sink.js';
import { gateway } from '../support/gateway.js';
import { freePort } from '../support/http.js';

const read = (page) => readFileSync(`docs/reference/${page}.md`, 'utf8');
const codeIn = (text) => Array.from(text.matchAll(/`([^`]+)`/g), ([, code]) => code);
const sorted = (names) => [...new Set(names)].sort();

/** The members of a union of strings, which exists only as a type. */
const unionIn = (file, before) =>
  readFileSync(file, 'utf8')
    .split(before)[1]
    .split(';')[0]
    .match(/[\w.]+/g);

/** The rows of the page's tables whose first column has this heading, as lists of cells. */
const rowsUnder = (page, heading) =>
  read(page)
    .split('\n\n')
    .filter((block) => block.startsWith(`| ${heading} |`))
    .flatMap((table) => table.trim().split('\n').slice(2))
    .map((row) => row.split('|').slice(1, -1));

test('the reference lists every command, and each option with the commands that take it', () => {
  const leavesOf = (command, path) =>
    command.commands.length === 0
      ? [{ command, path }]
      : command.commands.flatMap((child) => leavesOf(child, [...path, child.name()]));
  const commands = leavesOf(program(), []);
  const usages = commands.map(({ command, path }) =>
    ['a2a-gateway', ...path, ...command.registeredArguments.map((argument) => argument.name().toUpperCase())].join(' '),
  );
  expect(sorted(rowsUnder('commands', 'Command').flatMap(([cell]) => codeIn(cell)))).toEqual(sorted(usages));

  const options = commands.flatMap(({ command, path }) =>
    command.options.map(({ flags }) => `${path.join(' ')} ${flags.replace(/ <.*/, '')}`),
  );
  const documented = rowsUnder('commands', 'Option').flatMap(([option, names]) =>
    names.split(',').map((name) => `${name.trim()} ${codeIn(option)[0].replace(/ [A-Z:=]+$/, '')}`),
  );
  expect(sorted(documented)).toEqual(sorted(options));
});

test('the reference lists every route of the admin API, with its parameters', async () => {
  const site = await gateway({ agents: { echo: { url: `http://127.0.0.1:${await freePort()}` } } });
  const { paths } = await site.admin('/api/openapi.json');
  const routes = Object.entries(paths).flatMap(([path, operations]) =>
    Object.entries(operations).map(([method, { parameters = [], requestBody }]) => [
      `${method.toUpperCase()} ${path.replace(/{\w+}/g, '*')}`,
      sorted([
        ...parameters.filter((parameter) => parameter.in === 'query').map(({ name }) => name),
        ...Object.keys(requestBody?.content['application/json'].schema.properties ?? {}),
      ]),
    ]),
  );
  const documented = rowsUnder('admin-api', 'Route').map(([route, parameters]) => [
    codeIn(route)[0].replace(/\/[A-Z]+/g, '/*'),
    sorted(codeIn(parameters)),
  ]);
  expect(Object.fromEntries(documented)).toEqual(Object.fromEntries(routes));
});

test.each([
  ['translation', '`what`', unionIn('src/a2a/translate/losses.ts', 'type Loss =')],
  ['limits', 'Resource', SHORT_RESOURCES],
])('the reference on %s has a complete %s table', (page, heading, names) => {
  expect(sorted(rowsUnder(page, heading).flatMap(([cell]) => codeIn(cell)))).toEqual(sorted(names));
});

test('the reference lists the keys that a source may set', () => {
  const [, sentence] = read('sources').match(/A source may set (.*?`)\.\s/s);
  expect(sorted(codeIn(sentence))).toEqual(sorted(TEAM_KEYS));
});

test("the reference names the relay's spans", () => {
  const names = unionIn('src/model/push-span.ts', 'readonly name:');
  const [_call, ...rows] = rowsUnder('observability', 'Span');
  expect(sorted(rows.flatMap(([cell]) => codeIn(cell)))).toEqual(sorted(names));
});
