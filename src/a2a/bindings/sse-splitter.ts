import type { Frame } from '../codec.js';
import { FrameCutter } from './frame-cutter.js';

const [LF, CR, COLON] = [0x0a, 0x0d, 0x3a];

/**
 * Cuts a byte stream where its events end, so that each can be read before it is relayed unchanged.
 * SSE parsers give events but not their bytes.
 */
export class SseSplitter extends FrameCutter {
  #line: 'empty' | 'comment' | 'field' = 'empty';
  #inEvent = false;
  #afterCr = false;

  push(chunk: Buffer, maxBytes: number): Frame[] {
    const frames: Frame[] = [];
    let frameStart = 0;
    let at = 0;
    if (this.#afterCr && chunk[0] === LF) {
      at = 1;
      if (!this.#inEvent) frameStart = this.cut(chunk, 0, 1, frames, maxBytes);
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
      if (!this.#inEvent) frameStart = this.cut(chunk, frameStart, at, frames, maxBytes);
    }
    if (chunk.length > 0) this.#afterCr = chunk[chunk.length - 1] === CR;
    if (frameStart < chunk.length) this.hold(chunk.subarray(frameStart), frames, maxBytes);
    return frames;
  }
}
