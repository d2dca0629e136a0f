import { Refusal } from '../model/refusal.js';
import type { Shortages } from './shortages.js';
import type { Usage } from './usage.js';

/** How long a light caller waits for a call to end by itself, before a heavy caller's stream is ended. */
const EVICT_AFTER_MS = 1000;
/** The part of the slots that no one caller gets while others use the agent. */
const RESERVED = 1 / 8;

/** One call's place among an agent's `maxConcurrentCalls`. */
export interface Slot {
  readonly usage: Usage;
  /** Set once the call can be ended with nothing lost: a stream whose task the caller can subscribe to again. */
  evict?: (refusal: Refusal) => void;
  /** Whether the call must be refused rather than wait, as the calls that it would wait for are waiting for it. */
  wouldDeadlock?: () => Promise<boolean>;
}

interface Waiter {
  readonly slot: Slot;
  readonly admit: () => void;
}

interface AgentSlots {
  max: number;
  /** The oldest first. */
  readonly held: Set<Slot>;
  readonly waiters: Set<Waiter>;
}

/** Each agent's `maxConcurrentCalls`. At the limit the heaviest caller is refused, and a lighter one gets its next slot. */
export class CallSlots {
  readonly #agents = new Map<string, AgentSlots>();
  readonly #shortages: Shortages;

  constructor(shortages: Shortages) {
    this.#shortages = shortages;
  }

  /** Resolves once the call has its slot, which `free` gives back. */
  async take(slot: Slot, max: number, maxWaitMs: number, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    const { usage } = slot;
    const slots = this.#agents.get(usage.user.agent) ?? { max, held: new Set(), waiters: new Set() };
    this.#agents.set(usage.user.agent, slots);
    slots.max = max;
    const ownMax = usage.agent.users > 1 ? Math.ceil(max * (1 - RESERVED)) : max;
    if (slots.held.size < max && usage.slots < ownMax) return hold(slots, slot);

    const wanted = usage.slots + [...slots.waiters].filter((waiter) => waiter.slot.usage === usage).length + 1;
    const hasHeavier = [...slots.held].some((other) => other.usage.slots > wanted);
    const mayWait = hasHeavier && slots.waiters.size < max;
    if (mayWait && (await this.#wait(slots, slot, maxWaitMs, signal))) return;
    signal.throwIfAborted();
    throw this.#turnAway(usage, max, 'refused');
  }

  /** Does nothing for a slot that was never taken. */
  free(slot: Slot): void {
    const { agent } = slot.usage.user;
    const slots = this.#agents.get(agent);
    if (!slots?.held.delete(slot)) return;
    slot.usage.slots--;
    const [lightest] = [...slots.waiters].sort((a, b) => a.slot.usage.slots - b.slot.usage.slots);
    if (slots.held.size < slots.max) lightest?.admit();
    if (slots.held.size === 0) this.#agents.delete(agent);
  }

  #wait(slots: AgentSlots, slot: Slot, maxWaitMs: number, signal: AbortSignal): Promise<boolean> {
    const until = performance.now() + maxWaitMs;
    return new Promise((resolve) => {
      const settle = (hasSlot: boolean) => {
        clearInterval(timer);
        signal.removeEventListener('abort', giveUp);
        slots.waiters.delete(waiter);
        if (hasSlot) hold(slots, slot);
        resolve(hasSlot);
      };
      const giveUp = () => settle(false);
      const waiter = { slot, admit: () => settle(true) };
      const timer = setInterval(
        () => this.#evictFor(slot.usage, slots) || performance.now() < until || giveUp(),
        EVICT_AFTER_MS,
      );
      signal.addEventListener('abort', giveUp);
      slots.waiters.add(waiter);
      void slot.wouldDeadlock?.().then((would) => would && slots.waiters.has(waiter) && giveUp());
    });
  }

  /** Ends the newest stream of the heaviest caller. That must hold twice as much, or equals would end each other's. */
  #evictFor(needy: Usage, { held, max }: AgentSlots): boolean {
    const candidates = [...held].filter(({ usage, evict }) => evict && usage.slots >= 2 * (needy.slots + 1));
    const victim = candidates.sort((a, b) => a.usage.slots - b.usage.slots).at(-1);
    if (!victim) return false;
    victim.evict?.(this.#turnAway(victim.usage, max, 'evicted'));
    victim.evict = undefined;
    return true;
  }

  #turnAway(usage: Usage, max: number, action: 'refused' | 'evicted'): Refusal {
    const detail = `the caller has ${usage.slots} of the ${max} calls that maxConcurrentCalls allows`;
    this.#shortages.report(usage.user, 'calls', action, detail);
    const message = `The agent is at its limit of ${max} calls at once. Try again shortly.`;
    return new Refusal('OVERLOADED', message, { headers: { 'retry-after': '1' }, detail });
  }
}

function hold(slots: AgentSlots, slot: Slot): void {
  slots.held.add(slot);
  slot.usage.slots++;
}
