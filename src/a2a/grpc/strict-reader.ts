import { isUtf8 } from 'node:buffer';
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';

/** The tags of a map's entry. */
const [MAP_KEY, MAP_VALUE] = [0x0a, 0x12];

/** A message in which no field may come twice, since some parsers merge repeats and others keep the last. */
export interface Guard {
  /** The fields that are lists. */
  readonly lists?: readonly number[];
  /** Its fields that are guarded too, by number. */
  readonly inner?: Readonly<Record<number, Guard>>;
  /** A list of strings that the SDK's codec does not know, but that some agents read. */
  readonly unknownList?: number;
}

export interface ReadLimits {
  readonly maxDepth: number;
  /** Outside users' data. Two bytes make an empty message, which takes a hundred in memory. */
  readonly maxFields: number;
}

interface OpenMessage {
  readonly end: number;
  readonly guard: Guard | undefined;
  /** A bit for each field number that has been read. */
  seen: number;
}

function utf8Text(bytes: Uint8Array): string {
  if (!isUtf8(bytes)) throw new Error('a string is not UTF-8');
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString();
}

/**
 * The SDK's decoders take a reader in place of bytes, and they check nothing. This one follows their reads, and throws
 * at anything that is malformed, past a limit, or read differently by another parser.
 */
export class StrictReader extends BinaryReader {
  /** How many fields and values the decoded message does not hold. */
  unreadFields = 0;
  fields = 0;
  readonly unknownList: string[] = [];
  readonly #bytes: Uint8Array;
  readonly #limits: ReadLimits;
  readonly #varint: () => number;
  readonly #parents: OpenMessage[] = [];
  #message: OpenMessage;
  #tag = 0;
  /** What the next varint is. A length that no leaf's method asked for opens a message. */
  #next: 'tag' | 'value' | 'leaf' = 'tag';

  constructor(bytes: Uint8Array, limits: ReadLimits, guard?: Guard) {
    super(bytes, utf8Text);
    // It is a property, and no method.
    this.#varint = this.uint32;
    this.uint32 = this.#follow;
    this.#bytes = bytes;
    this.#limits = limits;
    this.#message = { end: bytes.length, guard, seen: 0 };
  }

  #follow(): number {
    if (this.#next === 'tag') return this.#readTag();
    if ((this.#tag & 7) === WireType.Varint) return this.#leaf(this.#varint);
    const length = this.#exactVarint();
    if (this.pos + length > this.#message.end) throw new Error('a field is longer than the message that holds it');
    if (this.#next === 'value') this.#open(length);
    return length;
  }

  override string(): string {
    const text = this.#leaf(super.string);
    // The SDK assigns a map's keys to an object, where this one vanishes.
    const mayBeKey = this.#tag === MAP_KEY && !this.#message.guard && this.#bytes[this.pos] === MAP_VALUE;
    if (mayBeKey && text === '__proto__') this.unreadFields++;
    return text;
  }

  override bytes(): Uint8Array {
    return this.#leaf(super.bytes);
  }

  override bool(): boolean {
    return this.#leaf(super.bool);
  }

  override int64(): bigint | string {
    return this.#leaf(super.int64);
  }

  override double(): number {
    const number = this.#leaf(super.double);
    // JSON writes these as null.
    if (!Number.isFinite(number)) this.unreadFields++;
    return number;
  }

  override skip(wireType: WireType): Uint8Array {
    this.#next = 'leaf';
    const isListed = wireType === WireType.LengthDelimited && this.#tag >>> 3 === this.#message.guard?.unknownList;
    if (isListed) this.unknownList.push(super.string());
    else super.skip(wireType);
    if (!isListed) this.unreadFields++;
    this.#next = 'tag';
    return this.#bytes;
  }

  /** For after the decoder has returned. */
  assertFinished(): void {
    this.#leaveFinished();
  }

  #readTag(): number {
    this.#leaveFinished();
    if (++this.fields > this.#limits.maxFields) throw new Error(`it has more than ${this.#limits.maxFields} fields`);
    const tag = this.#exactVarint();
    const type = tag & 7;
    if (tag < 8 || (type > WireType.LengthDelimited && type !== WireType.Bit32)) throw new Error('a tag is invalid');
    this.#tag = tag;
    this.#next = 'value';
    return tag;
  }

  /** Some parsers drop the bits past the 32nd. */
  #exactVarint(): number {
    const start = this.pos;
    const value = this.#varint();
    if (this.pos - start >= 5 && (this.#bytes[start + 4] ?? 0) > 0x0f) throw new Error('a tag or length is too large');
    return value;
  }

  #leaf<Value>(read: (this: this) => Value): Value {
    this.#count();
    this.#next = 'leaf';
    const value = read.call(this);
    this.#next = 'tag';
    return value;
  }

  #open(length: number): void {
    this.#count();
    if (this.#parents.push(this.#message) > this.#limits.maxDepth) {
      throw new Error(`it is nested more than ${this.#limits.maxDepth} messages deep`);
    }
    this.#message = { end: this.pos + length, guard: this.#message.guard?.inner?.[this.#tag >>> 3], seen: 0 };
    this.#next = 'tag';
  }

  #count(): void {
    const message = this.#message;
    const field = this.#tag >>> 3;
    if (!message.guard || message.guard.lists?.includes(field)) return;
    if (message.seen & (1 << field)) throw new Error(`field ${field} of a message is given twice`);
    message.seen |= 1 << field;
  }

  #leaveFinished(): void {
    while (this.pos >= this.#message.end) {
      if (this.pos > this.#message.end) throw new Error('a field is longer than the message that holds it');
      const parent = this.#parents.pop();
      if (!parent) return;
      this.#message = parent;
    }
  }
}
