import { ByteList } from '../../util/byte-list.js';
import type { Frame, Splitter } from '../codec.js';

/** The part of a splitter that holds an unfinished event. A subclass finds where events end. */
export abstract class FrameCutter implements Splitter {
  #held: ByteList | undefined;
  #overflowing = false;

  abstract push(chunk: Buffer, maxBytes: number): Frame[];

  get heldBytes(): number {
    return this.#held?.size ?? 0;
  }

  takeHeld(): Buffer | undefined {
    const bytes = this.#held?.take();
    this.#held = undefined;
    return bytes;
  }

  protected cut(chunk: Buffer, start: number, end: number, frames: Frame[], maxBytes: number): number {
    let bytes = end - start === chunk.length ? chunk : chunk.subarray(start, end);
    if (this.#held) {
      this.#held.add(bytes);
      bytes = this.takeHeld() ?? bytes;
    }
    frames.push({ bytes, part: this.#overflowing || bytes.length > maxBytes ? 'last_piece' : 'whole' });
    this.#overflowing = false;
    return end;
  }

  protected hold(bytes: Buffer, frames: Frame[], maxBytes: number): void {
    this.#held ??= new ByteList();
    this.#held.add(bytes);
    this.#overflowing ||= this.heldBytes > maxBytes;
    if (this.#overflowing) frames.push({ bytes: this.takeHeld() ?? bytes, part: 'piece' });
  }
}
