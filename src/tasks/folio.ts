import type { Decision, Records } from './decisions.js';
import { readContext, readTask, writeContext, writeTask } from './format.js';
import { addContextEntries, addTaskEntries, contextName, taskName } from './keys.js';
import { type ContextRecord, keepsOwner, type TaskRecord } from './records.js';
import type { Entry, RecordText, RecordWrite } from './store.js';

/** What one change to a folio asks of the store. */
export interface Draft {
  readonly writes: RecordWrite[];
  readonly leave: Entry[];
  readonly join: Entry[];
}

/** A task's record and a context's, as last read or written. Until then each is assumed not to exist. */
export class Folio implements Records {
  task: TaskRecord | undefined;
  context: ContextRecord | undefined;
  #taskName: string | undefined;
  #contextName: string | undefined;
  #taskText: RecordText;
  #contextText: RecordText;

  constructor(taskName?: string, contextName?: string) {
    this.#taskName = taskName;
    this.#contextName = contextName;
  }

  static of(taskId: string | undefined, contextId?: string): Folio {
    const folio = new Folio();
    folio.turnTo(taskId, contextId);
    return folio;
  }

  get hasContext(): boolean {
    return this.#contextName !== undefined;
  }

  get names(): string[] {
    return [this.#taskName, this.#contextName].filter((name) => name !== undefined);
  }

  /** Keeps what is known of an id that stays the same. */
  turnTo(taskId: string | undefined, contextId: string | undefined): void {
    const task = taskId === undefined ? undefined : taskName(taskId);
    const context = contextId === undefined ? undefined : contextName(contextId);
    if (task !== this.#taskName) this.task = this.#taskText = undefined;
    if (context !== this.#contextName) this.context = this.#contextText = undefined;
    this.#taskName = task;
    this.#contextName = context;
  }

  /** Takes the texts of `names`, in order. */
  load(texts: readonly RecordText[]): this {
    for (const [position, name] of this.names.entries()) this.learn(name, texts[position]);
    return this;
  }

  learn(name: string, text: RecordText): void {
    if (name === this.#taskName) {
      this.task = readTask(text);
      this.#taskText = text;
    } else {
      this.context = readContext(text);
      this.#contextText = text;
    }
  }

  /** A record that the decision leaves out is deleted. */
  draft({ task, context }: Decision, draft: Draft = { writes: [], leave: [], join: [] }): Draft {
    if (this.#taskName !== undefined && task !== this.task) {
      draft.writes.push({
        name: this.#taskName,
        expected: this.#taskText,
        text: task && writeTask(task),
        permanent: keepsOwner(task),
      });
      addTaskEntries(draft.leave, this.#taskName, this.task);
      addTaskEntries(draft.join, this.#taskName, task);
    }
    if (this.#contextName !== undefined && context !== this.context) {
      const text = context && writeContext(context);
      draft.writes.push({ name: this.#contextName, expected: this.#contextText, text, permanent: keepsOwner(context) });
      addContextEntries(draft.leave, this.#contextName, this.context);
      addContextEntries(draft.join, this.#contextName, context);
    }
    return draft;
  }

  /** The store took the draft. */
  accept({ task, context }: Decision, { writes }: Draft): void {
    this.task = task;
    this.context = context;
    for (const { name, text } of writes) {
      if (name === this.#taskName) this.#taskText = text;
      else this.#contextText = text;
    }
  }
}
