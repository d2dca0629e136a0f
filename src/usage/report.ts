import { nextTurn } from '../util/turns.js';
import { addFigures, FIGURES, type Figures, noFigures, OTHER } from './day-table.js';
import type { Rollups } from './rollups.js';

export const DIMENSIONS = ['team', 'caller', 'agent', 'day'] as const;
const MAX_GROUPS = 20_000;
const ROWS_PER_TURN = 2000;

type Dimension = (typeof DIMENSIONS)[number];

export interface UsageQuery extends Partial<Record<'team' | 'caller' | 'agent', string>> {
  readonly by: Dimension;
  /** Days since 1970, both included. */
  readonly from: number;
  readonly to: number;
}

export type UsageRow = Partial<Record<Dimension, string>> & Figures;

/** The heaviest first, or by day in order. */
export async function sumUsage(rollups: Rollups, query: UsageQuery): Promise<UsageRow[]> {
  const { by } = query;
  const groups = new Map<string, Figures>();
  let read = 0;
  for await (const { day, agent, rows } of rollups.rows(query.from, query.to, query.agent)) {
    for (const { team, caller, figures } of rows) {
      if (++read % ROWS_PER_TURN === 0) await nextTurn();
      if ((query.team ?? team) !== team || (query.caller ?? caller) !== caller) continue;
      const own = { team, caller, agent, day }[by];
      const name = groups.has(own) || groups.size < MAX_GROUPS ? own : OTHER;
      const sum = groups.get(name);
      if (sum) addFigures(sum, figures);
      else groups.set(name, { ...noFigures(), ...figures });
    }
  }
  const rows = Array.from(groups, ([name, sum]) => ({ [by]: name, ...sum, cost: Number(sum.cost.toFixed(9)) }));
  const tokens = (row: Figures) => row.inputTokens + row.outputTokens;
  return by === 'day' ? rows : rows.sort((a, b) => b.cost - a.cost || tokens(b) - tokens(a) || b.calls - a.calls);
}

export function toCsv(rows: readonly UsageRow[], by: Dimension): string {
  const lines = rows.map((row) => [textCell(row[by] ?? ''), ...FIGURES.map((name) => row[name])]);
  return [[by, ...FIGURES], ...lines].map((cells) => `${cells.join(',')}\r\n`).join('');
}

/** A spreadsheet would run a cell that starts like a formula, quoted or not. Some split cells at semicolons. */
function textCell(text: string): string {
  const inert = text.replace(/(^|[;\t\r\n])(?=[\s"]*[=+\-@＝＋－＠])|^(?=[\t\r\n])/g, "$1'");
  return /[",;\s]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}
