import { isUtf8 } from 'node:buffer';
import { randomUUID } from 'node:crypto';
import { writeJson } from '../../../a2a/json/raw/write.js';
import { parseReply } from '../../../a2a/json/reply.js';
import { Losses } from '../../../a2a/translate/losses.js';
import type { A2aReply, Part } from '../../../a2a/translate/model.js';
import { ObjectReader } from '../../../a2a/translate/read-objects.js';
import {
  atLeastOne,
  contentOf,
  cutEnd,
  joined,
  MEDIA,
  type Medium,
  type PerMedium,
  perMedium,
  sharedEnds,
  trimmed,
  wholeCut,
  withContent,
} from '../text.js';
import { MESSAGES, type Mend, trackOf } from './seams.js';

/** An event's text or bytes: how many it came with, how many of those a mend may still take, and how many it has. */
interface Span {
  length: number;
  open: number;
  taken: number;
}

/** A checked event that waits. */
export interface Held {
  /** As JSON between two events, which keeps no event's bytes alive. */
  event: A2aReply | string;
  kind: 'artifactUpdate' | 'statusUpdate' | 'message';
  readonly track: string;
  readonly id?: string;
  spans: PerMedium<Span>;
  /** How much of its text only repeats the message before it. */
  repeated?: number;
  /** Whether no event has yet given its artifact a place among the others. */
  opens?: boolean;
  /** Whether its start has gone on. */
  isRest?: boolean;
}

export const messageIn = ({ statusUpdate, message }: A2aReply) => statusUpdate?.status.message ?? message;
export const partsIn = (event: A2aReply) => (event.artifactUpdate?.artifact ?? messageIn(event))?.parts ?? [];
export const trackIn = ({ artifactUpdate: it }: A2aReply) => (it ? trackOf(it.artifact.artifactId) : MESSAGES);

export function withParts(event: A2aReply, given: readonly Part[]): A2aReply {
  if (given.length === 0 && partsIn(event).length === 0) return event;
  const [{ artifactUpdate, statusUpdate }, parts] = [event, atLeastOne(given)];
  if (artifactUpdate) return { artifactUpdate: { ...artifactUpdate, artifact: { ...artifactUpdate.artifact, parts } } };
  const message = { role: 'ROLE_AGENT', ...messageIn(event), parts } as const;
  return statusUpdate
    ? { statusUpdate: { ...statusUpdate, status: { ...statusUpdate.status, message } } }
    : { message };
}

/** Checked events, each of which waits until a window has followed it in its track. A mend can then still reach it. */
export class HeldEvents {
  readonly #window: number;
  #all: Held[];

  constructor(window: number, state: readonly Held[] = []) {
    this.#window = window;
    this.#all = [...state];
  }

