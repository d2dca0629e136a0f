import { ByteList } from '../../util/byte-list.js';
import type { Frame, Splitter } from '../codec.js';

const [LF, CR, COLON] = [0x0a, 0x0d, 0x3a];

/**
 * Cuts a byte stream where its events end, so that each can be read before it is relayed unchanged.
 * SSE parsers give events but not their bytes.
 */
export class SseSplitter implements Splitter {
  #held: ByteList | undefined;
  #line: 'empty' | 'comment' | 'field' = 'empty';
  #inEvent = false;
  #afterCr = false;
  #overflowing = false;

  get heldBytes(): number {
    return this.#held?.size ?? 0;
  }

  push(chunk: Buffer, maxBytes: number): Frame[] {
    const frames: Frame[] = [];
    let frameStart = 0;
    let at = 0;
    if (this.#afterCr && chunk[0] === LF) {
      at = 1;
      if (!this.#inEvent) frameStart = this.#cut(chunk, 0, 1, frames, maxBytes);
    }
    let nextCr = chunk.indexOf(CR, at);
    let nextLf = chunk.indexOf(LF, at);
    while (at < chunk.length) {
      if (nextCr !== -1 && nextCr < at) nextCr = chunk.indexOf(CR, at);
      if (nextLf !== -1 && nextLf < at) nextLf = chunk[at] === LF ? at : chunk.indexOf(LF, at);
      const lineEnd = nextCr === -1 || (nextLf !== -1 && nextLf < nextCr) ? nextLf : nextCr;
      if (this.#line === 'empty' && lineEnd !== at) this.#line = chunk[at] === COLON ? 'comment' : 'field';
      if (lineEnd === -1) break;
      at = lineEnd + (chunk[lineEnd] === CR && chunk[lineEnd + 1] === LF ? 2 : 1);
      this.#inEvent = this.#line === 'field' || (this.#line === 'comment' && this.#inEvent);
      this.#line = 'empty';
      if (!this.#inEvent) frameStart = this.#cut(chunk, frameStart, at, frames, maxBytes);
    }
    if (chunk.length > 0) this.#afterCr = chunk[chunk.length - 1] === CR;
    if (frameStart < chunk.length) this.#hold(chunk.subarray(frameStart), frames, maxBytes);
    return frames;
  }

  takeHeld(): Buffer | undefined {
    const bytes = this.#held?.take();
    this.#held = undefined;
    return bytes;
  }

  #cut(chunk: Buffer, start: number, end: number, frames: Frame[], maxBytes: number): number {
    let bytes = end - start === chunk.length ? chunk : chunk.subarray(start, end);
    if (this.#held) {
      this.#held.add(bytes);
      bytes = this.takeHeld() ?? bytes;
    }
    frames.push({ bytes, part: this.#overflowing || bytes.length > maxBytes ? 'last_piece' : 'whole' });
    this.#overflowing = false;
    return end;
  }

  #hold(bytes: Buffer, frames: Frame[], maxBytes: number): void {
    this.#held ??= new ByteList();
    this.#held.add(bytes);
    this.#overflowing ||= this.heldBytes > maxBytes;
    if (this.#overflowing) frames.push({ bytes: this.takeHeld() ?? bytes, part: 'piece' });
  }
}
