import type { AgentEvent } from '../model/agent-event.js';
import type { Awaitable } from '../model/awaitable.js';
import type { Registration } from './webhook.js';

/** Where a call is about to go, and for whom. */
export type PushRoute = Pick<Registration, 'caller' | 'access' | 'trace' | 'replica' | 'askable' | 'hasOwnership'>;

/** One call's dealings with the relay. */
export interface PushVisit {
  /** The body to forward. Called again on failover. Throws a Refusal. */
  prepare(body: Buffer, route: PushRoute): Promise<Buffer>;
  /** After the ledger has seen the event. Never throws. */
  observe(event: AgentEvent): Awaitable<void>;
  /** Takes every whole reply, errors and empty ones included. Throws a Refusal. */
  rewriteReply(reply: Buffer, status: number): Promise<Buffer>;
  rewriteEvent?(bytes: Buffer): Buffer;
  close(reachedAgent: boolean): void;
}
