const [VARINT, FIXED64, DELIMITED, FIXED32] = [0, 1, 2, 5];
const FIRST_SIZE = 16 * 1024;
/** Room for a tag and any one number. */
const NUMBER_BYTES = 16;
/** Past this length, a call into Node costs less than a loop. */
const SHORT_TEXT = 64;

/** Writes protobuf fields into one buffer that it reuses. protobufjs would allocate an object for each field. */
export class ProtobufWriter {
  #bytes = Buffer.alloc(FIRST_SIZE);
  #at = 0;

  /** A copy of what was written since `start`. */
  since(start: number): Buffer {
    const copy = Buffer.allocUnsafe(this.#at - start);
    this.#bytes.copy(copy, 0, start, this.#at);
    return copy;
  }

  get length(): number {
    return this.#at;
  }

  clear(): void {
    this.#at = 0;
    if (this.#bytes.length > FIRST_SIZE) this.#bytes = Buffer.alloc(FIRST_SIZE);
  }

  /** Fields that were encoded before. */
  raw(encoded: Uint8Array): void {
    this.#reserve(encoded.length);
    this.#bytes.set(encoded, this.#at);
    this.#at += encoded.length;
  }

  /** Starts a nested message, and returns what to give to `end`. */
  begin(field: number): number {
    this.#tag(field, DELIMITED);
    return ++this.#at;
  }

  /** One byte was left for the message's length, so a longer message moves up. */
  end(start: number): void {
    const length = this.#at - start;
    let extra = 0;
    for (let rest = length >>> 7; rest > 0; rest >>>= 7) extra++;
    if (extra > 0) {
      this.#reserve(extra);
      this.#bytes.copyWithin(start + extra, start, this.#at);
    }
    this.#at = start - 1;
    this.#varint(length);
    this.#at += length;
  }

  text(field: number, text: string): void {
    const start = this.begin(field);
    this.#reserve(3 * text.length);
    const bytes = this.#bytes;
    const { length } = text;
    let copied = 0;
    for (const last = Math.min(length, SHORT_TEXT); copied < last; copied++) {
      const code = text.charCodeAt(copied);
      if (code > 127) break;
      bytes[start + copied] = code;
    }
    this.#at += copied === length ? length : bytes.write(text, start);
    this.end(start);
  }

  /** The bytes that hexadecimal digits spell. */
  hex(field: number, digits: string): void {
    const start = this.begin(field);
    this.#reserve(digits.length);
    for (let at = 0; at < digits.length; at += 2) {
      this.#bytes[this.#at++] = 16 * nibble(digits.charCodeAt(at)) + nibble(digits.charCodeAt(at + 1));
    }
    this.end(start);
  }

  /** Any safe integer, as an int64. */
  integer(field: number, value: number): void {
    this.#tag(field, VARINT);
    if (value >= 0) {
      this.#varint(value);
      return;
    }
    const complement = BigInt.asUintN(64, BigInt(value));
    for (let shift = 0n; shift < 63n; shift += 7n) this.#bytes[this.#at++] = 128 | Number((complement >> shift) & 127n);
    this.#bytes[this.#at++] = 1;
  }

  double(field: number, value: number): void {
    this.#tag(field, FIXED64);
    this.#at = this.#bytes.writeDoubleLE(value, this.#at);
  }

  fixed32(field: number, value: number): void {
    this.#tag(field, FIXED32);
    this.#at = this.#bytes.writeUInt32LE(value, this.#at);
  }

  fixed64(field: number, value: bigint): void {
    this.#tag(field, FIXED64);
    this.#at = this.#bytes.writeBigUInt64LE(value, this.#at);
  }

  #tag(field: number, wireType: number): void {
    this.#reserve(NUMBER_BYTES);
    this.#varint(field * 8 + wireType);
  }

  #varint(value: number): void {
    let rest = value;
    for (; rest > 127; rest = Math.floor(rest / 128)) this.#bytes[this.#at++] = 128 + (rest % 128);
    this.#bytes[this.#at++] = rest;
  }

  #reserve(size: number): void {
    if (this.#at + size > this.#bytes.length) this.#bytes = Buffer.concat([this.#bytes], 2 * (this.#at + size));
  }
}

/** A letter, in either case, has bit 6 set and its value less nine in the low bits. */
function nibble(code: number): number {
  return (code & 15) + 9 * (code >> 6);
}
