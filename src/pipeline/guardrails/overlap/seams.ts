import type { Part, Task } from '../../../a2a/translate/model.js';
import type { Inspector } from '../inspector.js';
import { repeatsStatus } from '../places.js';
import { contentOf, joined, MEDIA, type Medium, sharedEnds, wholeCut } from '../text.js';

// A track is one artifact, or the agent's messages. An order is a way to join text: one track, or one of these.
export const MESSAGES = 'messages';
const ARTIFACTS = 'artifacts';
const EVERYTHING = 'everything';

/** How much is remembered of a text whose end the hook keeps changing. */
const MAX_WINDOWS = 8;
/** How many places of a fetched task are tried as the one where an event belongs. With more, its start is unknown. */
const MAX_PLACES = 64;
/** With more places than this, it costs less to ask the hook which of them matter. */
const FEW_PLACES = 4;
const WITHHELD = '[withheld]';

export const trackOf = (artifactId = '') => `artifact ${artifactId}`;

/** What one event adds to a track, as the agent `said` it and as the hook let it through alone. */
export interface Addition {
  readonly medium: Medium;
  readonly track: string;
  readonly continues: boolean;
  readonly said: string;
  readonly checked: string;
}

/** What a secret across a seam costs: the start of the new text, and the end of the text in each order before it. */
export interface Mend {
  head: number;
  mark: string;
  readonly tails: { readonly length: number; readonly rank: (track: string) => number }[];
}

export interface SeamsState {
  /** Whether all of the task's text so far has come this way. */
  readonly isWhole: boolean;
  readonly before: readonly (readonly [string, readonly string[]])[];
  readonly unknown: readonly (readonly [string, number])[];
  readonly opened: readonly string[];
}

/** Shows the hook each new text together with the window before it, in every order in which a client could join it. */
export class Seams {
  readonly #inspector: Inspector;
  readonly #fetchTask: () => Promise<Task | undefined>;
  /** By medium and order, as the agent said it. There are several while it is not known where the events began. */
  readonly #before: Map<string, readonly string[]>;
  /** How much more must be withheld of an order whose start the agent did not give. */
  readonly #unknown: Map<string, number>;
  /** The artifacts that began in these events. */
  readonly #opened: Set<string>;
  #isWhole: boolean;

  constructor(inspector: Inspector, fetchTask: () => Promise<Task | undefined>, state: Partial<SeamsState>) {
    this.#inspector = inspector;
    this.#fetchTask = fetchTask;
    this.#before = new Map(state.before);
    this.#unknown = new Map(state.unknown);
    this.#opened = new Set(state.opened);
    this.#isWhole = state.isWhole ?? false;
  }

