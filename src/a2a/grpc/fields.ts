import { WireType } from '@bufbuild/protobuf/wire';

/** Finds one protobuf field after another, with no allocation. Throws at anything that is malformed. */
export class FieldCursor {
  tag = 0;
  /** Where the field's value lies, without its length. */
  start = 0;
  end = 0;

  constructor(readonly bytes: Buffer) {}

  /** Reads the field that starts at `at`, in a message that ends at `limit`. */
  read(at: number, limit: number): void {
    this.end = at;
    this.tag = this.#varint();
    const type = this.tag & 7;
    if (this.tag < 8 || (type > WireType.LengthDelimited && type !== WireType.Bit32)) {
      throw new Error('a tag is invalid');
    }
    const length = type === WireType.LengthDelimited ? this.#varint() : type === WireType.Bit64 ? 8 : 4;
    this.start = this.end;
    if (type !== WireType.Varint) this.end += length;
    else while ((this.bytes[this.end++] ?? 0) >= 0x80);
    if (this.end > limit) throw new Error('a field is longer than the message that holds it');
  }

  /** Some parsers drop the bits past the 32nd. */
  #varint(): number {
    for (let value = 0, scale = 1; ; scale *= 0x80) {
      const byte = this.bytes[this.end++] ?? 0;
      if (scale === 2 ** 28 && byte > 0x0f) throw new Error('a tag or length is too large');
      value += (byte & 0x7f) * scale;
      if (byte < 0x80) return value;
    }
  }
}

/** The tag and length that go before a field's bytes. */
export function fieldHead(tag: number, length: number): Buffer {
  const bytes = [tag];
  let rest = length;
  for (; rest >= 0x80; rest >>>= 7) bytes.push((rest & 0x7f) | 0x80);
  bytes.push(rest);
  return Buffer.from(bytes);
}

/** The tags of google.protobuf.Value. */
export const [NULL, NUMBER, STRING, BOOL, STRUCT, LIST] = [0x08, 0x11, 0x1a, 0x20, 0x2a, 0x32] as const;
/** Those of a Struct's entry or a list's item, and of the entry's two fields. */
export const [ITEM, KEY, VALUE] = [0x0a, 0x0a, 0x12] as const;
