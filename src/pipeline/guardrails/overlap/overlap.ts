import { isActive } from '../../../a2a/translate/events.js';
import type { A2aReply, State, Task } from '../../../a2a/translate/model.js';
import { unusableReply } from '../../../upstream/failures.js';
import { nextTurn } from '../../../util/turns.js';
import type { Inspector } from '../inspector.js';
import { joined, MEDIA, perMedium, trimmed } from '../text.js';
import { PARTS_PER_STEP } from '../view.js';
import { cutTask } from './ends.js';
import { eventOf, type Held, HeldEvents, messageIn, partsIn, spanOf, trackIn, withParts } from './held-events.js';
import { contentIn, MESSAGES, messagesOf, Seams, type SeamsState, trackOf } from './seams.js';

const WAITING: readonly State[] = ['TASK_STATE_INPUT_REQUIRED', 'TASK_STATE_AUTH_REQUIRED'];
/** About what is remembered of a track besides the end of its text. */
const TRACK_BYTES = 256;

export interface OverlapState extends Partial<SeamsState> {
  readonly events?: readonly Held[];
  readonly lengths?: readonly (readonly [string, number])[];
  readonly taskState?: State;
}

export interface OverlapOptions {
  readonly state: OverlapState;
  /** The task as its agent has it now. */
  readonly fetchTask: () => Promise<Task | undefined>;
  /** False for a receiver that would take the end of a chunk for a new artifact. */
  readonly cutsChunks?: boolean;
  /** Whether this many bytes may be held. */
  readonly hasRoom: (bytes: number) => boolean;
}

/**
 * Checks a task's events by two rules. No text goes on until the hook has seen it with the window before it (`Seams`).
 * While the turn is open, the last window of each artifact and of the messages does not go on at all (`HeldEvents`).
 */
export class Overlap {
  readonly #inspector: Inspector;
  readonly #hasRoom: OverlapOptions['hasRoom'];
  readonly #fetchTask: OverlapOptions['fetchTask'];
  readonly #cutsChunks: boolean;
  readonly #seams: Seams;
  readonly #held: HeldEvents;
  /** By track: the length of the artifact's text, or of the last message. */
  readonly #lengths: Map<string, number>;
  /** The last state that was passed on, to which a held update must not go back. */
  #taskState: State | undefined;

  constructor(inspector: Inspector, { state, fetchTask, hasRoom, cutsChunks = true }: OverlapOptions) {
    this.#inspector = inspector;
    this.#hasRoom = hasRoom;
    this.#cutsChunks = cutsChunks;
    this.#fetchTask = fetchTask;
    this.#seams = new Seams(inspector, fetchTask, state);
    this.#held = new HeldEvents(inspector.window, state.events);
    this.#lengths = new Map(state.lengths);
    this.#taskState = state.taskState;
  }

  get state(): OverlapState {
    return { ...this.#seams.state, events: this.#held.state, lengths: [...this.#lengths], taskState: this.#taskState };
  }

  get #isWaiting(): boolean {
    return this.#taskState !== undefined && WAITING.includes(this.#taskState);
  }

  /** The events that may be passed on now. `allAreTasks`: the next event will repeat this Task's text. */
  async take(event: A2aReply, allAreTasks = false): Promise<A2aReply[]> {
    const checked = await this.#inspector.reply(event);
    if (event.error) return [checked];
    const ready =
      event.task && checked.task
        ? await this.#task(event.task, checked.task, allAreTasks)
        : await this.#update(event, checked);
    if (this.#isOver) {
      this.#seams.forget();
      this.#lengths.clear();
    }
    return ready;
  }

  /** Like `take`, for a message that nothing will follow. */
  async takeLast(event: A2aReply): Promise<A2aReply[]> {
    await this.#hold(event, await this.#inspector.reply(event));
    return this.flush();
  }

  /** Whether the events so far show a task at work, and not only messages that answer a send. */
  get isRunning(): boolean {
    return this.#held.hasUpdates || (this.#taskState !== undefined && isActive(this.#taskState));
  }

