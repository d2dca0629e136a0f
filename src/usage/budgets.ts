import type { Settings } from '../config/settings.js';
import { ANONYMOUS_NAME } from '../model/caller.js';
import { Refusal } from '../model/refusal.js';
import type { Charge, Payer } from '../model/usage.js';
import { shortName } from '../tasks/storage/charges.js';
import { keyOf } from '../tasks/storage/keys.js';
import { parseRecord } from './day-table.js';

export type Budget = Settings['budgets'][number];

const LONGEST_WINDOW_MS = 366 * 86_400_000;
/** A slice is at most this part of its age, so tokens leave a window at most that much late. */
const PRECISION = 1 / 16;

/** `at` is that of its latest charge. `agent` is empty for those that no budget names. */
type Slice = [at: number, agent: string, tokens: number, cost: number];

/** The record of what a team or a caller has spent. A caller with no team is a team of one. */
export function spendingName({ name = '', team }: Payer, per: Budget['per']): string {
  return per === 'team' && team !== undefined
    ? `team:${keyOf(shortName(team) ?? '')}`
    : `caller:${keyOf(shortName(name) ?? '')}`;
}

/** Teams and consumers are followed with no budget too, so that a new one counts what they spent before it. */
export function spendingNames(payer: Payer, budgets: readonly Budget[]): string[] {
  const needsOwn = !payer.name?.includes(':') || budgets.some(({ per }) => per === 'caller' || !payer.team);
  const team = payer.team === undefined ? [] : [spendingName(payer, 'team')];
  return needsOwn ? [...team, spendingName(payer, 'caller')] : team;
}

export function withCharges(
  text: string | undefined,
  charges: readonly (readonly [agent: string, Charge])[],
  budgets: readonly Budget[],
  now: number,
): string {
  const named = new Set(budgets.flatMap(({ agents }) => agents ?? []));
  const shortest = Math.min(3_600_000, ...budgets.map(({ window }) => window));
  const added = charges.map(
    ([agent, { at, input, output, cost }]): Slice => [at, named.has(agent) ? agent : '', input + output, cost],
  );
  const slices = new Map<string, Slice>();
  for (const [at, agent, tokens, cost] of [...(parseRecord<Slice[]>(text) ?? []), ...added]) {
    if (now - at > LONGEST_WINDOW_MS) continue;
    const width = 2 ** Math.floor(Math.log2(Math.max(now - at, shortest) * PRECISION));
    const key = `${at - (at % width)} ${agent}`;
    const [before = 0, , moreTokens = 0, moreCost = 0] = slices.get(key) ?? [];
    slices.set(key, [Math.max(at, before), agent, tokens + moreTokens, cost + moreCost]);
  }
  return JSON.stringify([1, [...slices.values()].sort((a, b) => b[0] - a[0])]);
}

/** When there is room in the budget again. It is not in the future if there is room now. */
export function spentUntil(text: string | undefined, budget: Budget): number {
  const { tokens: maxTokens = Infinity, cost: maxCost = Infinity, agents, window } = budget;
  let [allTokens, allCost] = [0, 0];
  for (const [at, agent, tokens, cost] of parseRecord<Slice[]>(text) ?? []) {
    if (agents && !agents.includes(agent)) continue;
    allTokens += tokens;
    allCost += cost;
    // A sum of fractions can fall just short.
    if (allTokens >= maxTokens || allCost >= maxCost * (1 - 1e-9)) return at + window;
  }
  return 0;
}

export function exhausted({ per, tokens, cost }: Budget, payer: Payer, until: number): Refusal {
  const isTeams = per === 'team' && payer.team !== undefined;
  const amount = [tokens && `${tokens} tokens`, cost && `a cost of ${cost}`].filter(Boolean).join(' or ');
  const seconds = Math.max(1, Math.ceil((until - Date.now()) / 1000));
  const message =
    `The ${isTeams ? 'team' : 'caller'} that this work is charged to has spent its budget of ${amount}. ` +
    `Send again after ${new Date(until).toISOString()}, or ask the gateway's operator to raise it.`;
  const detail = isTeams ? `team ${payer.team}` : `caller ${payer.name ?? ANONYMOUS_NAME}`;
  return new Refusal('BUDGET_EXHAUSTED', message, { headers: { 'retry-after': String(seconds) }, detail });
}
