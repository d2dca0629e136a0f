import { itemsOf, memberOf, textOf } from '../../a2a/json/raw/open.js';
import { rawJson, writeJson } from '../../a2a/json/raw/write.js';
import { repeatsKey } from '../../a2a/json/repeated-keys.js';
import type { Losses } from '../../a2a/translate/losses.js';
import type { Part } from '../../a2a/translate/model.js';
import { isObjectData } from '../../a2a/translate/user-data.js';
import type { Steps } from '../../util/turns.js';
import type { Places, PlaceVisitor } from './places.js';
import { atLeastOne, contentOf, MEDIA, type Medium, spread, withContent } from './text.js';

/** The metadata key that names the field which a part stands for. */
const FIELD = 'a2a-gateway/field';
const IDS = 'ids';
/** A UUID, a numbered word, a common media type or a few characters: a hook could tell nothing from one. */
const SAYS_NOTHING =
  /^(?:.{0,8}|[a-z]{1,10}[-_]\d{1,4}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|text\/plain|application\/json)$/i;

export const PARTS_PER_STEP = 1000;

export interface ViewOptions {
  readonly losses: Losses;
  /** Whether the receiver has this id or URL already. */
  readonly isKnown?: (value: string) => boolean;
  /** Shown like ids. */
  readonly fixed?: readonly string[];
}

export interface Replacement<Subject> {
  readonly subject: Subject;
  /** False when the hook found something only in joined text. That is taken out, and the rest must be shown again. */
  readonly isDone: boolean;
  /** Ids that the hook left out of its answer, perhaps because it objects to them. */
  readonly missingIds: readonly string[] | undefined;
}

/** The text of one group, or the bytes of one list, as a client would join them. */
interface Join {
  readonly field: string;
  readonly medium: Medium;
  readonly content: string;
  /** Indexes of lists. */
  readonly lists: readonly number[];
}

/** A message as the flat list of parts that a hook is sent, and the way back from the hook's own list. */
export class View<Subject> {
  /** The message's own parts first, and then one for each other field. */
  readonly parts: Part[] = [];
  /** What passes if the hook changes nothing. */
  readonly subject: Subject;
  readonly #places: Places<Subject>;
  readonly #options: ViewOptions;
  readonly #lists: Part[][] = [];
  readonly #fields = new Map<string, Part>();
  readonly #joins: Join[] = [];
  readonly #groups = new Map<string, number[]>();
  readonly #ids: Set<string>;

