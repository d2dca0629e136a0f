import type { CallReport } from '../../model/call-report.js';
import { VERDICT_OF } from '../../model/verdict.js';
import type { TrafficFigures, TrafficWindow } from '../api/schemas/agent.js';
import { firstStep, STEP_MS, STEPS, stepAt, windowStart } from './window.js';

// One step is a row of counters: these three, then a latency histogram with two bins to each doubling.
const CALLS = 0;
const FAILED = 1;
const REFUSED = 2;
const FIRST_BIN = 3;
const BINS = 46;
const ROW = FIRST_BIN + BINS;
const FASTEST_MS = 0.5;

/** `failed` is the agent's doing. A caller's mistake counts as `refused`, whoever turned it down. */
export function verdictOf({ outcome }: Pick<CallReport, 'outcome'>): 'ok' | 'failed' | 'refused' {
  const verdict = VERDICT_OF[outcome];
  return verdict === 'caller_error' ? 'refused' : verdict;
}

/** Calls, errors and latency over the last `STEPS` steps, in constant memory. */
export class Traffic {
  readonly #counters = new Uint32Array(STEPS * ROW);
  readonly #stepInRow = new Float64Array(STEPS).fill(-1);

  add(report: CallReport, now: number): void {
    const step = stepAt(now);
    const row = (step % STEPS) * ROW;
    if (this.#stepInRow[step % STEPS] !== step) {
      this.#stepInRow[step % STEPS] = step;
      this.#counters.fill(0, row, row + ROW);
    }
    this.#count(row + CALLS);
    const verdict = verdictOf(report);
    if (verdict !== 'ok') this.#count(row + (verdict === 'failed' ? FAILED : REFUSED));
    // A stream lasts as long as its task, so its latency is the wait for its first event.
    const latency = report.stream ? report.stream.firstEventMs : report.refusal ? undefined : report.durationMs;
    if (latency !== undefined) this.#count(row + FIRST_BIN + binOf(latency));
  }

  /** The figures of the whole window and of each of its steps, oldest first. The last step is still filling. */
  read(now: number, countingSince: number): TrafficWindow {
    const steps = this.#rows(now).map((row) => (row ? figuresOf(row) : NO_TRAFFIC));
    const total = this.total(now);
    const from = windowStart(now);
    const seconds = Math.max(STEP_MS, now - Math.max(from, countingSince)) / 1000;
    return { ...total, callsPerSecond: total.calls / seconds, from, stepMs: STEP_MS, steps };
  }

  /** The figures of the whole window alone. */
  total(now: number): TrafficFigures {
    const sums = new Uint32Array(ROW);
    for (const row of this.#rows(now)) {
      for (let column = 0; row && column < ROW; column++) sums[column] = (sums[column] ?? 0) + (row[column] ?? 0);
    }
    return figuresOf(sums);
  }

  /** Oldest first. A step without calls has none. */
  #rows(now: number): (Uint32Array | undefined)[] {
    const first = firstStep(now);
    return Array.from({ length: STEPS }, (_, index) => {
      const slot = (first + index) % STEPS;
      return this.#stepInRow[slot] === first + index
        ? this.#counters.subarray(slot * ROW, (slot + 1) * ROW)
        : undefined;
    });
  }

  #count(index: number): void {
    this.#counters[index] = (this.#counters[index] ?? 0) + 1;
  }
}

const NO_TRAFFIC: TrafficFigures = { calls: 0, failed: 0, refused: 0, p50Ms: null, p95Ms: null };

function binOf(milliseconds: number): number {
  return Math.max(0, Math.min(BINS - 1, Math.floor(2 * Math.log2(milliseconds / FASTEST_MS))));
}

function figuresOf(row: Uint32Array): TrafficFigures {
  const bins = row.subarray(FIRST_BIN);
  return {
    calls: row[CALLS] ?? 0,
    failed: row[FAILED] ?? 0,
    refused: row[REFUSED] ?? 0,
    p50Ms: quantile(bins, 0.5),
    p95Ms: quantile(bins, 0.95),
  };
}

function quantile(bins: Uint32Array, fraction: number): number | null {
  let rank = bins.reduce((sum, count) => sum + count, 0) * fraction;
  for (let bin = 0; bin < BINS && rank > 0; bin++) {
    const count = bins[bin] ?? 0;
    if (count >= rank) return Math.round(10 * FASTEST_MS * 2 ** ((bin + rank / count) / 2)) / 10;
    rank -= count;
  }
  return null;
}
