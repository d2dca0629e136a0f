import type { Envelope } from '../a2a/codec.js';
import type { AgentEvent } from '../model/agent-event.js';
import type { PlainReply } from '../model/http.js';
import type { CallContext } from './context.js';
import type { Attempt, Filter, FilterFactory } from './filter.js';
import { accessFilter } from './filters/access.js';
import { budgetsFilter } from './filters/budgets.js';
import { concurrencyFilter } from './filters/concurrency.js';
import { extendedCardFilter } from './filters/extended-card.js';
import { guardrailsFilter } from './filters/guardrails.js';
import { limitsFilter } from './filters/limits.js';
import { lineageFilter } from './filters/lineage.js';
import { pushFilter } from './filters/push.js';
import { taskListFilter } from './filters/task-list.js';
import { tasksFilter } from './filters/tasks.js';

/** Every policy, in the order in which its hooks run. */
const FILTERS: readonly FilterFactory[] = [
  accessFilter, // tenant, allow, require, scopes, revocation
  lineageFilter, // a send's parent, and delegation
  concurrencyFilter, // maxConcurrentCalls
  limitsFilter, // rates and stream slots
  tasksFilter, // ownership, affinity, and the record of each task
  budgetsFilter,
  guardrailsFilter, // the hooks that check a request
  taskListFilter, // ListTasks from the ledger
  pushFilter, // webhook rules and the relay
  extendedCardFilter,
];

type Decode = (bytes: Buffer) => Envelope<AgentEvent> | undefined;

/** Runs the filters of one call. */
export class FilterChain {
  readonly #filters: Filter[] = [];
  #isAdmitted = false;
  #requestSent = false;

  async admit(context: CallContext): Promise<void> {
    for (const create of FILTERS) {
      const filter = create(context);
      if (filter) this.#filters.push(filter);
    }
    for (const filter of this.#filters) if (filter.onRequest) await filter.onRequest();
    const admissions = this.#filters.map((filter) => filter.onAdmit?.());
    // The first refusal in the filters' order is the answer, and a later one is never awaited.
    for (const admission of admissions) admission?.catch(ignore);
    for (const admission of admissions) if (admission) await admission;
    this.#isAdmitted = true;
  }

  async answer(): Promise<PlainReply | undefined> {
    for (const filter of this.#filters) {
      const reply = filter.answer && (await filter.answer());
      if (reply) return reply;
    }
    return undefined;
  }

  async onSend(body: Buffer, attempt: Attempt): Promise<Buffer> {
    let bytes = body;
    for (const filter of this.#filters) if (filter.onSend) bytes = (await filter.onSend(bytes, attempt)) ?? bytes;
    return bytes;
  }

  /** The agent may have got the request. */
  get wasSent(): boolean {
    return this.#requestSent;
  }

  requestSent(): void {
    this.#requestSent = true;
    for (const filter of this.#filters) filter.onSent?.();
  }

  /** `decode` reads replaced bytes again, so that later filters see what will be sent. */
  async onReply(reply: Envelope<AgentEvent>, status: number, decode: Decode): Promise<Buffer> {
    let current = reply;
    for (const filter of this.#filters) {
      if (filter.onReply) current = replaced(current, await filter.onReply(current, status), decode);
    }
    return current.bytes;
  }

  /** Undefined when the event may pass at once, unchanged. */
  onEvent(event: Envelope<AgentEvent>, decode: Decode, first = 0): Promise<Buffer> | undefined {
    for (let index = first; index < this.#filters.length; index++) {
      const pending = this.#filters[index]?.onEvent?.(event);
      if (!pending) continue;
      return pending.then((bytes) => {
        const current = replaced(event, bytes, decode);
        return this.onEvent(current, decode, index + 1) ?? current.bytes;
      });
    }
    return undefined;
  }

  mustRead(isStream: boolean): boolean {
    return this.#filters.some((filter) => filter.mustRead?.(isStream));
  }

  finish(): void {
    for (const filter of this.#filters) filter.onFinish?.(this.#requestSent, this.#isAdmitted);
  }
}

function replaced(message: Envelope<AgentEvent>, bytes: Buffer | undefined, decode: Decode): Envelope<AgentEvent> {
  if (!bytes || bytes === message.bytes) return message;
  return decode(bytes) ?? { facts: { kind: 'unknown', size: bytes.length }, bytes, value: undefined };
}

function ignore(): void {}
