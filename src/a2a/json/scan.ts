import { foldKey } from './fields.js';

export const MAX_DEPTH = 200;

/** What is under these keys is the user's, so any keys may appear there. */
const USER_OWNED = new Set(['metadata', 'parts', 'content', 'data']);
const ID_TOKEN = /\s*:\s*("(?:[^"\\]|\\.){0,4096}"|-?\d[\d.eE+-]{0,4096}(?=[\s,}]))/y;
const METHOD_TOKEN = /\s*:\s*("(?:[^"\\]|\\.){0,1024}")/y;
const [QUOTE, COMMA, BACKSLASH] = [0x22, 0x2c, 0x5c];
const [OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = [0x5b, 0x5d, 0x7b, 0x7d];

/** Facts about a JSON text that `JSON.parse` loses, or that are needed before parsing. */
export interface JsonScan {
  tooDeep: boolean;
  /** A key of the outermost object that is repeated, in any spelling. */
  envelopeCollision?: string;
  /** The same, in a protocol object further in. */
  innerCollision?: string;
  /** The envelope's string or number `id`, as it was written. */
  idToken?: string;
  /** Every `method` string of the envelope, or of a batch's envelopes. */
  methods: string[];
}

/** Walks the structure of a JSON text in one pass. The text may be cut short or malformed. */
export function scanJson(text: string): JsonScan {
  const scan: JsonScan = { tooDeep: false, methods: [] };
  // One entry for each open container: the keys of a protocol object, else nothing.
  const open: (Set<string> | undefined)[] = [];
  let envelopeDepth = 1;
  let userDepth = Number.POSITIVE_INFINITY;
  let key = '';
  let atKey = false;

  for (let at = 0; at < text.length; at++) {
    const char = text.charCodeAt(at);
    if (char === QUOTE) {
      const start = at;
      at = closingQuote(text, at);
      const keys = atKey ? open[open.length - 1] : undefined;
      atKey = false;
      if (!keys) continue;
      key = foldKey(textOf(text.slice(start, at + 1)));
      const inEnvelope = open.length === envelopeDepth;
      if (keys.has(key)) scan[inEnvelope ? 'envelopeCollision' : 'innerCollision'] ??= key;
      keys.add(key);
      if (inEnvelope && key === 'id') scan.idToken = tokenAt(ID_TOKEN, text, at + 1);
      if (inEnvelope && key === 'method') scan.methods.push(textOf(tokenAt(METHOD_TOKEN, text, at + 1) ?? '""'));
    } else if (char === OPEN_OBJECT || char === OPEN_ARRAY) {
      if (open.length === MAX_DEPTH) return { ...scan, tooDeep: true };
      if (open.length === 0 && char === OPEN_ARRAY) envelopeDepth = 2;
      if (open.length < userDepth && USER_OWNED.has(key)) userDepth = open.length;
      open.push(char === OPEN_OBJECT && open.length < userDepth ? new Set() : undefined);
      key = '';
      atKey = true;
    } else if (char === CLOSE_OBJECT || char === CLOSE_ARRAY) {
      open.pop();
      if (open.length <= userDepth) userDepth = Number.POSITIVE_INFINITY;
    } else if (char === COMMA) {
      key = '';
      atKey = true;
    }
  }
  return scan;
}

function closingQuote(text: string, opening: number): number {
  for (let at = text.indexOf('"', opening + 1); at !== -1; at = text.indexOf('"', at + 1)) {
    let backslashes = 0;
    while (text.charCodeAt(at - 1 - backslashes) === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return at;
  }
  return text.length;
}

function tokenAt(pattern: RegExp, text: string, at: number): string | undefined {
  pattern.lastIndex = at;
  return pattern.exec(text)?.[1];
}

function textOf(stringToken: string): string {
  return stringToken.includes('\\') ? String(parseJson(stringToken)) : stringToken.slice(1, -1);
}

/** `undefined` when the text is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
