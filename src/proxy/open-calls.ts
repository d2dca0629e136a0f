import { Refusal } from '../model/refusal.js';
import { Roster } from '../model/roster.js';
import type { AdmittedCall } from './admitted-call.js';
import type { Exchange } from './exchange.js';
import type { Snapshot } from './snapshot.js';

/** The calls in flight, so that a reload can end a revoked caller's streams and a shutdown can wait for them all. */
export class OpenCalls {
  private readonly calls = new Roster<Exchange>();
  /** The calls that can stay open without limit. */
  private readonly followed = new WeakMap<Exchange, AdmittedCall>();
  private unsentReplies = 0;
  private onIdle: (() => void) | undefined;

  constructor(private readonly current: () => Snapshot) {}

  get isEmpty(): boolean {
    return this.calls.size === 0;
  }

  /** Whether a call that is over has bytes that its caller has yet to take. */
  get hasUnsentReplies(): boolean {
    return this.unsentReplies > 0;
  }

  /** Returns the place to give to `remove`. */
  add(exchange: Exchange): number {
    return this.calls.add(exchange);
  }

  follow(admitted: AdmittedCall): void {
    this.followed.set(admitted.exchange, admitted);
    if (admitted.exchange.context.snapshot !== this.current()) void this.review(admitted);
  }

  remove({ response }: Exchange, place: number): void {
    this.calls.remove(place);
    if (!response.writableFinished && response.socket?.destroyed === false) {
      this.unsentReplies++;
      response.once('close', () => this.unsentReplies--);
    }
    if (this.calls.size === 0) this.onIdle?.();
  }

  /** Ends the streams of callers whom the current config no longer admits. */
  async endRevoked(): Promise<void> {
    const followed = this.calls.list().flatMap((exchange) => this.followed.get(exchange) ?? []);
    await Promise.all(followed.map((admitted) => this.review(admitted)));
  }

  interruptAll(refusal: Refusal): void {
    for (const exchange of this.calls.list()) exchange.interrupt(refusal);
  }

  idle(): Promise<void> {
    return new Promise((resolve) => {
      this.onIdle = resolve;
      if (this.calls.size === 0) resolve();
    });
  }

  private async review({ exchange, route, card, identity }: AdmittedCall): Promise<void> {
    const snapshot = this.current();
    // A removed agent's streams run on, under its old rules and today's keys and issuers.
    const agent = snapshot.agents.get(route.agent.name);
    const { security } = agent?.cards.current ?? (await agent?.cards.ensure().catch(() => undefined)) ?? card;
    const guard = agent ? agent.guardFor(security) : snapshot.guardOfRemoved(route.agent.settings, security);
    if (await guard.stillAdmits(identity, exchange.call.method)) return;
    exchange.interrupt(new Refusal('CALLER_REVOKED', 'This credential is no longer accepted for this agent.'));
  }
}