  /** The view has no `parts` until `fill` has run. */
  constructor(subject: Subject, places: Places<Subject>, options: ViewOptions) {
    this.#places = places;
    this.#options = options;
    const ids = new Set(options.fixed);
    this.#ids = ids;
    const show = (field: string, part: Part) => this.#show(field, part);
    this.subject = places(subject, {
      parts: (parts, group) => {
        const [shown, lists] = [[...parts], this.#groups.get(group) ?? []];
        lists.push(this.#lists.push(shown) - 1);
        this.#groups.set(group, lists);
        return shown;
      },
      text(text, field) {
        if (text !== undefined) show(field, { text });
        return text;
      },
      texts(texts, field) {
        if (texts) show(field, { data: texts });
        return texts;
      },
      data: (given, field) => {
        const data = this.#whole(given);
        if (data !== undefined) show(field, { data });
        return data;
      },
      fixed(...values) {
        for (const value of values) if (value && !SAYS_NOTHING.test(value) && !options.isKnown?.(value)) ids.add(value);
      },
    });
  }

  *fill(joins: boolean): Steps<void> {
    for (const list of this.#lists) {
      for (const [index, part] of list.entries()) {
        const [data, metadata] = [this.#whole(part.data), this.#whole(part.metadata)];
        if (data !== part.data || metadata !== part.metadata) list[index] = { ...part, data, metadata };
        if (this.parts.push(list[index] as Part) % PARTS_PER_STEP === 0) yield;
      }
    }
    for (const group of joins ? this.#groups.values() : []) {
      for (const medium of MEDIA) {
        for (const lists of medium === 'text' ? [group] : group.map((list) => [list])) {
          const pieces = this.#partsOf({ lists, medium }).length > 1 ? yield* this.#pieces({ lists, medium }) : [];
          if (pieces.filter(Boolean).length < 2) continue;
          const join = { field: `joined[${this.#joins.length}]`, medium, lists, content: pieces.join('') };
          this.#joins.push(join);
          this.#show(join.field, withContent({}, medium, join.content));
        }
      }
    }
    if (this.#ids.size > 0) this.#show(IDS, { data: [...this.#ids] });
    for (const part of this.#fields.values()) this.parts.push(part);
  }

  /** The message with the hook's parts in place of its own, or undefined if they change an id. */
  *replaced(answer: readonly Part[]): Steps<Replacement<Subject> | undefined> {
    const isAsLong = answer.length === this.parts.length;
    const { lists, fields } = isAsLong ? this.#byPosition(answer) : yield* this.#byContent(answer);
    const [ids, shownIds] = [fields.get(IDS)?.data, this.#fields.get(IDS)?.data];
    if (ids !== undefined && JSON.stringify(ids) !== JSON.stringify(shownIds)) return undefined;
    const missingIds = ids === undefined ? (shownIds as string[] | undefined) : undefined;
    if (missingIds && this.parts.length === 1) return undefined;

    let mended: Part[][] | undefined;
    for (const join of this.#joins) {
      const { field, medium, content } = join;
      const changed = contentOf(fields.get(field), medium);
      if (changed === content || changed === (yield* this.#pieces(join, lists)).join('')) continue;
      const pieces = yield* this.#pieces(join);
      const changes = spread(pieces, changed);
      yield;
      let next = 0;
      const mend = (part: Part) => {
        if (part[medium] === undefined) return part;
        const [before, after = ''] = [pieces[next], changes[next++]];
        return before === after ? part : withContent(part, medium, after);
      };
      mended ??= [...this.#lists];
      for (const list of join.lists) mended[list] = (mended[list] ?? []).map(mend);
    }
    return { subject: this.#rebuilt(mended ?? lists, mended ? this.#fields : fields), isDone: !mended, missingIds };
  }

  #show(field: string, part: Part): void {
    this.#fields.set(field, { ...part, metadata: { [FIELD]: field } });
  }

  #partsOf({ lists, medium }: Pick<Join, 'lists' | 'medium'>, source = this.#lists): Part[] {
    return lists.flatMap((list) => source[list]?.filter((part) => part[medium] !== undefined) ?? []);
  }

  #pieces(join: Pick<Join, 'lists' | 'medium'>, source = this.#lists): Steps<string[]> {
    return mapInSteps(this.#partsOf(join, source), (part) => contentOf(part, join.medium));
  }

  /** The receiver must get no value that the hook's parser would hide. */
  #whole(data: unknown): unknown {
    if (!repeatsKey(data)) return data;
    this.#options.losses.add('unknown_field');
    return rawJson(JSON.stringify(data));
  }

  #byPosition(answer: readonly Part[]) {
    let next = 0;
    const lists = this.#lists.map((list) => list.map(() => answer[next++] as Part));
    return { lists, fields: new Map(Array.from(this.#fields.keys(), (field) => [field, answer[next++] as Part])) };
  }

  /** A part that is unchanged returns to its list, and a new one goes to the first list that lost any. */
  *#byContent(answer: readonly Part[]) {
    const keyOf = (part: Part) => writeJson(part).toString();
    const homes = new Map<string, number[]>();
    const origins = this.#lists.flatMap((list, index) => list.map(() => index));
    // From the last, so that equal parts take their homes off the end.
    yield* mapInSteps(this.#lists.flat().reverse(), (part) => {
      const key = keyOf(part);
      (homes.get(key) ?? homes.set(key, []).get(key))?.push(origins.pop() ?? 0);
    });
    const fields = new Map<string, Part>();
    const own = yield* mapInSteps(answer, (part) => {
      const field = textOf(memberOf(part.metadata, FIELD));
      if (field === undefined || !this.#fields.has(field)) return { part, home: homes.get(keyOf(part))?.pop() };
      fields.set(field, part);
      return [];
    });
    const emptied = [...homes.values()].flat().sort((a, b) => a - b)[0] ?? 0;
    const lists: Part[][] = this.#lists.map(() => []);
    for (const { part, home = emptied } of own.flat()) lists[home]?.push(part);
    return { lists, fields };
  }

  /** A field whose part is missing, or of another kind, is left out. */
  #rebuilt(lists: readonly (readonly Part[])[], fields: ReadonlyMap<string, Part>): Subject {
    let next = 0;
    const visitor: PlaceVisitor = {
      parts: () => atLeastOne(lists[next++] ?? []),
      text: (_text, field) => textOf(fields.get(field)?.text),
      texts(texts, field) {
        return texts && Array.from(itemsOf(fields.get(field)?.data)).flatMap((item) => textOf(item) ?? []);
      },
      data(_data, field, isObject) {
        const data = fields.get(field)?.data;
        return !isObject || isObjectData(data) ? data : undefined;
      },
      fixed() {},
    };
    return this.#places(this.subject, visitor);
  }
}

function* mapInSteps<Item, Result>(items: readonly Item[], change: (item: Item) => Result): Steps<Result[]> {
  const results: Result[] = [];
  for (const item of items) if (results.push(change(item)) % PARTS_PER_STEP === 0) yield;
  return results;
}
