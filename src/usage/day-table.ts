// The order of FIGURES and of a row is part of the stored format.

export const FIGURES = [
  'calls',
  'refusedCalls',
  'failedCalls',
  'tasks',
  'completed',
  'failed',
  'canceled',
  'rejected',
  'abandoned',
  'reported',
  'inputTokens',
  'outputTokens',
  'unpricedTokens',
  'cost',
] as const;

export type Figures = Record<(typeof FIGURES)[number], number>;

export const NO_TEAM = '(none)';
export const OTHER = '(other)';

/** Callers' rows for one agent and day. The consumers are one group, and each issuer's callers another. */
export const MAX_ROWS = { all: 2000, ofGroup: 500, ofCaller: 4, ofTeams: 500 };

export interface Row {
  readonly team: string;
  readonly caller: string;
  readonly figures: Figures;
}

export const noFigures = () => Object.fromEntries(FIGURES.map((name) => [name, 0])) as Figures;

export function addFigures(sum: Figures, more: Partial<Figures>): void {
  for (const name of FIGURES) sum[name] += more[name] ?? 0;
}

/** One agent's usage on one day, by team and caller. A caller with no room is summed under its team. */
export class DayTable {
  /** By caller, then by team. */
  readonly #rows = new Map<string, Map<string, Figures>>();
  readonly #groupSizes = new Map<string, number>();
  #size = 0;

  static read(text: string | undefined): DayTable {
    const table = new DayTable();
    for (const { team, caller, figures } of readRows(text)) addFigures(table.figuresOf(team, caller), figures);
    return table;
  }

  /** The figures to add to. */
  figuresOf(team: string, caller: string): Figures {
    const teams = this.#rows.get(caller) ?? new Map<string, Figures>();
    const known = teams.get(team);
    if (known) return known;
    if (caller === OTHER) {
      if (team !== OTHER && teams.size - Number(teams.has(OTHER)) >= MAX_ROWS.ofTeams)
        return this.figuresOf(OTHER, OTHER);
    } else {
      // A token's team is a claim, so one caller could have any number of them.
      if (teams.size >= MAX_ROWS.ofCaller) return this.figuresOf(OTHER, OTHER);
      const group = caller.slice(0, caller.indexOf(':') + 1);
      const ofGroup = this.#groupSizes.get(group) ?? 0;
      if (ofGroup >= MAX_ROWS.ofGroup || this.#size >= MAX_ROWS.all) return this.figuresOf(team, OTHER);
      this.#groupSizes.set(group, ofGroup + 1);
      this.#size++;
    }
    const figures = noFigures();
    this.#rows.set(caller, teams.set(team, figures));
    return figures;
  }

  add(other: DayTable): void {
    for (const { team, caller, figures } of other.rows()) addFigures(this.figuresOf(team, caller), figures);
  }

  *rows(): Generator<Row> {
    for (const [caller, teams] of this.#rows) for (const [team, figures] of teams) yield { team, caller, figures };
  }

  toString(): string {
    const row = ({ team, caller, figures }: Row) => [team, caller, ...FIGURES.map((name) => figures[name])];
    return JSON.stringify([1, Array.from(this.rows(), row)]);
  }
}

export function* readRows(text: string | undefined): Generator<Row> {
  for (const [team, caller, ...values] of parseRecord<[string, string, ...number[]][]>(text) ?? []) {
    const figures = {} as Figures;
    for (const [nth, name] of FIGURES.entries()) figures[name] = values[nth] ?? 0;
    yield { team, caller, figures };
  }
}

/** Every record of usage is `[format, content]`. */
export function parseRecord<Content>(text: string | undefined): Content | undefined {
  if (text === undefined) return undefined;
  const [format, content] = JSON.parse(text);
  if (format !== 1) throw new Error(`a record of usage has format ${format}: upgrade a2a-gateway`);
  return content;
}
