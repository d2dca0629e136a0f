import { itemsOf, memberOf, textOf } from '../../a2a/json/raw/open.js';
import { rawJson, writeJson } from '../../a2a/json/raw/write.js';
import { repeatsKey } from '../../a2a/json/repeated-keys.js';
import type { Losses } from '../../a2a/translate/losses.js';
import type { Part } from '../../a2a/translate/model.js';
import { isObjectData } from '../../a2a/translate/user-data.js';
import { EVENT_TEXT, type Places, type PlaceVisitor } from './places.js';
import { isText, joinedText, spread } from './text.js';

/** The metadata key that names the field which a part stands for. */
const FIELD = 'a2a-gateway/field';
const IDS = 'ids';
/** A UUID, a numbered word, a common media type or a few characters: a hook could tell nothing from one. */
const SAYS_NOTHING =
  /^(?:.{0,8}|[a-z]{1,10}[-_]\d{1,4}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|text\/plain|application\/json)$/i;

export interface ViewOptions {
  readonly losses: Losses;
  /** Whether the receiver has this id or URL already. */
  readonly isKnown?: (value: string) => boolean;
  /** The end of the text that came before this event's. */
  readonly before?: string;
  /** Parts that the hook has already seen. */
  readonly checked?: ReadonlySet<Part>;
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

/** The text of one group as a client would join it. */
interface Join {
  readonly field: string;
  readonly before: string;
  /** Indexes of lists. */
  readonly lists: number[];
}

/** A message as the flat list of parts that a hook is sent, and the way back from the hook's own list. */
export class View<Subject> {
  /** The message's own parts first, and then one for each other field. */
  readonly parts: Part[];
  /** What passes if the hook changes nothing. */
  readonly subject: Subject;
  readonly #places: Places<Subject>;
  readonly #options: ViewOptions;
  readonly #lists: (readonly Part[])[] = [];
  readonly #fields = new Map<string, Part>();
  readonly #joins: Join[];

  constructor(subject: Subject, places: Places<Subject>, options: ViewOptions, joins = true) {
    this.#places = places;
    this.#options = options;
    const groups = new Map<string, Join>();
    const ids = new Set(options.fixed);
    const show = (field: string, part: Part) => this.#fields.set(field, { ...part, metadata: { [FIELD]: field } });
    this.subject = places(subject, {
      parts: (parts, group) => {
        if (this.#isChecked(parts)) return parts;
        const before = (group === EVENT_TEXT && options.before) || '';
        const join = groups.get(group) ?? { field: `joined[${groups.size}]`, before, lists: [] };
        const shown = parts.map((it) => ({ ...it, data: this.#whole(it.data), metadata: this.#whole(it.metadata) }));
        groups.set(group, join);
        join.lists.push(this.#lists.push(shown) - 1);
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
    this.#joins = [...groups.values()].filter((it) => joins && this.#pieces(it).filter(Boolean).length > 1);
    for (const join of this.#joins) show(join.field, { text: this.#pieces(join).join('') });
    if (ids.size > 0) show(IDS, { data: [...ids] });
    this.parts = [...this.#lists.flat(), ...this.#fields.values()];
  }

  /** The message with the hook's parts in place of its own, or undefined if they change an id. */
  replaced(answer: readonly Part[]): Replacement<Subject> | undefined {
    const { lists, fields } = answer.length === this.parts.length ? this.#byPosition(answer) : this.#byContent(answer);
    const [ids, shownIds] = [fields.get(IDS)?.data, this.#fields.get(IDS)?.data];
    if (ids !== undefined && JSON.stringify(ids) !== JSON.stringify(shownIds)) return undefined;
    const missingIds = ids === undefined ? (shownIds as string[] | undefined) : undefined;
    if (missingIds && this.parts.length === 1) return undefined;
    const straddled = this.#joins.filter((join) => {
      const [joined, separate] = [
        textOf(fields.get(join.field)?.text) ?? '',
        this.#pieces(join, lists).slice(1).join(''),
      ];
      if (joined === this.#fields.get(join.field)?.text) return false;
      return join.before ? !joined.endsWith(separate) : joined !== separate;
    });
    if (straddled.length === 0) return { subject: this.#rebuilt(lists, fields), isDone: true, missingIds };

    const mended = [...this.#lists];
    for (const join of straddled) {
      const texts = spread(this.#pieces(join), textOf(fields.get(join.field)?.text) ?? '', 1);
      let next = 1;
      for (const list of join.lists)
        mended[list] = (mended[list] ?? []).map((part) => (isText(part) ? { ...part, text: texts[next++] } : part));
    }
    return { subject: this.#rebuilt(mended, this.#fields), isDone: false, missingIds };
  }

  /** The text before the group, and then each of its text parts. */
  #pieces({ before, lists }: Join, source = this.#lists): string[] {
    const parts = lists.flatMap((list) => source[list] ?? []);
    return [before, ...parts.filter(isText).map((part) => joinedText([part]))];
  }

  #isChecked(parts: readonly Part[]): boolean {
    return parts.every((part) => this.#options.checked?.has(part));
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
  #byContent(answer: readonly Part[]) {
    const keyOf = (part: Part) => writeJson(part).toString();
    const homes = new Map<string, number[]>();
    for (const [index, list] of this.#lists.entries()) {
      for (const key of list.map(keyOf)) (homes.get(key) ?? homes.set(key, []).get(key))?.push(index);
    }
    const fields = new Map<string, Part>();
    const own = answer.flatMap((part) => {
      const field = textOf(memberOf(part.metadata, FIELD));
      if (field === undefined || !this.#fields.has(field)) return { part, home: homes.get(keyOf(part))?.shift() };
      fields.set(field, part);
      return [];
    });
    const emptied = [...homes.values()].flat().sort((a, b) => a - b)[0] ?? 0;
    const lists: Part[][] = this.#lists.map(() => []);
    for (const { part, home = emptied } of own) lists[home]?.push(part);
    return { lists, fields };
  }

  /** A field whose part is missing, or of another kind, is left out. */
  #rebuilt(lists: readonly (readonly Part[])[], fields: ReadonlyMap<string, Part>): Subject {
    let next = 0;
    const visitor: PlaceVisitor = {
      parts: (parts) => {
        if (this.#isChecked(parts)) return parts;
        const list = lists[next++] ?? [];
        // A2A requires a part, and clients refuse a message with none.
        return list.length > 0 ? list : [{ text: '' }];
      },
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