  /**
   * What may go on after a bare message, which may or may not have ended the turn. Unless it `endsTurn` for certain,
   * the agent's Task must say so. That Task may also hold the rest of a secret whose start waits here.
   */
  async afterMessage(endsTurn: boolean): Promise<A2aReply[]> {
    if (this.#held.size === 0) return [];
    const task = await this.#fetchTask();
    if (!endsTurn && (!task || isActive(task.status.state))) return [];
    const checked = task && (await this.#inspector.reply({ task })).task;
    const isChanged = task && checked && MEDIA.some((it) => contentIn(task, it) !== contentIn(checked, it));
    return [...(isChanged ? await this.#task(task, checked, false) : []), ...this.flush()];
  }

  /** All that is held. Only for the end of the turn. */
  flush(): A2aReply[] {
    return this.#held.flush().map((event) => this.#late(event));
  }

  /** What must go on so that the rest can be held. */
  makeRoom(): A2aReply[] {
    const fits = () => this.#hasRoom(this.#held.size + this.#lengths.size * (TRACK_BYTES + this.#inspector.window));
    if (fits()) return [];
    const ready = this.#held.squeeze();
    if (fits()) return ready.map((event) => this.#late(event));
    throw unusableReply('the task has more artifacts than a guardrail can hold the ends of; get it with GetTask');
  }

  get #isOver(): boolean {
    return this.#taskState !== undefined && !isActive(this.#taskState) && !this.#isWaiting;
  }

  async #update(event: A2aReply, checked: A2aReply): Promise<A2aReply[]> {
    const update = checked.statusUpdate;
    const hasContent = partsIn(event).some(({ text, raw }) => text || raw);
    if (update && !isActive(update.status.state)) {
      if (hasContent) await this.#hold(event, checked);
      const ready = hasContent ? this.flush() : [...this.flush(), checked];
      this.#taskState = update.status.state;
      return ready;
    }
    this.#taskState = update?.status.state ?? this.#taskState;
    if (!hasContent && !event.artifactUpdate) return [checked];
    await this.#hold(event, update ? { statusUpdate: { ...update, final: undefined } } : checked);
    // No end of a turn will come for it.
    if (this.#isOver) return this.flush();
    const ready = this.#held.release(trackIn(event), this.#cutsChunks).map((it) => this.#late(it));
    if (!update || (ready.length > 0 && !update.final)) return ready;
    // The state does not wait, and neither does the sign that the agent is alive.
    return [
      ...ready,
      { statusUpdate: { ...update, metadata: undefined, status: { ...update.status, message: undefined } } },
    ];
  }

  async #task(said: Task, checked: Task, allAreTasks: boolean): Promise<A2aReply[]> {
    // A Task holds its text so far, so what is held would be there twice.
    const messages = messagesOf(said);
    const tracks = new Set(said.artifacts?.map(({ artifactId }) => trackOf(artifactId)));
    const ids = new Set(messages.map(({ messageId }) => messageId));
    const repeated = this.#held.remove(({ track, id }) => (track === MESSAGES ? ids.has(id) : tracks.has(track)));
    for (const track of tracks) this.#lengths.set(track, this.#lengths.get(track) ?? 0);

    let whole = checked;
    const [{ message }, own] = [said.status, checked.status.message];
    if (message && own && !said.history?.length) {
      // With no history, the status message goes on from the events before it.
      const known = repeated.findLast(({ track, isRest }) => track === MESSAGES && !isRest);
      const isKnown =
        known && this.#seams.endOf(MESSAGES).endsWith(joined(message.parts, 'text').slice(-this.#inspector.window));
      const mended = isKnown ? eventOf(known) : (await this.#mended({ message }, { message: own })).event;
      whole = { ...checked, status: { ...checked.status, message: messageIn(mended) } };
      const silent = (task: Task) => ({ ...task, status: { state: task.status.state } });
      this.#seams.restart(silent(said), silent(checked));
    } else this.#seams.restart(said, checked);

    const earlier = isActive(said.status.state) ? [] : this.flush();
    this.#taskState = said.status.state;
    // No event appends to a message, so one is cut only if the next Task repeats it.
    const cuts = { messages: allAreTasks, artifacts: this.#cutsChunks };
    const { task, ends } = cutTask(whole, this.#inspector.window, cuts);
    if (!allAreTasks) for (const end of ends) this.#held.add(end, { isRest: true });
    return [...earlier, { task }];
  }

  async #hold(said: A2aReply, checked: A2aReply): Promise<void> {
    const [track, text] = [trackIn(said), joined(partsIn(said), 'text')];
    const isAppended = said.artifactUpdate?.append === true;
    const length = this.#lengths.get(track);
    // Some agents send all of their text so far each time.
    const end = length && !isAppended ? this.#seams.endOf(track).slice(-length) : '';
    const repeats = end !== '' && text.startsWith(end, (length ?? 0) - end.length);
    // Some agents set `append` on an artifact's first chunk too.
    const isNew = track !== MESSAGES && length === undefined && (!isAppended || this.#seams.isWhole);
    if (isNew) this.#seams.open(track);
    const { event, spans } = await this.#mended(said, checked);
    const replaced = repeats
      ? this.#held.remove((it) => it.track === track && (track !== MESSAGES || !!it.isRest))
      : [];
    if (repeats && track === MESSAGES) {
      const shown = joined(partsIn(event), 'text');
      if (shown !== text) this.#held.trimEarlierForms(shown);
    }
    this.#lengths.set(track, text.length + (isAppended ? (length ?? 0) : 0));
    this.#held.add(event, {
      spans,
      repeated: repeats ? length : 0,
      opens: isNew || replaced.some(({ opens }) => opens),
    });
  }

  /** The checked event without what the hook finds across its seams. The start of that leaves the held events. */
  async #mended(said: A2aReply, checked: A2aReply) {
    const track = trackIn(said);
    const continues = track === MESSAGES || said.artifactUpdate?.append === true;
    let parts = partsIn(checked);
    const spans = perMedium(() => spanOf(0));
    for (const medium of MEDIA) {
      if (parts.length > PARTS_PER_STEP) await nextTurn();
      const texts = { said: joined(partsIn(said), medium), checked: joined(parts, medium) };
      const mend = texts.said ? await this.#seams.add({ medium, track, continues, ...texts }) : undefined;
      spans[medium] = spanOf(texts.checked.length, mend?.head);
      if (!mend) continue;
      this.#held.mend(medium, mend);
      parts = trimmed(parts, medium, mend);
    }
    return { event: withParts(checked, parts), spans };
  }

  #late(event: A2aReply): A2aReply {
    const [update, state] = [event.statusUpdate, this.#taskState];
    if (!update || !state || !isActive(update.status.state) || !isActive(state)) return event;
    return { statusUpdate: { ...update, status: { ...update.status, state } } };
  }
}
