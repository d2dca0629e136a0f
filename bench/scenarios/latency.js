import { column, interleave, number, printTable, quantile, verdict } from '../figures.js';

const ROUNDS = 4;
const SHARES = [0.5, 0.99, 0.999];
const MOST = 2;

export const percentiles = (delays) => ({ p50: quantile(delays, 0.5), p99: quantile(delays, 0.99) });

/** The cells for what a proxy adds to the delays with no proxy, round by round. */
export function addedDelay(rounds, baseline) {
  const added = rounds.map(({ p50, p99 }, index) => ({
    p50: p50 - baseline[index].p50,
    p99: p99 - baseline[index].p99,
  }));
  return [column(added, 'p50', 2), column(added, 'p99', 2)];
}

export const baselineNote = (baseline) =>
  `With no proxy, p50 is ${column(baseline, 'p50', 2)} ms and p99 ${column(baseline, 'p99', 2)} ms.`;

/** Rare stalls need many calls to show, so each percentile is of all the rounds' calls together. */
export async function latency({ options, warmed, direct }) {
  const { rate, latencySeconds } = options;
  const targets = await warmed();
  await direct.caller.saturate({ seconds: 0.5 });
  const turn = { rate, seconds: latencySeconds / ROUNDS };
  const results = await interleave([direct, ...targets], ROUNDS, ({ caller }) => caller.steady(turn));
  const figuresOf = (target) => SHARES.map((share) => quantile(results.get(target).flat(), share));
  const alone = figuresOf(direct);
  const addedBy = (target) => figuresOf(target).map((ms, nth) => ms - alone[nth]);
  const traefik = targets.find(({ name }) => name === 'traefik');
  const tailRatios = (target) => {
    if (!traefik || !target.name.startsWith('gateway')) return ['', ''];
    const [own, theirs] = [target, traefik].map((it) => addedBy(it).slice(1));
    // Traefik's tail can be no longer than the direct one, and then there is nothing to divide by.
    return own.map((ms, nth) =>
      theirs[nth] > 0 ? `${number(ms / theirs[nth], 1)}: ${verdict(ms <= MOST * theirs[nth])}` : 'no ratio',
    );
  };
  printTable(
    'Added latency',
    `SendMessage at ${number(rate)} calls a second, for ${latencySeconds} s each. With no proxy, p50, p99 and p99.9 are ` +
      `${alone.map((ms) => number(ms, 2)).join(', ')} ms. The ratios should be at most ${MOST}.`,
    ['Proxy', 'Added p50, ms', 'Added p99, ms', 'Added p99.9, ms', 'p99 ÷ Traefik', 'p99.9 ÷ Traefik'],
    targets.map((target) => [target.label, ...addedBy(target).map((ms) => number(ms, 2)), ...tailRatios(target)]),
  );
}