  get state(): SeamsState {
    return {
      isWhole: this.#isWhole,
      before: [...this.#before],
      unknown: [...this.#unknown],
      opened: [...this.#opened],
    };
  }

  get isWhole(): boolean {
    return this.#isWhole;
  }

  /** The end of a track's text so far. */
  endOf(track: string, medium: Medium = 'text'): string {
    return this.#before.get(`${medium} ${track}`)?.[0] ?? '';
  }

  forget(): void {
    this.#before.clear();
    this.#unknown.clear();
    this.#opened.clear();
    this.#isWhole = false;
  }

  /** Takes the text of a Task, which the hook has seen joined, as the text so far. */
  restart(said: Task, checked: Task): void {
    const shown = ordersOf(checked);
    for (const [order, parts] of ordersOf(said)) {
      for (const medium of MEDIA) {
        const content = joined(parts, medium);
        if (content)
          this.#before.set(`${medium} ${order}`, [this.#end(content, joined(shown.get(order) ?? [], medium))]);
        if (content) this.#unknown.delete(`${medium} ${order}`);
      }
    }
    const ends = [ARTIFACTS, MESSAGES].flatMap((order) => this.#before.get(`text ${order}`) ?? []);
    this.#before.set(`text ${EVERYTHING}`, ends);
    this.#isWhole ||= Boolean(said.history?.length);
  }

  async add(addition: Addition): Promise<Mend> {
    const { medium, track, said, checked } = addition;
    const { window } = this.#inspector;
    const shared = [...(track === MESSAGES ? [] : [ARTIFACTS]), ...(medium === 'text' ? [EVERYTHING] : [])];
    await this.#recall(addition);

    const mend: Mend = { head: 0, mark: '', tails: [] };
    const answers = new Map<string, Promise<string>>();
    const check = (content: string) => {
      if (!answers.has(content)) answers.set(content, this.#inspector.content(medium, content));
      return answers.get(content) as Promise<string>;
    };
    /** Resolves to the end of the joined text. */
    const join = async (before: string, rank: (track: string) => number) => {
      const whole = before ? await check(before + said) : checked;
      if (before && whole !== before + said) {
        const alone = await check(before);
        const { start } = sharedEnds(alone, whole);
        const rest = whole.slice(start);
        // Otherwise the hook changed nothing at the seam.
        if (rest !== checked && (start < alone.length || rest[0] !== said[0])) {
          const end = sharedEnd(rest, checked);
          const [head, mark] = [checked.length - end, rest.slice(0, rest.length - end)];
          if (head > mend.head || !(mend.head || mend.mark))
            Object.assign(mend, { head, mark: mark && (await check(mark)) });
          mend.tails.push({ length: alone.length - start, rank });
        }
      }
      return this.#end(before + said, whole);
    };

    const earlier =
      track !== MESSAGES && this.endOf(track, medium).length < window ? this.#inTask(track, medium) : undefined;
    for (const order of [track, ...shared]) {
      const key = `${medium} ${order}`;
      const isIn = (it: string) => it === order || order === EVERYTHING || (order === ARTIFACTS && it !== MESSAGES);
      const [known, ends] = [this.#before.get(key), new Set<string>()];
      for (const before of known?.length ? known : ['']) ends.add(await join(before, (it) => (isIn(it) ? 0 : -1)));
      this.#before.set(key, [...ends]);
    }
    if (earlier) await join(earlier.before, (it) => earlier.tracks.indexOf(it));
    for (const order of [track, ...shared]) this.#withhold(`${medium} ${order}`, addition, mend);
    return mend;
  }

  /** Gives an artifact its place among the others, whether or not it has text yet. */
  open(track: string): void {
    if (!this.#isWhole) this.#opened.add(track);
    if (!this.#before.has(`text ${track}`)) this.#before.set(`text ${track}`, []);
  }

  /** The text before an artifact's next in a Task, which lists artifacts as they began. */
  #inTask(track: string, medium: Medium) {
    const all = [...this.#before.keys()].filter((key) => key.startsWith(`text ${trackOf()}`));
    const tracks: string[] = [];
    let before = '';
    for (let at = all.indexOf(`text ${track}`); at >= 0 && before.length < this.#inspector.window; at--) {
      tracks.unshift(all[at]?.slice('text '.length) ?? '');
      before = this.endOf(tracks[0] ?? '', medium) + before;
    }
    return { before: this.#end(before), tracks };
  }

  /** Asks the agent for text that came before these events began. Its Task may be ahead of them, or behind. */
  async #recall({ medium, track, continues, said }: Addition): Promise<void> {
    const orders = [...(continues ? [track] : []), ...(track === MESSAGES ? [] : [ARTIFACTS])];
    const missing = this.#isWhole ? [] : orders.filter((order) => !this.#before.has(`${medium} ${order}`));
    if (missing.length === 0) return;
    const task = await this.#fetchTask();
    const known = task && ordersOf(task);
    for (const order of missing) {
      const parts = known?.get(order);
      const ends = await this.#possibleEnds(medium, said, parts ?? []);
      // A chunk that appends to an artifact which the agent does not show has no known start, unless it began here.
      const isKnown = parts !== undefined || (order === track && this.#opened.has(track));
      if (!ends || !isKnown) this.#unknown.set(`${medium} ${order}`, this.#inspector.window);
      this.#before.set(`${medium} ${order}`, ends ?? ['']);
    }
  }

  /** Each text that may have come before `said`. Undefined if there are too many to try. */
  async #possibleEnds(medium: Medium, said: string, parts: readonly Part[]): Promise<string[] | undefined> {
    const { window } = this.#inspector;
    const contents = parts.map((part) => contentOf(part, medium));
    const whole = contents.join('');
    let matters = (_at: number) => true;
    if (placesOf(said, contents, whole, matters).length > FEW_PLACES) {
      // A secret can be only where the hook finds one, or at the end, where it may be unfinished.
      const checked = await this.#inspector.content(medium, whole);
      const { start, end } = sharedEnds(whole, checked);
      const isNearFind = (at: number) => checked !== whole && at > start - window && at < whole.length - end + window;
      matters = (at) => at + said.length > whole.length - window || isNearFind(at);
    }
    const places = placesOf(said, contents, whole, matters);
    if (places.length > MAX_PLACES) return undefined;
    return [...new Set([whole.length, ...places].map((at) => this.#end(whole.slice(0, at), '')))];
  }

  #withhold(key: string, { said, checked }: Addition, mend: Mend): void {
    const left = this.#unknown.get(key);
    if (left === undefined) return;
    const isFirst = left === this.#inspector.window;
    if (isFirst) this.#inspector.dropped('unknown_start');
    mend.head = Math.max(mend.head, left >= said.length ? checked.length : wholeCut(checked, left));
    mend.mark = isFirst || mend.mark === WITHHELD ? WITHHELD : '';
    if (left > said.length) this.#unknown.set(key, left - said.length);
    else this.#unknown.delete(key);
  }

  /** What the hook found near the end may go on, and it would not know the rest without the start. */
  #end(said: string, checked = said): string {
    const { window } = this.#inspector;
    const windows = said.slice(-window) === checked.slice(-window) ? 1 : MAX_WINDOWS;
    // Copied, because a slice keeps the whole text alive.
    return structuredClone(said.slice(wholeCut(said, said.length - windows * window)));
  }
}

/** The agent's messages in a Task, in every turn. */
export function messagesOf(task: Task) {
  const said = task.history?.filter(({ role }) => role !== 'ROLE_USER') ?? [];
  return task.status.message && !repeatsStatus(task) ? [...said, task.status.message] : said;
}

/** All the text, or all the bytes, that the agent has put in a Task. */
export function contentIn(task: Task, medium: Medium): string {
  const orders = ordersOf(task);
  return [ARTIFACTS, MESSAGES].map((order) => joined(orders.get(order) ?? [], medium)).join('');
}

function ordersOf(task: Task): Map<string, readonly Part[]> {
  const { artifacts = [] } = task;
  return new Map([
    ...artifacts.map(({ artifactId, parts }) => [trackOf(artifactId), parts] as const),
    [ARTIFACTS, artifacts.flatMap(({ parts }) => parts)],
    [MESSAGES, messagesOf(task).flatMap(({ parts }) => parts)],
  ]);
}

/** The places that matter where `whole` holds this text already. It may stop at one more than `MAX_PLACES`. */
function placesOf(
  said: string,
  contents: readonly string[],
  whole: string,
  matters: (at: number) => boolean,
): number[] {
  let at = 0;
  const starts = contents.flatMap((content) => {
    at += content.length;
    return content && (said.startsWith(content) ? whole.startsWith(said, at - content.length) : false)
      ? at - content.length
      : [];
  });
  if (starts.length > 0) return starts.filter(matters);
  // Some agents merge the chunks of an artifact.
  for (at = whole.indexOf(said); at >= 0 && starts.length <= MAX_PLACES; at = whole.indexOf(said, at + 1))
    if (matters(at)) starts.push(at);
  return starts;
}

function sharedEnd(a: string, b: string): number {
  let end = 0;
  while (end < a.length && a[a.length - 1 - end] === b[b.length - 1 - end]) end++;
  return end > 0 && wholeCut(a, a.length - end) !== a.length - end ? end - 1 : end;
}
