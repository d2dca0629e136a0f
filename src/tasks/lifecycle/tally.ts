import { createHash } from 'node:crypto';
import type { IgnoredReason, Spend, TokenReport, UsageReport } from '../../model/usage.js';

/** How many reports a task remembers. A model call takes one, or up to three if it is repeated under other ids. */
export const MAX_REMEMBERED = 1000;
const MAX_IGNORED = 16;

export const NO_SPEND: Spend = { input: 0, output: 0, cost: 0, unpriced: 0 };

/** A task's tokens, and enough of each report to know it again. */
export interface Tally {
  /** The sum of its model calls. */
  readonly calls?: Spend;
  /** The highest total that was reported. */
  readonly total?: Spend;
  /** What its payer has been charged. */
  readonly charged?: Spend;
  /** By the counts of a call: the digests `EVENT.CARRIER.ENDING` of the ids under which those were seen. */
  readonly seen: Readonly<Record<string, readonly string[]>>;
  readonly ignored?: readonly string[];
  /** The last write that added a call without remembering it. */
  readonly writeId?: string;
}

export interface Sighting {
  readonly reports: readonly UsageReport[];
  readonly price: (report: TokenReport) => Spend;
  readonly writeId: string;
  /** It comes through the send that caused it, and no earlier reply to a send can have shown it. */
  readonly isFirstHand: boolean;
}

/** Undefined when the agent has reported nothing. */
export function spendOf({ calls, total }: Partial<Tally> = {}): Spend | undefined {
  if (!calls || !total) return calls ?? total;
  const larger = sizeOf(total) >= sizeOf(calls) ? total : calls;
  return { ...larger, input: Math.max(calls.input, total.input), output: Math.max(calls.output, total.output) };
}

export function plus(a: Spend, b: Spend, times = 1): Spend {
  return {
    input: a.input + times * b.input,
    output: a.output + times * b.output,
    cost: a.cost + times * b.cost,
    unpriced: a.unpriced + times * b.unpriced,
  };
}

/** Pure. The result is the same in whatever order, and however often, reports come. It is `old` if nothing is new. */
export function addReports(old: Tally | undefined, { reports, price, writeId, isFirstHand }: Sighting) {
  const reasons: IgnoredReason[] = [];
  if (old?.writeId === writeId) return { tally: old, reasons };
  let { calls, total, ignored, writeId: lastWrite } = old ?? {};
  const seen = { ...old?.seen };
  const before = Object.values(seen).reduce((sum, ids) => sum + ids.length, 0);
  let size = before;
  /** What there is no room for, which this message may itself repeat. */
  const passing: Record<string, readonly string[]> = {};

  function ignore(reason: IgnoredReason, id: string): void {
    const key = digest(reason + id);
    if (ignored?.includes(key)) return;
    if ((ignored?.length ?? 0) < MAX_IGNORED) ignored = [...(ignored ?? []), key];
    reasons.push(reason);
  }

  for (const report of reports) {
    if (report.kind === 'ignored') ignore(report.reason, report.id);
    else if (report.kind === 'total') {
      if (!total || sizeOf(report) > sizeOf(total)) total = price(report);
    } else {
      const counts = `${report.input}+${report.output}`;
      const id = [report.eventId, report.carrierId, report.endingId].map(digest).join('.');
      const known = passing[counts] ?? seen[counts] ?? [];
      if (known.includes(id) || (id === '..' && known.length > 0)) continue;
      const ids = [...known, id];
      const isNew = countCalls(ids) > countCalls(known);
      if (size < MAX_REMEMBERED) {
        seen[counts] = ids;
        size++;
      } else if (isFirstHand && report.endingId === undefined && known.length < 2 * MAX_REMEMBERED) {
        passing[counts] = ids;
        if (isNew) lastWrite = writeId;
      } else {
        if (isNew) ignore('too_many', '');
        continue;
      }
      if (isNew) calls = plus(calls ?? NO_SPEND, price(report));
    }
  }
  const isSame = size === before && calls === old?.calls && total === old?.total && ignored === old?.ignored;
  const tally: Tally | undefined = isSame ? old : { ...old, calls, total, seen, ignored, writeId: lastWrite };
  return { tally, reasons };
}

/** One call can show under an id of each kind, so the kinds are not added up. */
function countCalls(ids: readonly string[]): number {
  const [events, endings, carried] = [new Set<string>(), new Set<string>(), new Set<string>()];
  const [withEvent, bare] = [new Set<string>(), new Set<string>()];
  for (const id of ids) {
    const [event, carrier, ending] = id.split('.');
    if (event) events.add(event);
    if (ending) endings.add(ending);
    if (carrier) (event ? withEvent : bare).add(carrier);
    if (carrier && event) carried.add(event);
  }
  const others = [...bare].filter((carrier) => !withEvent.has(carrier)).length;
  return Math.max(Math.min(ids.length, 1), events.size, endings.size, carried.size + others);
}

function sizeOf({ input, output }: Pick<Spend, 'input' | 'output'>): number {
  return input + output;
}

function digest(id: string | undefined): string {
  return id === undefined ? '' : createHash('sha1').update(id).digest('base64url').slice(0, 7);
}
