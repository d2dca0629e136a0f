import type { Payer, Spend, TokenReport } from '../../model/usage.js';
import type { Decision } from './decisions.js';
import type { Observation } from './observation.js';
import type { TaskRecord } from './records.js';
import { addReports, NO_SPEND, plus, spendOf } from './tally.js';

/** `sender` is for a direct message, and for a task whose record does not say. */
export function payerOf(task: TaskRecord | undefined, sender?: Payer): Payer {
  return task?.lineage?.root ?? sender ?? { name: task?.ownerName };
}

/** Adds an observation's tokens to a decision, and charges those that are new. A direct message has no record. Pure. */
export function withTokens(
  decision: Decision,
  observation: Observation,
  price: (report: TokenReport) => Spend,
): Decision {
  const { task } = decision;
  const { source, usage: reports = [], writeId, at, kind, starts, isWholeReply } = observation;
  const isFirstHand = source.isSend === true && (kind !== 'snapshot' || (starts === true && isWholeReply === true));
  const old = task?.tally;
  const { tally, reasons } = addReports(old, { reports, price, writeId, isFirstHand });
  const spend = spendOf(tally);
  // A task whose send was not seen may still be waiting for the reply that tells who pays. If it is already over, it may
  // have been charged under a record that has since expired.
  const { startUnknown, liveness, earlier } = task?.lifecycle ?? {};
  const waits = startUnknown && !source.isSend && !task?.lineage && (liveness !== undefined || earlier === undefined);
  const charged = old?.charged;
  const isNew = spend && !waits && (!charged || spend.input > charged.input || spend.output > charged.output);
  if (!tally || !isNew)
    return { ...decision, task: task && tally !== old ? { ...task, tally } : task, ignored: reasons };

  // A later send may be part of another tree than its task, and it was that tree's budget that admitted it.
  const payer = (source.isSend && observation.payer) || payerOf(task, observation.payer);
  const charge = { ...plus(spend, charged ?? NO_SPEND, -1), id: writeId, at, payer, isFirst: !charged };
  return { ...decision, task: task && { ...task, tally: { ...tally, charged: spend } }, charge, ignored: reasons };
}
