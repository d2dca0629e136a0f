import { Refusal } from '../model/refusal.js';
import { Slab } from '../model/slab.js';
import type { AdmittedCall } from './admitted-call.js';
import type { Exchange } from './exchange.js';
import type { Snapshot } from './snapshot.js';

/** The calls in flight, so that those of a revoked caller can be ended and a shutdown can wait for them all. */
export class OpenCalls {
  private readonly calls = new Slab<Exchange>();
  /** The calls that have passed every check. */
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

  /** The config or the card can change while a call's body arrives. */
  follow(admitted: AdmittedCall): Promise<void> | undefined {
    const { exchange, route, card } = admitted;
    this.followed.set(exchange, admitted);
    const isCurrent = exchange.context.snapshot === this.current() && route.agent.cards.current === card;
    return isCurrent ? undefined : this.review(admitted).then(() => exchange.throwIfInterrupted());
  }

  remove({ response }: Exchange, place: number): void {
    this.calls.remove(place);
    if (!response.writableFinished && response.socket?.destroyed === false) {
      this.unsentReplies++;
      response.once('close', () => this.unsentReplies--);
    }
    if (this.calls.size === 0) this.onIdle?.();
  }

  /** Ends the calls, to one agent or to all, that the config and the cards no longer admit. */
  async endRevoked(agent?: string): Promise<void> {
    const followed = this.calls.list().flatMap((exchange) => this.followed.get(exchange) ?? []);
    const affected = followed.filter(({ route }) => agent === undefined || route.agent.name === agent);
    await Promise.all(affected.map((admitted) => this.review(admitted)));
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
    // A removed agent's calls run on, under its old rules and today's keys and issuers.
    const agent = snapshot.agents.get(route.agent.name);
    const { security } = agent?.cards.current ?? (await agent?.cards.ensure().catch(() => undefined)) ?? card;
    const guard = agent ? agent.guardFor(security) : snapshot.guardOfRemoved(route.agent.settings, security);
    const { method: operation, tenant } = exchange.call;
    const detail = await guard.revocation(identity, { operation, tenant, address: exchange.context.client.address });
    if (!detail) return;
    exchange.interrupt(new Refusal('CALLER_REVOKED', 'This caller is no longer admitted to this agent.', { detail }));
  }
}
