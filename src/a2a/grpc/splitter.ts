import { ByteList } from '../../util/byte-list.js';
import { FrameCursor, TRAILERS } from '../../util/grpc-frames.js';
import type { Frame, Splitter } from '../codec.js';

export class GrpcSplitter implements Splitter {
  readonly #cursor = new FrameCursor();
  readonly #held = new ByteList();
  #inPieces = false;
  #isTrailers = false;

  get heldBytes(): number {
    return this.#held.size;
  }

  push(chunk: Buffer, maxBytes: number): Frame[] {
    const frames: Frame[] = [];
    for (let start = 0; start < chunk.length; ) {
      if (this.#cursor.isBetweenFrames) this.#isTrailers = chunk[start] === TRAILERS;
      const end = this.#cursor.passFrame(chunk, start);
      this.#held.add(chunk.subarray(start, end));
      start = end;
      if (this.#cursor.isBetweenFrames) {
        frames.push({ bytes: this.#held.take(), part: this.#inPieces ? 'last_piece' : 'whole' });
        this.#inPieces = false;
      } else if (this.#inPieces || (this.#held.size > maxBytes && !this.#isTrailers)) {
        frames.push({ bytes: this.#held.take(), part: 'piece' });
        this.#inPieces = true;
      }
    }
    return frames;
  }

  takeHeld(): Buffer | undefined {
    return this.#held.size > 0 ? this.#held.take() : undefined;
  }
}
