import { randomUUID } from 'node:crypto';
import { writeJson } from '../../a2a/json/raw/write.js';
import { parseReply } from '../../a2a/json/reply.js';
import { Losses } from '../../a2a/translate/losses.js';
import type { Part, StatusUpdate } from '../../a2a/translate/model.js';
import { ObjectReader } from '../../a2a/translate/read-objects.js';
import { checkUnfinished } from './ends.js';
import type { Inspector } from './inspector.js';
import { atLeastOne, cutEnd, isText, joinedText, sharedEnds, spread, withText } from './text.js';

/** Past this the oldest update goes on without the text that must wait, which joins the next one's. */
const MAX_HELD_BYTES = 32 * 1024;

export const partsOf = ({ status }: StatusUpdate) => status.message?.parts ?? [];
const textIn = (update: StatusUpdate) => joinedText(partsOf(update));

/** Status updates that wait, each whole, until a window of text has followed theirs. Many agents stream in them. */
export class HeldMessages {
  readonly #inspector: Inspector;
  #updates: StatusUpdate[];

  constructor(inspector: Inspector, state: readonly string[] = []) {
    this.#inspector = inspector;
    this.#updates = state.map(read);
  }

  get state(): string[] {
    return this.#updates.map(jsonOf);
  }

  /** Resolves to the updates that need wait no longer. The hook has seen their text, and nothing else of them. */
  async add(updates: readonly StatusUpdate[]): Promise<StatusUpdate[]> {
    const all = [...this.#updates.splice(0), ...updates];
    const given = all.map(textIn);
    const { text, keep } = await checkUnfinished(this.#inspector, given.join(''));
    const held = withChecked(all, text);
    const texts = held.map(textIn);
    // Some agents send all of their text so far each time.
    const added = texts.map((it, n) => it.length - (repeats(given, n) ? (texts[n - 1]?.length ?? 0) : 0));
    let following = sum(added);
    const sizes = held.map((update) => jsonOf(update).length);
    const ready: StatusUpdate[] = [];
    for (let n = 0; n < all.length; n++) {
      following -= added[n] ?? 0;
      if (following < keep && sum(sizes) <= MAX_HELD_BYTES) break;
      sizes.shift();
      const [update, next] = held.splice(0, 2) as [StatusUpdate, StatusUpdate?];
      const [start, end] = cutEnd(partsOf(update), Math.max(keep - following, 0));
      ready.push(withParts(update, atLeastOne(start)));
      const isInNext = repeats(given, n + 1) && textIn(update).length > this.#inspector.window;
      const rest = isInNext ? '' : joinedText(end);
      if (next) held.unshift(rest ? withParts(next, withText(partsOf(next), rest + textIn(next))) : next);
      else if (rest) held.push(plainUpdate(update, rest));
    }
    // A copy keeps no event's bytes alive.
    this.#updates = held.map((update) => (copies.has(update) ? update : read(jsonOf(update))));
    return ready;
  }

  /** At the end of the turn: all that is held and then `last`, with their text checked as one. */
  async flush(last?: StatusUpdate): Promise<StatusUpdate[]> {
    const all = [...this.#updates.splice(0), ...(last ? [last] : [])];
    const texts = all.map(textIn).filter(Boolean);
    return texts.length > 1 ? withChecked(all, await this.#inspector.text(texts.join(''))) : all;
  }

  /** Forgets the messages with these ids. */
  drop(ids: ReadonlySet<string | undefined>): void {
    this.#updates = this.#updates.filter(({ status }) => !ids.has(status.message?.messageId ?? ''));
  }
}

/** The JSON that each held update was read from. */
const copies = new WeakMap<StatusUpdate, string>();

function read(json: string): StatusUpdate {
  const update = new ObjectReader('1.0', new Losses(), false).statusUpdate(parseReply(Buffer.from(json)));
  copies.set(update, json);
  return update;
}

const jsonOf = (update: StatusUpdate) => copies.get(update) ?? writeJson(update).toString();
const sum = (numbers: readonly number[]) => numbers.reduce((a, b) => a + b, 0);
const repeats = (texts: readonly string[], n: number) => n > 0 && texts[n]?.startsWith(texts[n - 1] ?? '') === true;

function withChecked(updates: readonly StatusUpdate[], checked: string): StatusUpdate[] {
  const given = updates.map(textIn);
  if (given.join('') === checked) return [...updates];
  // An update with no text part has no place for any.
  const texts = spread(given.at(-1) ? given : given.slice(0, -1), checked);
  for (let n = texts.length - 1; n > 0; n--) {
    // The earlier form of a text that was changed may hold the start of what was taken out.
    const [earlier = '', text = ''] = texts.slice(n - 1);
    if (repeats(given, n) && text !== given[n] && earlier === given[n - 1]) {
      texts[n - 1] = earlier.slice(0, sharedEnds(earlier, text).start);
    }
  }
  return updates.map((it, n) => (partsOf(it).some(isText) ? withParts(it, withText(partsOf(it), texts[n] ?? '')) : it));
}

function withParts(update: StatusUpdate, parts: readonly Part[]): StatusUpdate {
  return { ...update, status: { ...update.status, message: { role: 'ROLE_AGENT', ...update.status.message, parts } } };
}

function plainUpdate({ taskId, contextId, status: { state } }: StatusUpdate, text: string): StatusUpdate {
  const message = { messageId: randomUUID(), role: 'ROLE_AGENT', parts: [{ text }] } as const;
  return { taskId, contextId, status: { state, message } };
}
