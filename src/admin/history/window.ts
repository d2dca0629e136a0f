// The one window of all that the console counts: whole steps, of which the last is still filling.

export const STEP_MS = 5_000;
export const STEPS = 60;

export const stepAt = (time: number) => Math.floor(time / STEP_MS);
export const firstStep = (now: number) => stepAt(now) - STEPS + 1;
export const windowStart = (now: number) => firstStep(now) * STEP_MS;
