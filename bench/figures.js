/** Measures every target in every round, each round starting with the next target. Returns the turns by target. */
export async function interleave(targets, rounds, measure, { turnsPerRound = 1 } = {}) {
  const results = new Map(targets.map((target) => [target, []]));
  for (let round = 0; round < rounds; round++) {
    progress(`  round ${round + 1} of ${rounds}`);
    for (let turn = 0; turn < targets.length * turnsPerRound; turn++) {
      const target = targets[(round + turn) % targets.length];
      results.get(target).push(await blaming(target, measure));
    }
  }
  return results;
}

/** A socket's error does not say which proxy it came from. */
export const blaming = (target, work) =>
  work(target).catch((error) => {
    throw new Error(`${target.label}: ${error.message}`, { cause: error });
  });

/** One figure of each round, by the target's name. */
export const byName = (results, figure) =>
  Object.fromEntries([...results].map(([{ name }, rounds]) => [name, rounds.map((round) => round[figure])]));

export function quantile(values, share) {
  const sorted = values.toSorted((a, b) => a - b);
  const position = (sorted.length - 1) * share;
  const below = sorted[Math.floor(position)];
  return below + (sorted[Math.ceil(position)] - below) * (position % 1);
}

export const median = (values) => quantile(values, 0.5);

export const ratios = (above, below) => above.map((value, round) => value / below[round]);

export const number = (value, digits = 0) =>
  value.toLocaleString('en-US', { minimumFractionDigits: digits, maximumFractionDigits: digits });

/** The median, then the lowest and the highest. */
export function spread(values, digits = 0) {
  const [low, middle, high] = [0, 0.5, 1].map((share) => number(quantile(values, share), digits));
  return values.length > 1 ? `${middle} (${low} to ${high})` : middle;
}

export const column = (rounds, figure, digits) =>
  spread(
    rounds.map((round) => round[figure]),
    digits,
  );

/** A missed bound is a result and no error, but it shows in the exit code. */
export function verdict(isMet) {
  if (!isMet) process.exitCode = 2;
  return isMet ? 'met' : '**missed**';
}

export function printTable(title, note, head, rows) {
  const lines = [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`);
  console.log(`\n### ${title}\n\n${note}\n\n${lines.join('\n')}`);
}

export const progress = (text) => console.error(text);
