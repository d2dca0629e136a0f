import { writeJson } from '../../a2a/json/raw/write.js';
import { parseReply } from '../../a2a/json/reply.js';
import { isActive } from '../../a2a/translate/events.js';
import { Losses } from '../../a2a/translate/losses.js';
import type { A2aReply, ArtifactUpdate, Part, State, StatusUpdate, Task } from '../../a2a/translate/model.js';
import { ObjectReader } from '../../a2a/translate/read-objects.js';
import type { HeldText } from '../../push/webhook.js';
import { unusableReply } from '../../upstream/failures.js';
import { checkUnfinished, cutTask } from './ends.js';
import { HeldMessages, partsOf } from './held-messages.js';
import type { Inspector } from './inspector.js';
import { atLeastOne, cutEnd, isText, joinedText, trailingText, wholeCut, withText } from './text.js';

const MAX_HELD_ARTIFACTS = 8;
/** What a held chunk may have besides its text. */
const MAX_HELD_BYTES = 8 * 1024;

/**
 * Checks a task's events so that text which is split over several is seen whole. The ends of unfinished artifacts and
 * of the status messages are held back until more follows. Any other text is shown with the end of the text before it.
 */
export class Overlap {
  readonly #inspector: Inspector;
  /** As JSON, which keeps no event's bytes alive. `follows`: the text before it was checked together with it. */
  readonly #held: Map<string, { update: string; follows: boolean }>;
  readonly #messages: HeldMessages;
  readonly #before: { artifact: string; message: string };
  /** The last state that was passed on, to which a held update must not go back. */
  #state: State | undefined;

  constructor(inspector: Inspector, state?: HeldText) {
    this.#inspector = inspector;
    this.#held = new Map(state?.artifacts);
    this.#messages = new HeldMessages(inspector, state?.messages);
    this.#before = { artifact: '', message: '', ...state?.before };
  }

