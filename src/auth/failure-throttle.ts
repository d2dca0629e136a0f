import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { addressKey } from '../model/client-key.js';
import { Refusal } from '../model/refusal.js';
import { Counts } from '../util/per-key.js';
import { SlidingWindow } from '../util/sliding-window.js';

const MAX_FAILURES = 60;
const WINDOW_MS = 60_000;
const MAX_ADDRESSES = 50_000;
const TURN_MS = 200;
const LONGEST_WAIT_MS = 2_000;
/** A quarter of what may await one issuer. Failures count only once they are answered, which is too late for a burst. */
const MAX_QUESTIONS = 250;

interface Failures {
  readonly window: SlidingWindow;
  nextTurnAt: number;
}

/** Counts bad credentials by address. It refuses no credential that verifies, because addresses are shared. */
export class FailureThrottle {
  readonly #addresses = new LRUCache<string, Failures>({ max: MAX_ADDRESSES });
  /** By address: the calls that wait for each token's answer. Those with the same token share one question. */
  readonly #questions = new Map<string, Counts>();

  /** Counts one. Returns the refusal that replaces a 401 once there have been too many. */
  failed(address: string, why: string): Refusal | undefined {
    const now = Date.now();
    const failures = this.#addresses.get(addressKey(address)) ?? { window: new SlidingWindow(), nextTurnAt: 0 };
    this.#addresses.set(addressKey(address), failures);
    failures.window.add(now, MAX_FAILURES, WINDOW_MS);
    const { used, resetsInMs } = failures.window.usage(now, MAX_FAILURES, WINDOW_MS);
    return used > MAX_FAILURES ? tooMany(now + resetsInMs, why) : undefined;
  }

  /** Resolves when the address may have an unknown token introspected, to what must be called afterwards. */
  async turn(address: string, token: string): Promise<() => void> {
    await this.#pace(address);
    const key = addressKey(address);
    const tokens = this.#questions.get(key) ?? new Counts();
    if (tokens.size >= MAX_QUESTIONS && tokens.of(token) === 0) {
      throw new Refusal('OVERLOADED', 'Too many new tokens from this address are being checked. Try again shortly.', {
        detail: `${MAX_QUESTIONS} tokens from ${key} await their issuer's answer`,
        headers: { 'retry-after': '1' },
      });
    }
    this.#questions.set(key, tokens);
    const release = tokens.hold(token);
    return () => {
      release();
      if (tokens.size === 0) this.#questions.delete(key);
    };
  }

  /** Waits if the address keeps failing. Throws when the wait would be too long. */
  async #pace(address: string): Promise<void> {
    const failures = this.#addresses.get(addressKey(address));
    if (!failures || failures.window.usage(Date.now(), MAX_FAILURES, WINDOW_MS).used < MAX_FAILURES) return;
    const wait = Math.max(0, failures.nextTurnAt - Date.now());
    if (wait > LONGEST_WAIT_MS) throw tooMany(failures.nextTurnAt);
    failures.nextTurnAt = Date.now() + wait + TURN_MS;
    await sleep(wait);
  }
}

function tooMany(until: number, detail?: string): Refusal {
  return new Refusal('TOO_MANY_FAILURES', 'Too many bad credentials came from this address. Check yours, then retry.', {
    detail,
    headers: { 'retry-after': String(Math.max(1, Math.ceil((until - Date.now()) / 1000))) },
  });
}
