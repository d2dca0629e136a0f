import { foldKey } from '../fields.js';

/** The folded keys under which an object is the protocol's, in any version. Every other object is left raw. */
const PROTOCOL_OBJECTS = new Set([
  ...['params', 'proto', 'message', 'request', 'configuration', 'config', 'authentication'],
  ...['taskpushnotificationconfig', 'pushnotificationconfig', 'pushnotification'],
  ...['result', 'error', 'task', 'status', 'statusupdate', 'artifactupdate', 'msg', 'artifact', 'file'],
]);

export interface Key {
  readonly name: string;
  readonly folded: string;
  readonly holdsProtocolObject: boolean;
}

/** Messages repeat a few dozen keys, so most need neither decoding nor folding. */
const recent = new Array<Key | undefined>(1024).fill(undefined);

/** `start` and `end` enclose a valid string with its quotes. */
export function readKey(bytes: Buffer, start: number, end: number, hasEscape: boolean): Key {
  if (hasEscape) return keyNamed(JSON.parse(bytes.toString('utf8', start, end)));
  let hash = 0;
  for (let at = start + 1; at < end - 1; at++) hash = (hash * 31 + (bytes[at] as number)) & 1023;
  const known = recent[hash];
  if (known?.name.length === end - start - 2 && spells(bytes, start + 1, known.name)) return known;
  const key = keyNamed(bytes.toString('utf8', start + 1, end - 1));
  if (Buffer.byteLength(key.name) === key.name.length) recent[hash] = key;
  return key;
}

function keyNamed(name: string): Key {
  const folded = foldKey(name);
  return { name, folded, holdsProtocolObject: PROTOCOL_OBJECTS.has(folded) };
}

export function spells(bytes: Buffer, start: number, ascii: string): boolean {
  for (let at = 0; at < ascii.length; at++) if (bytes[start + at] !== ascii.charCodeAt(at)) return false;
  return true;
}
