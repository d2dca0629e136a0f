import type { WindowUsage } from '../util/sliding-window.js';

/** At most `max` of something under one key. The keys of one agent all start with its name in braces. */
export interface Limit {
  readonly key: string;
  readonly max: number;
}

/** At most `max` calls in any `windowMs`. */
export interface Rate extends Limit {
  readonly windowMs: number;
}

export interface LimitResult {
  readonly refusedBy?: 'rate' | 'streams';
  /** One for each rate asked about, in order. */
  readonly windows: readonly WindowUsage[];
  /** Frees the stream slot, if one was taken. Safe to call twice. */
  readonly release?: () => void;
}

/** Counts outlive config reloads, because the limits come with each call. */
export interface LimitStore {
  /** Counts a call against every rate and takes a stream slot, or does none of it. Never rejects. */
  take(rates: readonly Rate[], streams?: Limit): Promise<LimitResult>;
  /** Takes the latest call off every rate. Never throws. */
  refund(rates: readonly Rate[]): void;
}
