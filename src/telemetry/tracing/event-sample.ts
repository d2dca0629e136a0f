import type { Span } from '@opentelemetry/api';
import type { AgentEvent } from '../../model/agent-event.js';
import { clip, copyOf } from '../text.js';
import { ATTRIBUTE, STATE_NAME } from './attributes.js';

// With the last event, these fill the 128 events that a span holds by default.
const MAX_ORDINARY = 16;
const MAX_STATE_CHANGES = 111;

interface TimedEvent {
  readonly event: AgentEvent;
  readonly at: number;
}

/** The events of one stream that its span will show: the first few, the changes of state, and the last. */
export class EventSample {
  readonly #kept: TimedEvent[] = [];
  #seen = 0;
  #ordinary = 0;
  #latestChange: TimedEvent | undefined;
  #last: TimedEvent | undefined;

  add(event: AgentEvent): void {
    const entry = { event, at: Date.now() };
    this.#seen += 1;
    this.#last = entry;
    if (event.state === undefined || event.state === this.#latestChange?.event.state) {
      if (this.#ordinary === MAX_ORDINARY) return;
      this.#ordinary += 1;
    } else {
      // A task that never stops changing keeps its earliest changes and its latest.
      if (this.#latestChange && this.#kept.length - this.#ordinary === MAX_STATE_CHANGES) {
        this.#kept.splice(this.#kept.lastIndexOf(this.#latestChange), 1);
      }
      this.#latestChange = entry;
    }
    this.#kept.push(entry);
  }

  writeTo(span: Span, endedAt: number): void {
    const kept = this.#kept;
    const last = this.#last;
    if (last && last !== kept.at(-1)) kept.push(last);
    for (const { event, at } of kept) {
      const attributes: Record<string, string | number | undefined> = { [ATTRIBUTE.eventSize]: event.size };
      if (event.state) attributes[ATTRIBUTE.taskState] = STATE_NAME[event.state];
      if (event.artifactId) attributes[ATTRIBUTE.artifactId] = clip(event.artifactId);
      if (event.errorCode !== undefined) attributes[ATTRIBUTE.errorType] = event.errorReason ?? String(event.errorCode);
      if (event.content) attributes[ATTRIBUTE.replyContent] = copyOf(event.content);
      span.addEvent(event.kind, attributes, Math.min(at, endedAt));
    }
    if (this.#seen > kept.length) span.setAttribute(ATTRIBUTE.streamEventsOmitted, this.#seen - kept.length);
  }
}
