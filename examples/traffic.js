import { setTimeout as sleep } from 'node:timers/promises';
import { crash, either, everyday, occasional, rare } from './scenarios.js';

const TICK_MS = 700;
const TICKS_BETWEEN_CRASHES = 250;

export async function runEachOnce(context) {
  // First, because it wipes out what other scenarios leave with the agent.
  await crash(context);
  const scenarios = Object.entries({ ...everyday, ...occasional, ...rare });
  await Promise.all(
    scenarios.map(([name, scenario]) =>
      scenario(context).catch((cause) => {
        throw new Error(`The scenario ${name} did not go as written: ${cause.message}`, { cause });
      }),
    ),
  );
}

export async function runForever(context, signal) {
  // Scenarios go wrong when the agent crashes under them or the config is edited. The gateway shows that, and the traffic goes on.
  const run = (scenario) => scenario(context).catch(() => {});
  for (const scenario of Object.values({ ...everyday, ...occasional, ...rare })) run(scenario);
  for (let tick = 1; !signal.aborted; tick++) {
    await sleep(TICK_MS);
    const kind = tick % 60 === 0 ? rare : tick % 5 === 0 ? occasional : everyday;
    run(tick % TICKS_BETWEEN_CRASHES === 100 ? crash : either(...Object.values(kind)));
  }
}
