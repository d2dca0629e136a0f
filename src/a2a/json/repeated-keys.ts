import { RawJson } from '../../util/json.js';

const TOKENS = /("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|[{}]/g;

/** Whether any object in a raw value has a key twice. A parser shows one of the two values, and the bytes hold both. */
export function repeatsKey(value: unknown): value is RawJson {
  if (!(value instanceof RawJson) || (value.type !== 'object' && value.type !== 'array')) return false;
  const open: (Set<string> | undefined)[] = [];
  for (const [token, text = '', colon] of value.toString().matchAll(TOKENS)) {
    if (token === '{') open.push(undefined);
    else if (token === '}') open.pop();
    else if (colon) {
      const key = text.includes('\\') ? JSON.parse(text) : text.slice(1, -1);
      const keys = open.pop() ?? new Set();
      if (keys.has(key)) return true;
      open.push(keys.add(key));
    }
  }
  return false;
}
