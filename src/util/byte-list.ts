const MAX_LOOSE_PIECES = 256;

/**
 * Gathers a body from its chunks. A Buffer costs hundreds of bytes whatever it holds, so chunks are joined in batches:
 * otherwise a body sent a byte at a time would take hundreds of times the memory that is counted for it.
 */
export class ByteList {
  size = 0;
  #pieces: Buffer[] = [];
  #loose = 0;

  add(chunk: Buffer): void {
    this.#pieces.push(chunk);
    this.size += chunk.length;
    if (++this.#loose < MAX_LOOSE_PIECES) return;
    this.#pieces.push(Buffer.concat(this.#pieces.splice(-this.#loose)));
    this.#loose = 0;
  }

  /** Empties the list. Of several chunks, only the first `maxBytes` are joined. */
  take(maxBytes = this.size): Buffer {
    const pieces = this.#pieces;
    const length = Math.min(this.size, maxBytes);
    this.#pieces = [];
    this.size = 0;
    this.#loose = 0;
    return pieces.length === 1 && pieces[0] ? pieces[0] : Buffer.concat(pieces, length);
  }
}
