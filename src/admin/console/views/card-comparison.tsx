import { useMemo } from 'preact/hooks';
import type { CardPair } from '../../api/schemas/agent.js';
import { ChoiceFilter } from '../components/filters.js';
import { Panel, Pending } from '../components/layout.js';
import { useApi } from '../live.js';
import type { Query } from '../route.js';

const MAX_LINES = 2_000;
const VERSIONS = [
  ['', 'For 1.0 clients'],
  ['0.3', 'For 0.3 and older clients'],
] as const;

interface Line {
  /** Its path in the card together with its value. A line is unchanged if the other card has the same. */
  readonly identity: string;
  readonly depth: number;
  readonly text: string;
}

function linesOf(card: object): Line[] {
  const parents: string[] = [];
  return JSON.stringify(card, null, '\t')
    .split('\n', 2 * MAX_LINES)
    .map((line) => {
      const text = line.trimStart();
      const depth = line.length - text.length;
      const isClosing = /^[\]}]/.test(text);
      if (!isClosing) parents[depth] = text.replace(/,$/, '');
      return { identity: parents.slice(0, depth + 1).join('\n'), depth, text };
    });
}

export function CardComparison({ name, query }: { name: string; query: Query }) {
  const live = useApi<CardPair>(['agents', name, 'card'], { version: query.version });
  const pair = live.data;
  const [original, published] = useMemo(() => (pair ? [pair.original, pair.published].map(linesOf) : []), [pair]);
  return (
    <Panel
      title="Agent Card"
      aside={<ChoiceFilter name="version" label="Card version" query={query} choices={VERSIONS} />}
    >
      <Pending live={live} />
      {original && published && (
        <div class="cards">
          <Card title="Original" note="as the agent gives it" lines={original} other={published} Mark="del" />
          <Card title="Published" note="as clients get it" lines={published} other={original} Mark="ins" />
        </div>
      )}
    </Panel>
  );
}

interface CardProps {
  title: string;
  note: string;
  lines: readonly Line[];
  other: readonly Line[];
  Mark: 'del' | 'ins';
}

function Card({ title, note, lines, other, Mark }: CardProps) {
  const shared = new Set(other.map(({ identity }) => identity));
  return (
    <section aria-label={`${title} card`}>
      <h3>
        {title} <span class="muted">{note}</span>
      </h3>
      <pre>
        {lines.slice(0, MAX_LINES).map(({ identity, depth, text }, nth) => {
          const Tag = shared.has(identity) ? 'span' : Mark;
          return (
            <Tag key={nth} style={{ '--depth': depth }}>
              {text}
            </Tag>
          );
        })}
        {lines.length > MAX_LINES && <em>The card goes on. The admin API gives it whole.</em>}
      </pre>
    </section>
  );
}
