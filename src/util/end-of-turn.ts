let turn: Promise<void> | undefined;

/**
 * Resolves once the event loop has read every socket that was ready. The calls that wait for it then take each step
 * together, which keeps that step's code in the processor's caches.
 */
export function endOfTurn(): Promise<void> {
  turn ??= new Promise((resolve) => {
    setImmediate(() => {
      turn = undefined;
      resolve();
    });
  });
  return turn;
}
