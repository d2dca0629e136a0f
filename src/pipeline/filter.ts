import type { Envelope } from '../a2a/codec.js';
import type { AgentEvent } from '../model/agent-event.js';
import type { TraceRef } from '../model/call-report.js';
import type { PlainReply } from '../model/http.js';
import type { CallContext } from './context.js';

/** One try at sending a call. */
export interface Attempt {
  readonly replica: string;
  readonly release?: string;
  /** The call's span. */
  readonly trace: TraceRef | undefined;
}

/**
 * One policy's part in one call. Each hook runs in the order of the filters, and refuses the call by rejecting with a
 * Refusal. A hook that resolves to bytes replaces the message's; otherwise the message passes as it came.
 */
export interface Filter {
  /** Checks the decoded request. */
  onRequest?(): Promise<void>;
  /** Takes what the call needs. These hooks all start together, so that on Redis they share one round trip. */
  onAdmit?(): Promise<void>;
  /** Answers in the agent's place, by resolving to a reply. */
  answer?(): Promise<PlainReply | undefined>;
  /** Runs before each try at a replica. */
  onSend?(body: Buffer, attempt: Attempt): Promise<Buffer | undefined>;
  /** Runs once the request may have reached the agent. */
  onSent?(): void;
  /** Takes a whole reply that is no stream, errors included. */
  onReply?(reply: Envelope<AgentEvent>, status: number): Promise<Buffer | undefined>;
  /** Takes each event of a stream, which waits for the promise. Most events need none. */
  onEvent?(event: Envelope<AgentEvent>): Promise<Buffer | undefined> | undefined;
  /** Whether a reply or event that is too large to read must be refused, rather than passed on unread. */
  mustRead?(isStream: boolean): boolean;
  /** Runs once, however the call ends, and never throws. `requestSent`: the agent may have got the request. */
  onFinish?(requestSent: boolean, wasAdmitted: boolean): void;
}

/** Makes a filter for a call, or none when the policy has no part in it. */
export type FilterFactory = (context: CallContext) => Filter | undefined;
