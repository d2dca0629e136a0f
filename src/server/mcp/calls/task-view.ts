import { isActive } from '../../../a2a/translate/events.js';
import type { Artifact, Message, Part, State, TaskStatus } from '../../../a2a/translate/model.js';
import type { SizedReply } from './agent-call.js';

const WAITING: readonly State[] = ['TASK_STATE_INPUT_REQUIRED', 'TASK_STATE_AUTH_REQUIRED'];

export function isWaiting({ state }: TaskStatus): boolean {
  return WAITING.includes(state);
}

/** A task or a direct message, as its events so far add up to. */
export class TaskView {
  taskId: string | undefined;
  contextId: string | undefined;
  status: TaskStatus = { state: 'TASK_STATE_WORKING' };
  /** The bytes of the messages that the artifacts keep alive. */
  size = 0;
  readonly #artifacts = new Map<unknown, { parts: Part[]; size: number }>();
  /** The agent's last message, which some give as their whole answer. */
  #said: Message | undefined;
  #hasTask = false;

  get isRunning(): boolean {
    return isActive(this.status.state);
  }

  get isOver(): boolean {
    return !this.isRunning && !isWaiting(this.status);
  }

  /** Whether the agent answered with a message, of which its task knows nothing. */
  get isBareMessage(): boolean {
    return !this.#hasTask && this.isOver;
  }

  /** A new message is on its way to the agent. */
  beginTurn(): void {
    this.status = { state: 'TASK_STATE_WORKING' };
    this.#said = undefined;
    this.#hasTask = false;
  }

  /** Such as `input_required`. */
  get state(): string {
    return this.isRunning ? 'working' : this.status.state.slice('TASK_STATE_'.length).toLowerCase();
  }

  get artifacts(): Part[][] {
    return Array.from(this.#artifacts.values(), ({ parts }) => parts);
  }

  get message(): Message | undefined {
    return this.status.message ?? (this.isRunning || this.#artifacts.size === 0 ? this.#said : undefined);
  }

  apply({ reply: { task, message, statusUpdate, artifactUpdate }, size }: SizedReply): void {
    const update = statusUpdate ?? artifactUpdate;
    this.taskId ??= task?.id ?? update?.taskId;
    this.contextId = (task ?? update ?? message)?.contextId || this.contextId;
    if (task) {
      this.status = task.status;
      const last = task.history?.at(-1);
      if (last?.role === 'ROLE_AGENT') this.#said = last;
      if (task.artifacts?.length) {
        this.#artifacts.clear();
        this.size = 0;
        for (const artifact of task.artifacts) this.#add(artifact, false, Math.ceil(size / task.artifacts.length));
      }
    } else if (statusUpdate) this.status = statusUpdate.status;
    else if (artifactUpdate) this.#add(artifactUpdate.artifact, artifactUpdate.append === true, size);
    else if (message && this.#hasTask) this.#said = message;
    else if (message) this.status = { state: 'TASK_STATE_COMPLETED', message };
    this.#hasTask ||= (task ?? update) !== undefined;
  }

  #add({ artifactId, parts }: Artifact, append: boolean, size: number): void {
    const key = artifactId || (append ? this.#artifacts.size - 1 : this.#artifacts.size);
    const known = this.#artifacts.get(key);
    const entry = append && known ? known : { parts: [], size: 0 };
    if (entry !== known) this.size -= known?.size ?? 0;
    for (const part of parts) entry.parts.push(part);
    entry.size += size;
    this.size += size;
    this.#artifacts.set(key, entry);
  }
}
