import { CONNECTIONS } from '../caller.js';
import { byName, column, interleave, printTable } from '../figures.js';

// A shared machine's speed changes within seconds, so only short turns let every target meet the same machine.
const TURNS_PER_ROUND = 4;

/** The figures of each round, by target. */
export async function measureCalls(targets, { rounds, seconds }) {
  const takeTurn = ({ caller, program }) =>
    program.cpuOf(() => caller.saturate({ seconds: seconds / TURNS_PER_ROUND }));
  const turns = await interleave(targets, rounds, takeTurn, { turnsPerRound: TURNS_PER_ROUND });
  return new Map([...turns].map(([target, own]) => [target, inRounds(own).map(figuresOf)]));
}

const inRounds = (turns) =>
  Array.from({ length: turns.length / TURNS_PER_ROUND }, (_, round) =>
    turns.slice(round * TURNS_PER_ROUND, (round + 1) * TURNS_PER_ROUND),
  );

function figuresOf(turns) {
  const [cpu, calls, seconds] = ['cpu', 'calls', 'seconds'].map((name) =>
    turns.reduce((sum, turn) => sum + turn[name], 0),
  );
  return { cpu: cpu / calls, rate: calls / seconds, busy: cpu / seconds / 1e4 };
}

export async function calls({ options, warmed }) {
  const results = await measureCalls(await warmed(), options);
  printTable(
    'Calls',
    `SendMessage on ${CONNECTIONS} connections, as fast as the answers come. Where the proxy's core is not full, the load's core set the rate.`,
    ['Proxy', 'CPU per call, µs', 'Calls per second', 'Core busy, %'],
    [...results].map(([{ label }, rounds]) => [label, ...['cpu', 'rate', 'busy'].map((name) => column(rounds, name))]),
  );
  return byName(results, 'cpu');
}
