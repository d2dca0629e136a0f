import { Refusal } from '../model/refusal.js';
import type { Shortages } from './shortages.js';
import type { Usage } from './usage.js';

/** How long a light caller waits for a heavier one's call to end. */
const MAX_WAIT_MS = 10_000;
/** The part of the slots that no one caller gets while others use the agent. */
const RESERVED = 1 / 8;

interface Waiter {
  readonly usage: Usage;
  readonly admit: () => void;
}

interface AgentSlots {
  max: number;
  used: number;
  readonly holders: Set<Usage>;
  readonly waiters: Set<Waiter>;
}

/** Each agent's `maxConcurrentCalls`. At the limit the heaviest caller is refused, and a lighter one gets its next slot. */
export class CallSlots {
  readonly #agents = new Map<string, AgentSlots>();
  readonly #shortages: Shortages;

  constructor(shortages: Shortages) {
    this.#shortages = shortages;
  }

  /** Resolves once the call has a slot, which `free` gives back. */
  async take(usage: Usage, max: number, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    const slots = this.#agents.get(usage.user.agent) ?? { max, used: 0, holders: new Set(), waiters: new Set() };
    this.#agents.set(usage.user.agent, slots);
    slots.max = max;
    const ownMax = usage.agent.users > 1 ? Math.ceil(max * (1 - RESERVED)) : max;
    if (slots.used < max && usage.slots < ownMax) return hold(slots, usage);

    const wanted = usage.slots + [...slots.waiters].filter((waiter) => waiter.usage === usage).length + 1;
    const hasHeavier = [...slots.holders].some((holder) => holder.slots > wanted);
    if (hasHeavier && slots.waiters.size < max && (await wait(slots, usage, signal))) return;
    signal.throwIfAborted();
    const detail = `the caller has ${usage.slots} of the ${max} calls that maxConcurrentCalls allows`;
    this.#shortages.report(usage.user, 'calls', 'refused', detail);
    const message = `The agent is at its limit of ${max} calls at once. Try again shortly.`;
    throw new Refusal('OVERLOADED', message, { headers: { 'retry-after': '1' }, detail });
  }

  free(usage: Usage): void {
    const slots = this.#agents.get(usage.user.agent);
    if (!slots) return;
    slots.used--;
    if (--usage.slots === 0) slots.holders.delete(usage);
    if (slots.used < slots.max) [...slots.waiters].sort((a, b) => a.usage.slots - b.usage.slots)[0]?.admit();
    if (slots.used === 0) this.#agents.delete(usage.user.agent);
  }
}

function hold(slots: AgentSlots, usage: Usage): void {
  slots.used++;
  usage.slots++;
  slots.holders.add(usage);
}

function wait(slots: AgentSlots, usage: Usage, signal: AbortSignal): Promise<boolean> {
  return new Promise((resolve) => {
    const settle = (hasSlot: boolean) => {
      clearTimeout(timer);
      signal.removeEventListener('abort', giveUp);
      slots.waiters.delete(waiter);
      if (hasSlot) hold(slots, usage);
      resolve(hasSlot);
    };
    const giveUp = () => settle(false);
    const waiter = { usage, admit: () => settle(true) };
    const timer = setTimeout(giveUp, MAX_WAIT_MS);
    signal.addEventListener('abort', giveUp);
    slots.waiters.add(waiter);
  });
}
