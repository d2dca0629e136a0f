// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the config's own syntax for variables
import { readFileSync } from 'node:fs';
import { type ErrorCode, isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument } from 'yaml';
import { messageOf } from '../util/logger.js';
import { ConfigError, type KeyPath, keyOf, type Problem, SPECIAL_SPACE } from './problems.js';

export interface YamlFile {
  readonly value: unknown;
  /** Mistakes that still left a value to check. */
  readonly problems: readonly Problem[];
  /** The place of a key, or of its nearest parent that the file holds. */
  locate(path: KeyPath): Pick<Problem, 'file' | 'line'>;
}

const MAX_VALUES = 100_000;

// The parser's own messages can quote the file, and so a secret.
const QUOTE_IT = 'put the value in quotes';
const STRAY_ALIAS = `"*" refers to an anchor that is not complete above it; define the anchor first, or ${QUOTE_IT}`;
const INDENT =
  'start keys of one level in the same column, put a space after each ":", and quote values that hold ": "';
const REMEDIES: Partial<Record<ErrorCode, string>> = {
  TAB_AS_INDENT: 'YAML cannot be indented with tabs; use spaces',
  MULTIPLE_DOCS: 'a second YAML document starts here; remove the "---" line',
  BAD_DQ_ESCAPE: 'a backslash inside double quotes starts an escape; use single quotes',
  BAD_SCALAR_START: `a plain value cannot start with this character; ${QUOTE_IT}`,
  TAG_RESOLVE_FAILED: `"!" starts a YAML tag; ${QUOTE_IT}`,
  MISSING_CHAR: 'a closing quote or bracket, a comma, a ":" or a space is missing on or before this line',
  BAD_INDENT: `the indentation is uneven, or a bracket is left open; ${INDENT}`,
  BLOCK_AS_IMPLICIT_KEY: `this line and the next do not form keys and values; ${INDENT}`,
  MULTILINE_IMPLICIT_KEY: `this line is not "key: value"; ${INDENT}`,
};

