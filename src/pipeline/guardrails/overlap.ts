import { writeJson } from '../../a2a/json/raw/write.js';
import { parseReply } from '../../a2a/json/reply.js';
import { isActive } from '../../a2a/translate/events.js';
import { Losses } from '../../a2a/translate/losses.js';
import type { A2aReply, ArtifactUpdate, Part } from '../../a2a/translate/model.js';
import { ObjectReader } from '../../a2a/translate/read-objects.js';
import type { HeldText } from '../../push/webhook.js';
import type { Inspector } from './inspector.js';
import { isText, joinedText, sharedEnds, spread, wholeCut } from './text.js';

const MAX_HELD_ARTIFACTS = 8;
/** Besides its text. A chunk with more metadata than this is not held. */
const MAX_HELD_BYTES = 8 * 1024;
/** How far a held text may grow while the hook keeps changing its end. */
const MAX_WINDOWS = 8;

/**
 * Checks a task's events so that text which is split over several is seen whole. The end of an unfinished artifact is
 * held back until more follows. Any other text is shown with the end of the text before it.
 */
export class Overlap {
  readonly #inspector: Inspector;
  /** As JSON, which keeps no event's bytes alive. `follows`: the text before it was checked together with it. */
  readonly #held: Map<string, { update: string; follows: boolean }>;
  readonly #before: { artifact: string; message: string };

  constructor(inspector: Inspector, state?: HeldText) {
    this.#inspector = inspector;
    this.#held = new Map(state?.artifacts);
    this.#before = { artifact: '', message: '', ...state?.before };
  }

  /** What the next event's check needs. Undefined if nothing. */
  get state(): HeldText | undefined {
    const isEmpty = this.#held.size === 0 && !this.#before.artifact && !this.#before.message;
    return isEmpty ? undefined : { artifacts: [...this.#held], before: { ...this.#before } };
  }

  /** The events that may be passed on now. */
  async *take(event: A2aReply): AsyncGenerator<A2aReply> {
    this.#inspector.noteTask(event);
    if (event.artifactUpdate) return yield* this.#chunk(event.artifactUpdate);
    const status = (event.statusUpdate ?? event.task)?.status;
    const isLast = event.error || event.statusUpdate?.final || (status && !isActive(status.state));
    // A Task holds its artifacts so far, so what is held would be there twice.
    for (const { artifactId = '' } of event.task?.artifacts ?? []) this.#held.delete(artifactId);
    if (isLast) yield* this.flush();
    yield await this.#check(event);
    if (isLast) Object.assign(this.#before, { artifact: '', message: '' });
  }

  async *flush(ids = [...this.#held.keys()]): AsyncGenerator<A2aReply> {
    for (const id of ids) {
      const held = this.#release(id);
      if (held) yield await this.#check({ artifactUpdate: held.update }, held.follows);
    }
  }

  async *#chunk(chunk: ArtifactUpdate): AsyncGenerator<A2aReply> {
    const id = chunk.artifact.artifactId ?? '';
    if (!chunk.append) yield* this.flush([id]);
    const { update: held, follows = false } = this.#release(id) ?? {};
    const update = held ? merged(held, chunk) : chunk;
    const { parts } = update.artifact;
    const bare = () =>
      writeJson(
        withParts(
          update,
          parts.map((part) => ({ ...part, text: '' })),
        ),
      );
    if (update.lastChunk || parts.length === 0 || !parts.every(isText) || bare().length > MAX_HELD_BYTES) {
      yield await this.#check({ artifactUpdate: update }, follows);
      return;
    }
    const [ready, rest] = await this.#split(parts);
    if (ready.length > 0) {
      const isPlain = follows && ready.every(isPlainText);
      yield await this.#check({ artifactUpdate: withParts(update, ready) }, follows, isPlain ? ready : []);
    }
    const { taskId, contextId, artifact } = update;
    const tail = { taskId, contextId, append: true, artifact: { artifactId: artifact.artifactId, parts: rest } };
    if (this.#held.size >= MAX_HELD_ARTIFACTS) yield* this.flush([...this.#held.keys()].slice(0, 1));
    const json = writeJson(ready.length > 0 ? tail : update).toString();
    this.#held.set(id, { update: json, follows: follows || ready.length > 0 });
  }

  /** Cuts text into what is checked and what must wait. */
  async #split(parts: readonly Part[]): Promise<[ready: Part[], rest: readonly Part[]]> {
    const { window } = this.#inspector;
    const text = joinedText(parts);
    if (text.length <= window) return [[], parts];
    const { message } = await this.#inspector.reply({ message: { role: 'ROLE_AGENT', parts: [{ text }] } });
    const checked = joinedText(message?.parts ?? []);
    // What the hook found near the end may go on in the next chunk, and it would not know the rest without the start.
    const isSettled = checked === text || sharedEnds(text, checked).end >= window;
    if (!isSettled && text.length <= MAX_WINDOWS * window) return [[], parts];
    const texts = spread(
      parts.map((part) => joinedText([part])),
      checked,
    );
    let cut = Math.max(wholeCut(checked, checked.length - window), checked.length > window ? 0 : checked.length);
    const [ready, rest]: [Part[], Part[]] = [[], []];
    for (const [index, piece] of texts.entries()) {
      if (cut > 0) ready.push({ ...parts[index], text: piece.slice(0, cut) });
      if (cut < piece.length) rest.push({ ...parts[index], text: piece.slice(Math.max(cut, 0)) });
      cut -= piece.length;
    }
    if (checked === '') ready.push({ text: '' });
    return [ready, rest.length > 0 ? rest : [{ text: '' }]];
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
