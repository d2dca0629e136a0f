// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the config's own syntax for variables
import { resolve } from 'node:path';
import { z } from 'zod';
import { isObject, type JsonObject } from '../util/json.js';
import { isHttpUrl } from './addresses.js';
import { closest, type KeyPath, type Report, SPECIAL_SPACE } from './problems.js';
import { configSchema } from './schema.js';

type Shape = z.core.JSONSchema.JSONSchema;

const CONFIG_SHAPE: Shape = z.toJSONSchema(configSchema, { io: 'input' });
const ANYTHING: Shape = {};

interface Options {
  /** Unset for a team's source, which may name no file and no variable. */
  readonly folder?: string;
  /** Without it, `${...}` is left as it is. */
  readonly env?: Environment;
  readonly report: Report;
  /** Suppresses later problems with a key, which would only repeat the report of its misspelling. */
  suppress(path: KeyPath): void;
}

/**
 * Copies a config as typed into the form that the schema checks: variables expanded, scalars given the type that
 * their key wants, paths made absolute, unknown keys reported and left out.
 */
export function prepare(config: JsonObject, options: Options): JsonObject {
  return prepareMapping(config, CONFIG_SHAPE, [], options);
}

function prepareValue(value: unknown, declared: Shape, path: KeyPath, options: Options): unknown {
  const shape = variantFor(value, declared);
  if (Array.isArray(value)) {
    if (shape.type !== 'array' && shape !== ANYTHING) return [];
    return value.map((item, index) => prepareValue(item, asShape(shape.items), [...path, index], options));
  }
  // The keys of a mapping in the wrong place are not looked at: they may be pieces of a secret.
  if (isObject(value))
    return shape.type === 'object' || shape === ANYTHING ? prepareMapping(value, shape, path, options) : {};
  // A section whose entries are all commented out. Elsewhere, as in `allow:`, reading nothing as unset could fail open.
  if (value === null) return typeof shape.default === 'object' ? shape.default : null;
  if (typeof value === 'number' && shape.type === 'string') return prepareText(String(value), shape, path, options);
  return typeof value === 'string' ? prepareText(value, shape, path, options) : value;
}

function prepareMapping(mapping: JsonObject, shape: Shape, path: KeyPath, options: Options): JsonObject {
  const known = knownKeys(shape);
  const entries = Object.entries(mapping).flatMap(([key, value]) => {
    if (value === undefined) return [];
    if (known && !known.includes(key)) {
      reportUnknown(key, value, known, path, options);
      return [];
    }
    const inner = asShape(shape.properties?.[key] ?? shape.additionalProperties);
    return [[key, prepareValue(value, inner, [...path, key], options)]];
  });
  return Object.fromEntries(entries);
}

function prepareText(typed: string, shape: Shape, path: KeyPath, { env, folder, report }: Options): unknown {
  const { text, problem } = env ? expandVariables(typed, env) : { text: typed, problem: undefined };
  if (problem) report(path, problem);
  else if (folder === undefined && /(?<!\$)\$\{/.test(typed))
    report(path, 'only the main file can read variables; write the value itself, and a literal "${" as "$${"');
  else if (/^[“”‘’„].*[“”‘’]$/.test(typed)) report(path, 'is in curly quotes; retype them as straight ones (")');
  const bare = text.trim();
  if (shape.type === 'boolean' && /^(true|false)$/i.test(bare)) return bare.toLowerCase() === 'true';
  if ((shape.type === 'number' || shape.type === 'integer') && /^[+-]?\.?\d[\d._]*(e[+-]?\d+)?$/i.test(bare)) {
    // 1.000 is a thousand in much of the world.
    return shape.type === 'integer' && /\.\d{3}$/.test(bare) ? text : Number(bare.replaceAll('_', ''));
  }
  const isPath = shape.format === 'path' || (shape.format === 'path-or-url' && !isHttpUrl(bare));
  if (folder === undefined) {
    if (isPath) report(path, "only the main file can read the gateway's files; remove it");
    return shape.enum ? bare : text.replaceAll('$${', () => '${');
  }
  if (isPath && /^~[\\/]/.test(bare)) report(path, `"~" is not expanded; write \${HOME} in its place`);
  if (isPath && bare !== '') return resolve(folder, bare);
  return shape.enum ? bare : text;
}

function reportUnknown(key: string, value: unknown, known: string[], path: KeyPath, options: Options): void {
  const [name = '', afterColon] = key.split(/[:=]/, 2);
  const meant = closest(name, known);
  if (meant) for (const lacking of [path, [...path, meant]]) options.suppress(lacking);
  if (/^\s|[^\S ]/.test(key)) {
    options.report([...path, name], SPECIAL_SPACE);
  } else if (meant && afterColon !== undefined) {
    options.report([...path, name], `write "${meant}: " with a colon and a space before the value`);
  } else if (meant) {
    options.report([...path, key], `unknown key; did you mean "${meant}"?`);
  } else if (value === null && path.length > 0) {
    // `{ token: abc,def }` makes a key out of half a secret.
    options.report(path, 'holds an unknown key with no value; remove it, or quote the value if it has a comma in it');
  } else if (path.join() === 'defaults' && ['url', 'host', 'card', 'endpoints'].includes(key)) {
    options.report([...path, key], 'cannot be a default; set it on each agent');
  } else {
    options.report([...path, name], `unknown key; remove it or check its indentation. Keys here: ${known.join(', ')}`);
  }
}

function knownKeys({ properties, propertyNames }: Shape): string[] | undefined {
  return properties ? Object.keys(properties) : asShape(propertyNames).enum?.map(String);
}

/** Of a key's alternative forms, the one that the value is in. The keys of alternative mappings are pooled. */
function variantFor(value: unknown, shape: Shape): Shape {
  if (!shape.anyOf) return shape;
  const type = Array.isArray(value) ? 'array' : isObject(value) ? 'object' : 'string';
  const variants = shape.anyOf.filter((variant) => variant.type === type);
  if (variants.length < 2) return variants[0] ?? shape;
  return { type, properties: Object.assign({}, ...variants.map(({ properties }) => properties)) };
}

function asShape(shape: unknown): Shape {
  return isObject(shape) && Object.keys(shape).length > 0 ? shape : ANYTHING;
}

export type Environment = Readonly<Record<string, string | undefined>>;

const REFERENCE = /\$\$\{|\$\{(?:([A-Za-z_]\w*)(?::-((?:(?!\$\{)[^}])*))?\})?/g;

/** Expands `${NAME}` and `${NAME:-default}` as a shell does. What a variable holds is never expanded again. */
function expandVariables(text: string, env: Environment): { text: string; problem?: string } {
  const unset: string[] = [];
  let malformed = false;
  const expanded = text.replace(REFERENCE, (whole, name?: string, fallback?: string) => {
    if (whole === '$${') return '${';
    const value = name !== undefined && Object.hasOwn(env, name) ? env[name] : undefined;
    if (name === undefined) malformed = true;
    else if (value === undefined && fallback === undefined) unset.push(name);
    return value || fallback || '';
  });
  if (malformed)
    return { text, problem: 'write a variable as ${NAME} or ${NAME:-default}, and a literal "${" as "$${"' };
  if (unset.length === 0) return { text: expanded };
  const subject = unset.length === 1 ? `variable ${unset[0]} is` : `variables ${unset.join(', ')} are`;
  return { text, problem: `the environment ${subject} not set; set it, or write \${${unset[0]}:-default}` };
}
