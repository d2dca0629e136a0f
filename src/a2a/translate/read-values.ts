import { Refusal } from '../../model/refusal.js';
import { isObject, RawJson } from '../../util/json.js';
import { snakeCase } from '../../util/text.js';
import { runAtOnce, type Steps } from '../../util/turns.js';
import { isList, itemsOf, textOf } from '../json/raw/open.js';
import type { Losses } from './losses.js';
import type { UserData } from './model.js';
import { isObjectData } from './user-data.js';

/** The fields of one type of object, by every spelling that any dialect has for them. */
interface Shape<Name extends string> {
  readonly type: string;
  readonly names: ReadonlyMap<string, Name>;
}

export type Fields<Name extends string> = Partial<Record<Name, unknown>>;

export function shape<const Name extends string>(
  type: string,
  names: readonly Name[],
  aliases: Record<string, NoInfer<Name>> = {},
): Shape<Name> {
  const spellings = [...names.map((name) => [name, name] as const), ...Object.entries(aliases)];
  return { type, names: new Map(spellings.flatMap(([key, name]) => [key, snakeCase(key)].map((it) => [it, name]))) };
}

/** In all the lists of one message. Each becomes an object, so this bounds memory and time. */
const MAX_ITEMS = 100_000;

/** A longer list of parts, artifacts or messages is read in steps, and this is the size of a step. */
export const STEP_BYTES = 32 * 1024;
const ITEMS_PER_STEP = 1000;

/** Set while `readInSteps` starts a reader. It takes the work of filling each long list. */
let unfilled: Steps<void>[] | undefined;

/** Reads a message of any size. `read` must not look into the message's lists, which are filled after it returns. */
export function* readInSteps<Model>(read: () => Model): Steps<Model> {
  const lists: Steps<void>[] = [];
  let model: Model;
  try {
    unfilled = lists;
    model = read();
  } finally {
    unfilled = undefined;
  }
  for (const list of lists) yield* list;
  return model;
}

/** Reads the values of one message by type. A wrong type refuses a request; in a reply it is dropped and counted. */
export class ValueReader {
  protected readonly losses: Losses;
  readonly #isRequest: boolean;
  readonly #unfilled = unfilled;
  #items = 0;

  constructor(losses: Losses, isRequest: boolean) {
    this.losses = losses;
    this.#isRequest = isRequest;
  }

  /** Null means unset, except for a part's `data`. */
  fields<Name extends string>(json: unknown, { type, names }: Shape<Name>): Fields<Name> {
    const fields: Fields<Name> = {};
    if (!isObject(json)) return this.wrong(json, type, 'an object') ?? fields;
    for (const key in json) {
      const name = names.get(key);
      const value = json[key];
      if (value === undefined || (value === null && key !== 'data')) continue;
      if (name === undefined || fields[name] !== undefined) this.losses.unknown(type, key);
      else fields[name] = value;
    }
    return fields;
  }

  /** Protobuf cannot tell an empty string from none. */
  text(value: unknown, name: string): string | undefined {
    return (textOf(value) ?? this.wrong(value, name, 'a string')) || undefined;
  }

  flag(value: unknown, name: string): boolean | undefined {
    return typeof value === 'boolean' ? value : this.wrong(value, name, 'true or false');
  }

  /** ProtoJSON and query strings also write numbers as text. */
  count(value: unknown, name: string): number | undefined {
    const number = typeof value === 'string' && value !== '' ? Number(value) : value;
    const isCount = typeof number === 'number' && Number.isInteger(number) && number >= 0 && number < 2 ** 31;
    return isCount ? number : this.wrong(value, name, 'a whole number, 0 or more');
  }

  list<Item>(value: unknown, name: string, read: (item: unknown) => Item | undefined): Item[] | undefined {
    if (!isList(value)) return this.wrong(value, name, 'a list');
    const items: Item[] = [];
    runAtOnce(this.#fill(items, value, read));
    return items.length > 0 ? items : undefined;
  }

  protected longList<Item>(
    value: unknown,
    name: string,
    read: (item: unknown) => Item | undefined,
  ): Item[] | undefined {
    const isLong = value instanceof RawJson && value.type === 'array' && value.size > STEP_BYTES;
    if (!isLong || !this.#unfilled) return this.list(value, name, read);
    const items: Item[] = [];
    this.#unfilled.push(this.#fill(items, value, read));
    return items;
  }

  *#fill<Item>(items: Item[], list: unknown, read: (item: unknown) => Item | undefined): Steps<void> {
    let pauseAt = this.#items + ITEMS_PER_STEP;
    for (const json of itemsOf(list)) {
      if (++this.#items > MAX_ITEMS) throw this.#tooLong();
      const item = read(json);
      if (item !== undefined) items.push(item);
      if (this.#items < pauseAt) continue;
      pauseAt = this.#items + ITEMS_PER_STEP;
      yield;
    }
  }

  texts(value: unknown, name: string): string[] | undefined {
    return value === undefined ? undefined : this.list(value, name, (item) => this.text(item, name));
  }

  metadata(value: unknown): UserData {
    return isObjectData(value) ? value : this.wrong(value, 'metadata', 'an object');
  }

  #tooLong(): Refusal {
    const limit = `more than ${MAX_ITEMS} parts, messages and other list items, which is too many to translate`;
    return this.#isRequest
      ? new Refusal('INVALID_PARAMS', `The request has ${limit}. Join some.`)
      : new Refusal('AGENT_REPLY_UNUSABLE', `The agent's reply has ${limit}. Ask for less history.`);
  }

  protected wrong(value: unknown, name: string, expected: string): undefined {
    if (value === undefined) return undefined;
    if (this.#isRequest) throw new Refusal('INVALID_PARAMS', `\`${name}\` must be ${expected}.`);
    this.losses.unknown(name, 'value');
    return undefined;
  }
}
