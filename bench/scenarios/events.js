import { byName, column, interleave, number, printTable } from '../figures.js';
import { relayEvents } from '../streams.js';
import { addedDelay, baselineNote, percentiles } from './latency.js';

const LOAD = { streams: 100, rate: 4000, bytes: 100 };
const WARM_UP_TURNS = 4;

export async function measureEvents(agent, target, seconds) {
  const count = Math.ceil(LOAD.rate * seconds);
  const { cpu, delays } = await relayEvents(agent, target, { ...LOAD, count });
  return { count, cpu: cpu / count, ...percentiles(delays) };
}

export async function events({ options, warmed, direct, agent, soleGateway }) {
  const targets = await warmed([soleGateway, 'baseline', 'traefik', 'nginx', 'http-proxy']);
  // Several short turns, because a JIT compiler also has to see streams open and close.
  await interleave(targets, WARM_UP_TURNS, (target) => measureEvents(agent, target, options.warmUp / WARM_UP_TURNS));
  const results = await interleave([direct, ...targets], options.rounds, (target) =>
    measureEvents(agent, target, options.seconds),
  );
  printTable(
    'Stream events',
    `${number(LOAD.rate)} events a second over ${LOAD.streams} streams. Only the gateway reads them. ${baselineNote(results.get(direct))}`,
    ['Proxy', 'CPU per event, µs', 'Added p50, ms', 'Added p99, ms'],
    targets.map((target) => [
      target.label,
      column(results.get(target), 'cpu', 1),
      ...addedDelay(results.get(target), results.get(direct)),
    ]),
  );
  return byName(results, 'cpu');
}
