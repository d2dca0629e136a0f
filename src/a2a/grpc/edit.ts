import { BinaryReader } from '@bufbuild/protobuf/wire';
import type { MessageCodec } from './services.js';

/** The bytes of each top-level field, by its number. */
function fieldsOf(message: Buffer): Map<number, Buffer> {
  const pieces = new Map<number, Buffer[]>();
  for (const reader = new BinaryReader(message); reader.pos < reader.len; ) {
    const start = reader.pos;
    const [number, type] = reader.tag();
    reader.skip(type, number);
    const field = pieces.get(number) ?? [];
    pieces.set(number, field);
    field.push(message.subarray(start, reader.pos));
  }
  return new Map(Array.from(pieces, ([number, field]) => [number, Buffer.concat(field)]));
}

/**
 * The message `after` an edit. A top-level field that the edit left alone keeps its bytes, and so whatever in it the
 * SDK's codec does not know.
 */
export function withEdit(codec: MessageCodec, original: Buffer, before: unknown, after: unknown): Buffer {
  const fields = fieldsOf(original);
  const [old, edited] = [fieldsOf(codec.encode(before).bytes), fieldsOf(codec.encode(after).bytes)];
  for (const number of old.keys()) if (!edited.has(number)) fields.delete(number);
  for (const [number, bytes] of edited) if (!old.get(number)?.equals(bytes)) fields.set(number, bytes);
  return Buffer.concat([...fields.values()]);
}
