import { layOut } from './layout.js';
import { chart, ranking } from './panels.js';
import { perMinute, total } from './queries.js';

export const usage = () =>
  layOut({
    uid: 'usage',
    title: 'Usage',
    about: 'Tokens that agents reported, by the team of the root caller. The console has exact sums and their cost.',
    sections: { 'In the time range': [totals()], 'Over time': [rates()] },
  });

const tokensBy = (title, about, label, where) =>
  ranking({
    title,
    about,
    unit: 'short',
    legend: `{{${label}}}`,
    linkToAgent: label === 'agent',
    expression: `round(${total('tokens_total', { by: label, where })})`,
  });

const totals = () => [
  tokensBy('Input tokens by team', 'Choose "Previous month" as the time range for last month.', 'team', 'type="input"'),
  tokensBy('Output tokens by team', 'Thinking is included. _NONE is callers with no team.', 'team', 'type="output"'),
  tokensBy('Tokens by agent', 'An agent that reports nothing is not listed.', 'agent'),
];

const rates = () =>
  ['team', 'agent'].map((by) =>
    chart({
      title: `Tokens a minute by ${by}`,
      about: 'Input and output together.',
      unit: 'short',
      stacked: true,
      lines: { [`{{${by}}}`]: perMinute('tokens_total', { by }) },
    }),
  );