  /** What the next event's check needs. Undefined if nothing. */
  get state(): HeldText | undefined {
    const messages = this.#messages.state;
    const isEmpty = this.#held.size + messages.length === 0 && !this.#before.artifact && !this.#before.message;
    return isEmpty ? undefined : { artifacts: [...this.#held], messages, before: { ...this.#before } };
  }

  /** The events that may be passed on now. `allAreTasks`: the next event will repeat this Task's text. */
  async *take(event: A2aReply, allAreTasks = false): AsyncGenerator<A2aReply> {
    const { task, statusUpdate, artifactUpdate, error } = event;
    this.#inspector.noteTask(event);
    if (artifactUpdate) return yield* this.#chunk(artifactUpdate);
    const status = (statusUpdate ?? task)?.status;
    if (task) {
      // A Task holds its text so far, so what is held would be there twice.
      for (const { artifactId = '' } of task.artifacts ?? []) this.#held.delete(artifactId);
      this.#messages.drop(new Set([...(task.history ?? []), task.status.message].map((it) => it?.messageId)));
    }
    if (error || statusUpdate?.final || (status && !isActive(status.state))) {
      yield* this.flush(statusUpdate);
      if (!statusUpdate) yield await this.#check(event);
      Object.assign(this.#before, { artifact: '', message: '' });
      return;
    }
    this.#state = status?.state ?? this.#state;
    if (task) yield* this.#task(task, allAreTasks);
    else if (statusUpdate && joinedText(partsOf(statusUpdate))) yield* this.#status(statusUpdate);
    else yield await this.#check(event);
  }

  /** All that is held, and then the update that ends the turn. */
  async *flush(last?: StatusUpdate): AsyncGenerator<A2aReply> {
    for (const id of [...this.#held.keys()]) yield* this.#flushArtifact(id);
    const updates = await this.#messages.flush(last);
    const ending = last && updates.pop();
    for (const update of updates) yield await this.#late(update);
    if (ending) yield await this.#check({ statusUpdate: ending }, updates.length > 0);
  }

  async *#task(original: Task, allAreTasks: boolean): AsyncGenerator<A2aReply> {
    const { task: checked = original } = await this.#check({ task: original });
    const most = allAreTasks ? Infinity : MAX_HELD_ARTIFACTS;
    const { task, ends } = cutTask(original, checked, this.#inspector.window, most);
    yield { task };
    if (allAreTasks) return;
    const ids = { taskId: task.id, contextId: task.contextId };
    for (const artifact of ends.artifacts) yield* this.#hold(tailOf({ ...ids, artifact }, artifact.parts), true);
    if (ends.messages.length === 0) return;
    // The held messages now have the end of that text.
    this.#before.message = '';
    const updates = ends.messages.map((message) => ({ ...ids, status: { ...task.status, message } }));
    for (const update of await this.#messages.add(updates)) yield await this.#late(update);
  }

  async *#status(update: StatusUpdate): AsyncGenerator<A2aReply> {
    const ready = await this.#messages.add([update]);
    for (const earlier of ready) yield await this.#late(earlier);
    if (ready.length > 0) return;
    // The state does not wait, and neither does the sign that the agent is alive.
    const { taskId, contextId, status } = update;
    yield await this.#check({ statusUpdate: { taskId, contextId, status: { ...status, message: undefined } } });
  }

  /** An update that was held. */
  #late(update: StatusUpdate): Promise<A2aReply> {
    const status = { ...update.status, state: this.#state ?? update.status.state };
    return this.#check({ statusUpdate: { ...update, status } });
  }

  async *#chunk(chunk: ArtifactUpdate): AsyncGenerator<A2aReply> {
    const id = chunk.artifact.artifactId ?? '';
    let { update: held, follows = false } = this.#release(id) ?? {};
    if (held && !chunk.append) {
      // Some agents send all of an artifact's text so far each time.
      const isRepeated = joinedText(chunk.artifact.parts).includes(joinedText(held.artifact.parts));
      if (!isRepeated) yield await this.#check({ artifactUpdate: held }, follows);
      // Its start was checked whole, and what came before it is no longer the text before.
      [held, follows] = [undefined, isRepeated];
    }
    const update = held ? merged(held, chunk) : chunk;
    const { parts } = update.artifact;
    const trailing = trailingText(parts);
    if (update.lastChunk || trailing.length === 0) return yield await this.#check({ artifactUpdate: update }, follows);

    const { text, keep } = await checkUnfinished(this.#inspector, joinedText(trailing));
    const [start, rest] = cutEnd(withText(trailing, text), keep);
    const ready = [...parts.slice(0, -trailing.length), ...start];
    if (ready.length === 0 && isSmall(update)) return yield* this.#hold(withParts(update, rest), follows);
    const checked = follows && keep < Infinity ? start.filter(isPlainText) : [];
    yield await this.#check({ artifactUpdate: withParts(update, atLeastOne(ready)) }, follows, checked);
    if (rest.length > 0) yield* this.#hold(tailOf(update, rest), follows || keep < Infinity);
  }

  async *#hold(update: ArtifactUpdate, follows: boolean): AsyncGenerator<A2aReply> {
    const [oldest] = this.#held.keys();
    if (oldest !== undefined && this.#held.size >= MAX_HELD_ARTIFACTS) yield* this.#flushArtifact(oldest);
    this.#held.set(update.artifact.artifactId ?? '', { update: writeJson(update).toString(), follows });
  }

  async *#flushArtifact(id: string): AsyncGenerator<A2aReply> {
    const held = this.#release(id);
    if (held) yield await this.#check({ artifactUpdate: held.update }, held.follows);
  }

  async #check(event: A2aReply, follows = false, checked: readonly Part[] = []): Promise<A2aReply> {
    const { task, artifactUpdate, statusUpdate, message } = event;
    const kind = artifactUpdate ? 'artifact' : 'message';
    const before = follows ? '' : this.#before[kind];
    const result = await this.#inspector.reply(event, { before, checked: new Set(checked) });
    if (task) this.#remember('artifact', task.artifacts?.at(-1)?.parts);
    this.#remember(kind, (artifactUpdate?.artifact ?? (statusUpdate ?? task)?.status.message ?? message)?.parts);
    return result;
  }

  #remember(kind: 'artifact' | 'message', parts: readonly Part[] = []): void {
    const text = this.#before[kind] + joinedText(parts);
    // Copied, because a slice keeps the whole text alive.
    this.#before[kind] = structuredClone(text.slice(wholeCut(text, text.length - this.#inspector.window)));
  }

  #release(id: string): { update: ArtifactUpdate; follows: boolean } | undefined {
    const held = this.#held.get(id);
    if (!held) return undefined;
    this.#held.delete(id);
    const update = new ObjectReader('1.0', new Losses(), false).artifactUpdate(parseReply(Buffer.from(held.update)));
    return { update, follows: held.follows };
  }
}

const isPlainText = (part: Part) => isText(part) && !part.metadata && !part.filename && !part.mediaType;

function withParts(update: ArtifactUpdate, parts: readonly Part[]): ArtifactUpdate {
  return { ...update, artifact: { ...update.artifact, parts } };
}

function isSmall(update: ArtifactUpdate): boolean {
  const bare = update.artifact.parts.map((part) => ({ ...part, text: '' }));
  return writeJson(withParts(update, bare)).length <= MAX_HELD_BYTES;
}

/** The chunk that appends these parts. */
function tailOf({ taskId, contextId, artifact: { artifactId } }: ArtifactUpdate, parts: readonly Part[]) {
  const tail = { taskId, contextId, append: true, artifact: { artifactId, parts } };
  if (isSmall(tail)) return tail;
  const plain = withParts(tail, [{ text: joinedText(parts) }]);
  if (isSmall(plain)) return plain;
  throw unusableReply("an artifact's ids are too long for a guardrail to hold its text");
}

/** One chunk that does what these two do. */
function merged(first: ArtifactUpdate, next: ArtifactUpdate): ArtifactUpdate {
  const parts = [...first.artifact.parts];
  const [last, [following, ...others]] = [parts.at(-1), next.artifact.parts];
  const labelsOf = (part: Part) => writeJson({ ...part, text: '' });
  if (last && following && isText(following) && labelsOf(last).equals(labelsOf(following))) {
    parts[parts.length - 1] = { ...last, text: joinedText([last, following]) };
  } else if (following) parts.push(following);
  const given = Object.entries(next.artifact).filter(([, value]) => value !== undefined);
  const artifact = { ...first.artifact, ...Object.fromEntries(given), parts: [...parts, ...others] };
  return { ...next, append: first.append, metadata: next.metadata ?? first.metadata, artifact };
}