  get state(): readonly Held[] {
    for (const held of this.#all)
      if (typeof held.event !== 'string') held.event = writeJson(held.event[held.kind]).toString();
    return this.#all;
  }

  get hasUpdates(): boolean {
    return this.#all.some(({ kind }) => kind !== 'message');
  }

  get size(): number {
    return this.state.reduce((sum, { event }) => sum + (event as string).length, 0);
  }

  add(event: A2aReply, more: Pick<Held, 'repeated' | 'opens' | 'isRest'> & { spans?: PerMedium<Span> }): void {
    const kind = event.artifactUpdate ? 'artifactUpdate' : event.statusUpdate ? 'statusUpdate' : 'message';
    const spans = more.spans ?? perMedium((medium) => spanOf(joined(partsIn(event), medium).length));
    this.#all.push({ ...more, event, kind, track: trackIn(event), id: messageIn(event)?.messageId, spans });
  }

  /** Takes out the events that a later one holds again. */
  remove(isRepeated: (held: Held) => boolean): Held[] {
    const removed = this.#all.filter(isRepeated);
    if (removed.length > 0) this.#all = this.#all.filter((held) => !isRepeated(held));
    return removed;
  }

  /** Takes the start of a secret off the end of each order. */
  mend(medium: Medium, { tails }: Mend): void {
    for (const { length, rank } of tails) {
      const inOrder = this.#all.filter(({ track }) => rank(track) >= 0).sort((a, b) => rank(a.track) - rank(b.track));
      let left = length;
      for (let held = inOrder.pop(); held && left > 0; held = inOrder.pop()) {
        const span = held.spans[medium];
        trim(held, medium, Math.min(left - span.taken, span.open));
        left -= span.length;
      }
    }
  }

  /** The earlier forms of a message that the hook changed may hold the start of what it took out. */
  trimEarlierForms(text: string): void {
    for (const held of this.#all.filter(({ track }) => track === MESSAGES).reverse()) {
      const earlier = joined(partsIn(eventOf(held)), 'text');
      trim(held, 'text', earlier.length - sharedEnds(earlier, text).start);
      if (!held.repeated) return;
    }
  }

  /** What need wait no longer in one track. Only a long chunk of text is cut. */
  release(track: string, cutsChunks: boolean): A2aReply[] {
    const ready: A2aReply[] = [];
    for (const [held, keep] of this.#withKeep(track)) {
      const isFree = MEDIA.every((medium) => keep[medium] === 0);
      const isLong = MEDIA.some((medium) => held.spans[medium].length > this.#window);
      if (!isFree && (track === MESSAGES || !isLong || !cutsChunks)) break;
      const [start, rest] = cutEnd(partsIn(eventOf(held)), keep);
      if (rest.length > 0 && start.length === 0) break;
      this.#pass(held, start, rest, ready);
      if (rest.length > 0) break;
    }
    return ready;
  }

  /** To make room: all but the bare ends of text and bytes. A client may take a cut file for two, so few are cut. */
  squeeze(): A2aReply[] {
    const ready: A2aReply[] = [];
    const isLarge = ({ event }: Held) => (event as string).length > 8 * this.#window + 1024;
    for (const track of new Set(this.state.filter(isLarge).map((held) => held.track))) {
      for (const [held, keep] of this.#withKeep(track)) {
        const { append, lastChunk } = eventOf(held).artifactUpdate ?? {};
        let parts = partsIn(eventOf(held));
        const rest: Part[] = [];
        for (const medium of MEDIA) {
          const content = joined(parts, medium);
          if (medium === 'raw' && !append && isFinished(content, lastChunk)) continue;
          const end = content.slice(wholeCut(content, content.length - keep[medium]));
          const { filename, mediaType } = parts.findLast((part) => contentOf(part, medium)) ?? {};
          if (end) rest.push(withContent({ filename, mediaType }, medium, end));
          parts = trimmed(parts, medium, { tail: end.length });
        }
        // The ends before it would be appended to what has replaced them.
        if (track !== MESSAGES && !append) this.remove((it) => it !== held && it.track === track && it.isRest === true);
        this.#pass(held, parts, rest, ready);
      }
    }
    return ready;
  }

  flush(): A2aReply[] {
    return this.#all.splice(0).map(eventOf);
  }

  /** A track's events, each with how much of its end must still wait. */
  #withKeep(track: string): [Held, PerMedium<number>][] {
    const wanted = perMedium(() => this.#window);
    const last = this.#all.filter((held) => held.track === track).reverse();
    const all = last.map((held): [Held, PerMedium<number>] => {
      const keep = perMedium((medium) => (held.spans[medium].length > 0 ? Math.max(wanted[medium], 0) : 0));
      wanted.text -= held.spans.text.length - (held.repeated ?? 0);
      wanted.raw -= held.spans.raw.length;
      return [held, keep];
    });
    return all.reverse();
  }

  /** Adds the event to `ready` with the parts `start`, and holds `rest` in its place. */
  #pass(held: Held, start: readonly Part[], rest: readonly Part[], ready: A2aReply[]): void {
    const [event, at] = [eventOf(held), this.#all.indexOf(held)];
    // Clients list artifacts as they begin, so one that waits whole is begun with no text. Its event replaces that.
    for (const earlier of held.opens ? this.#all.slice(0, at).filter(({ opens }) => opens) : []) {
      const first = eventOf(earlier);
      ready.push(chunkLike(first, [], {}));
      if (first.artifactUpdate?.append) earlier.event = { artifactUpdate: { ...first.artifactUpdate, append: false } };
      earlier.opens = false;
    }
    if (rest.length === 0) {
      this.#all.splice(at, 1);
      ready.push(withParts(event, start));
      return;
    }
    const { artifactUpdate: chunk, statusUpdate } = event;
    ready.push(withParts(chunk ? { artifactUpdate: { ...chunk, lastChunk: undefined } } : event, start));
    const { taskId, contextId } = statusUpdate ?? messageIn(event) ?? {};
    const message = { messageId: randomUUID(), taskId, contextId, role: 'ROLE_AGENT', parts: rest } as const;
    if (chunk) held.event = chunkLike(event, rest, { append: true, lastChunk: chunk.lastChunk });
    else if (!statusUpdate) held.event = { message };
    else
      held.event = {
        statusUpdate: { ...statusUpdate, metadata: undefined, status: { ...statusUpdate.status, message } },
      };
    const spans = perMedium((medium) => {
      const [{ length }, { open, taken }] = [joined(rest, medium), held.spans[medium]];
      return { length: length + taken, open: Math.min(open, length), taken };
    });
    Object.assign(held, { spans, isRest: true, opens: false, repeated: 0 });
  }
}

/** Whether no text can go on from this file: it ends in a byte that is none, or is binary and said to be whole. */
function isFinished(file: string, lastChunk = false): boolean {
  const end = new TextDecoder().decode(Buffer.from(file.slice(-8), 'latin1'), { stream: true });
  return /[^\P{Cc}\s]$|\ufffd$/u.test(end) || (lastChunk && !isUtf8(Buffer.from(file, 'latin1')));
}

/** `head` characters at its start are a mend's already. */
export const spanOf = (length: number, head = 0): Span => ({ length, open: Math.max(length - head, 0), taken: 0 });

export function eventOf({ event, kind }: Held): A2aReply {
  if (typeof event !== 'string') return event;
  return { [kind]: new ObjectReader('1.0', new Losses(), false)[kind](parseReply(Buffer.from(event))) };
}

function trim(held: Held, medium: Medium, tail: number): void {
  if (tail <= 0) return;
  const [event, span] = [eventOf(held), held.spans[medium]];
  held.event = withParts(event, trimmed(partsIn(event), medium, { tail }));
  span.open = Math.max(span.open - tail, 0);
  span.taken += tail;
}

/** A chunk of the same artifact, with nothing but these parts. */
function chunkLike(
  event: A2aReply,
  parts: readonly Part[],
  flags: { append?: boolean; lastChunk?: boolean },
): A2aReply {
  const { taskId = '', contextId, artifact } = event.artifactUpdate ?? {};
  const bare = { artifactId: artifact?.artifactId, parts: atLeastOne(parts) };
  return { artifactUpdate: { taskId, contextId, ...flags, artifact: bare } };
}
