import type { EventKind } from './agent-event.js';
import type { TaskState } from './task-state.js';

/** What became of one relayed push notification. It holds no secret. Times are epoch milliseconds. */
export interface Delivery {
  /** The webhook's origin alone: its path and query can be secrets. */
  readonly webhook: string;
  readonly receivedAt: number;
  readonly kind: EventKind;
  readonly state?: TaskState;
  readonly result: 'queued' | 'retrying' | 'delivered' | 'gave_up' | 'canceled';
  readonly attempts: number;
  readonly settledAt?: number;
  readonly nextAttemptAt?: number;
  /** Why the last attempt failed, or why the notification was canceled. */
  readonly problem?: string;
}
