import pLimit from 'p-limit';

/** Work that can stop at each `yield` and go on later. */
export type Steps<T> = Generator<void, T, void>;

/** Charges the time of each step to someone. */
export interface Meter {
  timed<Result>(step: () => Result): Result;
}

/** For work in turns that holds a tree of many times its bytes, which no buffer budget counts. Never nest it. */
export const fewAtOnce = pLimit(2);

const waiting: (() => void)[] = [];

/** Resolves in a later turn of the event loop. One waiter goes on in each turn, however many there are. */
export function nextTurn(): Promise<void> {
  return new Promise((resolve) => {
    if (waiting.push(resolve) === 1) setImmediate(releaseOne);
  });
}

function releaseOne(): void {
  waiting.shift()?.();
  if (waiting.length > 0) setImmediate(releaseOne);
}

export function runAtOnce<T>(steps: Steps<T>): T {
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}

export async function runInTurns<T>(steps: Steps<T>, meter?: Meter): Promise<T> {
  for (;;) {
    const step = meter ? meter.timed(() => steps.next()) : steps.next();
    if (step.done) return step.value;
    await nextTurn();
  }
}
