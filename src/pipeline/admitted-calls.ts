import type { Identity } from '../auth/authenticator.js';
import type { CardSnapshot } from '../cards/snapshot.js';
import type { Call } from '../model/call.js';
import type { RequestInfo } from '../model/call-report.js';
import { isGuarded } from '../model/guardrail.js';
import { Refusal } from '../model/refusal.js';
import type { ServedAgent, Snapshot } from '../registry/snapshot.js';
import { Slab } from '../util/slab.js';
import type { Downstream } from './downstream.js';

interface AdmittedCall {
  readonly info: RequestInfo;
  readonly call: Call;
  readonly route: { readonly agent: ServedAgent };
  readonly snapshot: Snapshot;
  readonly card: CardSnapshot;
  readonly identity: Identity;
  readonly downstream: Downstream;
}

/** What access rules know of a call, at admission and at every later review. */
export function accessOf({ call, info }: Pick<AdmittedCall, 'call' | 'info'>) {
  return { operation: call.method, tenant: call.tenant, address: info.address };
}

/** The calls in flight, so that those of a caller who is no longer admitted can be ended. */
export class AdmittedCalls extends Slab<AdmittedCall> {
  readonly #current: () => Snapshot;

  constructor(current: () => Snapshot) {
    super();
    this.#current = current;
  }

  /** Whether the config or the card has changed since the call was authenticated. */
  isStale({ snapshot, route, card }: AdmittedCall): boolean {
    return snapshot !== this.#current() || route.agent.cards.current !== card;
  }

  /** Reviews the calls to one agent, or to all. */
  async reviewAll(agent?: string): Promise<void> {
    const affected = this.list().filter(({ route }) => agent === undefined || route.agent.name === agent);
    await Promise.all(affected.map((context) => this.review(context)));
  }

  /** Aborts the call unless today's config and card admit it. */
  async review(admitted: AdmittedCall): Promise<void> {
    const { route, card, identity, downstream } = admitted;
    const snapshot = this.#current();
    // A removed agent's calls run on, under its old rules and today's keys and issuers.
    const agent = snapshot.agents.get(route.agent.name);
    if (agent && isGuarded(agent.settings, 'reply') && !isGuarded(route.agent.settings, 'reply')) {
      return downstream.abort(
        new Refusal('GUARDRAIL_DENIED', 'This agent was given a guardrail while the call was open.'),
      );
    }
    const { security } = agent?.cards.current ?? (await agent?.cards.ensure().catch(() => undefined)) ?? card;
    const authenticator = agent
      ? agent.authenticatorFor(security)
      : snapshot.authenticatorOf(route.agent.settings, security);
    const detail = await authenticator.revocation(identity, accessOf(admitted));
    if (detail)
      downstream.abort(new Refusal('CALLER_REVOKED', 'This caller is no longer admitted to this agent.', { detail }));
  }
}