// Left by copying from a web page, a chat or code. The parser would fail many lines further on, if at all.
const PASTE_MARKS: readonly [RegExp, string][] = [
  [/^\s*```/, 'this is a Markdown code fence; remove the line'],
  [/^\s*\/\//, 'a comment cannot start with "//"; start it with "#", or remove the line'],
  [/^[ -]*(?:[\w.-]+:)?[^\S \t]/, SPECIAL_SPACE],
];

/** `file` is what problems call it. */
export function readYamlFile(path: string, file = path): YamlFile {
  return parseYaml(readText(path, file), file);
}

export function parseYaml(typed: string, file: string): YamlFile {
  // YAML counts a lone CR as a line break, and the parser does not.
  const text = typed.replace(/\r\n?/g, '\n');
  const sourceLines = text.split('\n');
  const problemAt = (line: number, message: string, path: KeyPath = []) => ({ file, line, key: keyOf(path), message });
  const pasted = sourceLines.flatMap((source, index) =>
    PASTE_MARKS.filter(([mark]) => mark.test(source)).map(([, message]) => problemAt(index + 1, message)),
  );
  if (pasted.length > 0) throw new ConfigError(pasted);

  const lineCounter = new LineCounter();
  // The parser's check for repeated keys takes quadratic time, so `indexDocument` makes it instead.
  const options = { lineCounter, merge: true, stringKeys: true, uniqueKeys: false, prettyErrors: false };
  const document = parseDocument(text, options);
  const lineAt = (offset = 0) => lineCounter.linePos(offset).line;

  const syntax = new Map<number, Problem>();
  for (const { code, pos } of [...document.errors, ...document.warnings]) {
    const line = lineAt(Math.min(pos[0], text.trimEnd().length));
    const message = syntaxRemedy(code, sourceLines[line - 1] ?? '');
    if (!syntax.has(line)) syntax.set(line, problemAt(line, message));
  }
  if (syntax.size > 0) throw new ConfigError([...syntax.values()]);

  const { lines, repeated, strayAliases } = indexDocument(document.contents, lineAt, problemAt);
  if (strayAliases.length > 0) throw new ConfigError(strayAliases);
  const lineOf = (path: KeyPath): number => lines.get(keyOf(path)) ?? (path.length ? lineOf(path.slice(0, -1)) : 1);
  const locate = (path: KeyPath) => ({ file, line: lineOf(path) });
  try {
    return { value: document.toJS({ maxAliasCount: 100_000 }), problems: repeated, locate };
  } catch {
    const message = 'its anchors cannot be expanded; "<<" takes an alias of a mapping, and aliases may not nest deeply';
    throw new ConfigError([{ file, key: '', message }]);
  }
}

/** Throws if what a team wrote would take too long to check. Anchors can make a small text stand for a huge value. */
export function limitValues(value: unknown, file: string): void {
  if (valuesLeft(value, MAX_VALUES) >= 0) return;
  throw new ConfigError([{ file, key: '', message: `has over ${MAX_VALUES} values; split it, or use fewer aliases` }]);
}

/** What is left of `budget`, or below zero. */
function valuesLeft(value: unknown, budget: number): number {
  let left = budget - (typeof value === 'string' ? Math.ceil(value.length / 100) : 1);
  for (const inner of typeof value === 'object' && value !== null ? Object.values(value) : []) {
    if (left < 0) break;
    left = valuesLeft(inner, left);
  }
  return left;
}

type ProblemAt = (line: number, message: string, path: KeyPath) => Problem;

/** Walks a parsed document for the line of each key, and for what converting it to plain values would lose. */
function indexDocument(root: unknown, lineAt: (offset?: number) => number, problemAt: ProblemAt) {
  const lines = new Map<string, number>();
  const repeated: Problem[] = [];
  const strayAliases: Problem[] = [];
  const anchors = new Set<string>();

  function visit(node: unknown, path: KeyPath, line: number): void {
    lines.set(keyOf(path), line);
    if (!isNode(node)) return;
    if (isAlias(node) && !anchors.has(node.source)) strayAliases.push(problemAt(line, STRAY_ALIAS, path));
    // A value such as 007 or 1e5 keeps its spelling. Where a number is wanted, it is read as one later.
    if (isScalar(node) && typeof node.value === 'number' && String(node.value) !== node.source) {
      node.value = node.source;
    }
    // An anchor counts only once its value has ended, since an alias inside it would never finish expanding.
    if (node.anchor) anchors.delete(node.anchor);
    for (const [position, item] of isSeq(node) ? node.items.entries() : []) {
      if (isNode(item)) visit(item, [...path, position], lineAt(item.range?.[0]));
    }
    if (isMap(node)) visitPairs(node.items, path);
    if (node.anchor) anchors.add(node.anchor);
  }

  function visitPairs(pairs: readonly { key: unknown; value: unknown }[], parent: KeyPath): void {
    const seen = new Map<unknown, number>();
    for (const { key, value } of pairs) {
      if (!isScalar(key)) continue;
      const path = [...parent, String(key.value)];
      const line = lineAt(key.range?.[0]);
      const first = seen.get(key.value);
      if (first) repeated.push(problemAt(line, `is already set on line ${first}; merge the two, or remove one`, path));
      else seen.set(key.value, line);
      visit(value, path, line);
    }
  }

  visit(root, [], 1);
  return { lines, repeated, strayAliases };
}

function syntaxRemedy(code: ErrorCode, line: string): string {
  if (/[[{,](?:[^"']*[^"'$])?\$\{/.test(line))
    return 'inside [ ] or { }, a value with a variable needs quotes: "${NAME}"';
  return REMEDIES[code] ?? `this is not valid YAML; check the indentation and brackets, or ${QUOTE_IT}`;
}

function readText(path: string, file: string): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(path));
  } catch (error) {
    const message =
      error instanceof TypeError
        ? 'is not UTF-8 text; save it as UTF-8'
        : `cannot be read (${messageOf(error).split(',')[0]}); check ${path === file ? 'the path given to --config' : 'its permissions'}`;
    throw new ConfigError([{ file, key: '', message }]);
  }
}
