import type { Decision, Records } from '../lifecycle/decisions.js';
import { type ContextRecord, keepsOwner, type TaskRecord } from '../lifecycle/records.js';
import { readContext, readTask, writeContext, writeTask } from './format.js';
import { addEntries, contextName, isTaskName, taskName } from './keys.js';
import type { Entry, RecordText, RecordWrite } from './store.js';

/** The writes and index changes of one commit. */
export interface Changes {
  readonly writes: RecordWrite[];
  readonly leave: Entry[];
  readonly join: Entry[];
  readonly frees?: boolean;
}

/**
 * The records of one task and one context as last read or written, which is what the next write expects to find.
 * A record that has not been read is assumed not to exist.
 */
export class TaskTransaction implements Records {
  task: TaskRecord | undefined;
  context: ContextRecord | undefined;
  #taskName: string | undefined;
  #contextName: string | undefined;
  #taskText: RecordText;
  #contextText: RecordText;

  constructor(taskId?: string, contextId?: string) {
    this.select(taskId, contextId);
  }

  get hasContext(): boolean {
    return this.#contextName !== undefined;
  }

  get names(): string[] {
    return [this.#taskName, this.#contextName].filter((name) => name !== undefined);
  }

  /** Moves to other ids. What is known of an id that stays the same is kept. */
  select(taskId: string | undefined, contextId?: string): void {
    const task = taskId === undefined ? undefined : taskName(taskId);
    const context = contextId === undefined ? undefined : contextName(contextId);
    if (task !== this.#taskName) this.task = this.#taskText = undefined;
    if (context !== this.#contextName) this.context = this.#contextText = undefined;
    this.#taskName = task;
    this.#contextName = context;
  }

  /** Takes the stored text of each of `names`. */
  load(names: readonly string[], texts: readonly RecordText[]): this {
    for (const [nth, name] of names.entries()) {
      const text = texts[nth];
      if (isTaskName(name)) [this.task, this.#taskName, this.#taskText] = [readTask(text), name, text];
      else [this.context, this.#contextName, this.#contextText] = [readContext(text), name, text];
    }
    return this;
  }

  /**
   * Like `load`, after a write found other texts than it expected. A record that has vanished although it `isAlive` was
   * lost by the store. It is kept, to be written again, so that its task keeps its owner and does not start twice.
   */
  reload(names: readonly string[], texts: readonly RecordText[], isAlive: (task: TaskRecord) => boolean): void {
    const { task, context } = this;
    this.load(names, texts);
    if (!task || this.task || !isAlive(task)) return;
    this.task = task;
    this.context ??= context;
  }

  /** Adds what would store a decision to `changes`. A record that the decision leaves out is deleted. */
  stage({ task, context }: Decision, changes: Changes): void {
    const add = (name: string, expected: RecordText, text: RecordText, old?: ContextRecord, next?: ContextRecord) => {
      changes.writes.push({ name, expected, text, permanent: keepsOwner(next) });
      if (old) addEntries(changes.leave, name, old);
      if (next) addEntries(changes.join, name, next);
    };
    if (this.#taskName && (task !== this.task || (task && this.#taskText === undefined))) {
      add(this.#taskName, this.#taskText, task && writeTask(task), this.task, task);
    }
    if (this.#contextName && (context !== this.context || (context && this.#contextText === undefined))) {
      add(this.#contextName, this.#contextText, context && writeContext(context), this.context, context);
    }
  }

  committed({ task, context }: Decision, { writes }: Changes): void {
    this.task = task;
    this.context = context;
    for (const { name, text } of writes) {
      if (name === this.#taskName) this.#taskText = text;
      else this.#contextText = text;
    }
  }
}
