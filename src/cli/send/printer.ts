import { type Artifact, type Part, StreamResponse, type TaskStatus, taskStateToJSON } from '@a2a-js/sdk';
import { printableText } from '../terminal.js';

const oneLine = (text: string) => printableText(text).replaceAll('\n', '\\n');

/** Follows one task and prints what is new. The agent's words are indented, so that they cannot pass for a state. */
export class Printer {
  taskId = '';
  /** As in the console. `answered` is a message with no task. */
  state = '';
  readonly #isJson: boolean;
  readonly #shown = new Set<string>();
  #isMidLine = false;

  constructor(isJson: boolean) {
    this.#isJson = isJson;
  }

  print(event: StreamResponse): void {
    const { payload } = event;
    if (this.#isJson) process.stdout.write(`${printableText(JSON.stringify(StreamResponse.toJSON(event)))}\n`);
    if (!payload) return;
    const { $case, value } = payload;
    const taskId = $case === 'task' ? value.id : value.taskId;
    if (taskId && !this.taskId) {
      this.taskId = taskId;
      this.#line(`task ${taskId}${value.contextId ? ` in context ${value.contextId}` : ''}`);
    }
    if ($case === 'message') {
      this.state ||= 'answered';
      this.#line(value.contextId && !taskId ? `message in context ${value.contextId}` : 'message');
      this.#parts(value.parts);
    } else if ($case === 'artifactUpdate') {
      if (value.artifact) this.#artifact(value.artifact, value.append);
    } else {
      for (const it of $case === 'task' ? (value.artifacts ?? []) : []) {
        if (!this.#shown.has(it.artifactId)) this.#artifact(it, false);
      }
      if (value.status) this.#status(value.status, $case === 'task');
    }
  }

  end(): void {
    if (this.#isMidLine) process.stdout.write('\n');
    this.#isMidLine = false;
  }

  #status({ state, message }: TaskStatus, isSnapshot: boolean): void {
    const name = taskStateToJSON(state).replace('TASK_STATE_', '').toLowerCase();
    if (name === this.state && (isSnapshot || !message)) return;
    this.state = name;
    this.#line(`[${name}]`);
    this.#parts(message?.parts);
  }

  #artifact({ artifactId, name, parts }: Artifact, appends: boolean): void {
    if (!appends || !this.#shown.has(artifactId)) this.#line(`artifact ${name || artifactId}`);
    this.#shown.add(artifactId);
    this.#parts(parts);
  }

  #parts(parts: readonly Part[] = []): void {
    if (this.#isJson) return;
    for (const [nth, part] of parts.entries()) {
      if (nth > 0) this.end();
      const text = printableText(textOf(part));
      if (text === '') continue;
      process.stdout.write((this.#isMidLine ? '' : '  ') + text.replace(/\n(?!$)/g, '\n  '));
      this.#isMidLine = !text.endsWith('\n');
    }
  }

  #line(text: string): void {
    this.end();
    if (!this.#isJson) process.stdout.write(`${oneLine(text)}\n`);
  }
}

function textOf({ content, filename, mediaType }: Part): string {
  if (!content) return '';
  if (content.$case === 'text') return content.value;
  if (content.$case === 'data') return JSON.stringify(content.value) ?? '';
  const where = content.$case === 'url' ? content.value : `${content.value.length} bytes`;
  return `(file: ${[filename, mediaType, where].filter(Boolean).join(', ')})`;
}
