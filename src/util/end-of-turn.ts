/** A flood of connections delays calls by no more than this many of them. */
const MAX_EXTRA_TURNS = 32;

let turn: Promise<void> | undefined;
let hasAccepted = false;

/**
 * Resolves once the event loop has read every socket that was ready. The calls that wait for it then take each step
 * together, which keeps that step's code in the processor's caches.
 */
export function endOfTurn(): Promise<void> {
  turn ??= new Promise((resolve) => setImmediate(endTurn, resolve, MAX_EXTRA_TURNS));
  return turn;
}

/**
 * Node accepts one connection in each turn, so behind long turns a burst of them would wait for seconds. While they keep
 * coming, `endOfTurn` therefore lets short turns pass first.
 */
export function connectionAccepted(): void {
  hasAccepted = true;
}

function endTurn(resolve: () => void, extraTurns: number): void {
  const mayHaveMore = hasAccepted && extraTurns > 0;
  hasAccepted = false;
  if (mayHaveMore) return void setImmediate(endTurn, resolve, extraTurns - 1);
  turn = undefined;
  resolve();
}
