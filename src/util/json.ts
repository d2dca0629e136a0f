export type JsonObject = Record<string, unknown>;

const TYPES: Record<number, RawJson['type']> = { 34: 'string', 91: 'array', 123: 'object' };

/** A valid JSON value that is still bytes. It keeps the whole buffer that it is part of alive. */
export class RawJson {
  readonly bytes: Buffer;
  readonly start: number;
  readonly end: number;
  /** Where the last item starts, in an array of several. */
  readonly lastItem: number | undefined;

  constructor(bytes: Buffer, start: number, end: number, lastItem?: number) {
    this.bytes = bytes;
    this.start = start;
    this.end = end;
    this.lastItem = lastItem;
  }

  get size(): number {
    return this.end - this.start;
  }

  get type(): 'object' | 'array' | 'string' | 'number' {
    return TYPES[this.bytes[this.start] ?? 0] ?? 'number';
  }

  /** The JSON text. */
  toString(): string {
    return this.bytes.toString(undefined, this.start, this.end);
  }

  /** Builds the whole tree, which can take thirty times the bytes, and rounds large numbers. */
  toJSON(): unknown {
    return JSON.parse(this.toString());
  }
}

/** False for an object that is still raw. */
export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof RawJson);
}

/** The value if it is a non-empty string. */
export function asText(value: unknown): string | undefined {
  return typeof value === 'string' && value !== '' ? value : undefined;
}

export function mapValues<From, To>(
  object: Readonly<Record<string, From>>,
  change: (value: From, key: string) => To,
): Record<string, To> {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));
}
