import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { configSchema } from '../../src/config/schema.js';

/** Editors see a config before its variables are expanded, so any scalar may also be a reference to one. */
function allowVariables(schema) {
  if (Array.isArray(schema)) return schema.map(allowVariables);
  if (typeof schema !== 'object' || schema === null) return schema;
  const { description, default: fallback, format: _loaderHint, ...rules } = schema;
  const notes = { description, default: fallback };
  if (['integer', 'number', 'boolean'].includes(rules.type) || rules.enum || rules.pattern) {
    return { ...notes, anyOf: [rules, { type: 'string', pattern: '\\$\\{' }] };
  }
  const inner = Object.entries(rules).map(([key, value]) => [
    key,
    key === 'propertyNames' ? value : allowVariables(value),
  ]);
  return { ...notes, ...Object.fromEntries(inner) };
}

const jsonSchema = z.toJSONSchema(configSchema, { io: 'input', target: 'draft-7' });

// After changing the schema: npx vitest run test/config/reference.test.ts --update
test('config/gateway.schema.json is generated from the schema', async () => {
  const published = { title: 'a2a-gateway config', ...allowVariables(jsonSchema) };
  await expect(`${JSON.stringify(published, null, 2)}\n`).toMatchFileSnapshot('../../config/gateway.schema.json');
});

/** Every key that takes a value, with its default as the manual writes it. */
function leaves(schema, prefix = '') {
  const forms = (it) => [it, ...(it.anyOf ?? [])];
  const variants = forms(schema).flatMap((variant) => (variant.items ? forms(variant.items) : [variant]));
  return variants.flatMap(({ properties = {}, required = [] }) =>
    Object.entries(properties).flatMap(([name, inner]) => {
      const key = prefix + name;
      if (inner.anyOf?.some((variant) => variant.properties)) return [[key, 'unset'], ...leaves(inner, `${key}.`)];
      const items = forms(inner).find((variant) => variant.items)?.items;
      const below = leaves(inner, items ? `${key}[].` : `${key}.`);
      if (below.length > 0 && !items?.anyOf) return below;
      if (required.includes(name)) return [[key, 'required'], ...below];
      const shown = typeof inner.default === 'string' ? inner.default : JSON.stringify(inner.default);
      return [[key, shown === undefined ? 'unset' : `\`${shown}\``], ...below];
    }),
  );
}

/** The manual lists once what several keys share. */
const manualName = (key) =>
  key
    .replace(/clientCredentials|tokenExchange|onBehalfOf/, 'GRANT')
    .replace(/.*(GRANT|introspection)\.(?=client|assertion)/, 'CLIENT.')
    .replace(/^(allow|seeAllTasks|admin\.allow|admin\.operators)\[\]\./, 'allow.');

test('docs/reference/configuration.md lists every key with its default, and no other', () => {
  const { consumers, issuers, agents, defaults: _sameAsAgents, ...top } = jsonSchema.properties;
  const expected = [
    ...leaves({ properties: top }),
    ...leaves(consumers.additionalProperties, 'consumers.NAME.'),
    ...leaves(issuers.additionalProperties, 'issuers.NAME.'),
    ...leaves(agents.additionalProperties),
  ].map(([key, fallback]) => `${manualName(key)}: ${fallback}`);

  const tables = readFileSync('docs/reference/configuration.md', 'utf8').match(
    /^\| Key \| Default \|.*\n(?:\|.*\n)+/gm,
  );
  const documented = [...tables.join('').matchAll(/^\| `(.+?)` \| (.+?) \|/gm)].map(
    ([, key, fallback]) => `${key}: ${fallback}`,
  );
  expect(documented.sort()).toEqual([...new Set(expected)].sort());
});
