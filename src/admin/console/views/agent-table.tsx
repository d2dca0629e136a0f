import type { AgentSort } from '../../api/agent-order.js';
import { AGENTS_PER_PAGE } from '../../api/page-sizes.js';
import type { AgentPage, AgentSummary } from '../../api/schemas/agent.js';
import { Badge, HealthBadge, Tags } from '../components/badges.js';
import { Chart, useUptimeWindow } from '../components/chart.js';
import { CALLS_AND_ERRORS, latency, openCount } from '../components/figures.js';
import { ChoiceFilter, TextFilter } from '../components/filters.js';
import { Empty, Panel } from '../components/layout.js';
import { Count, failedTasks, openTasks, recentCalls } from '../components/links.js';
import { OffsetPager, Row } from '../components/list.js';
import { number, plural, type Tone } from '../format.js';
import { linkTo, linkWith, type Query } from '../route.js';

const DEFAULT_SORT = 'health';

const COLUMNS: readonly { title: string; sort?: AgentSort; isNumber?: true }[] = [
  { title: 'Agent', sort: 'name' },
  { title: 'Health', sort: 'health' },
  { title: 'Failed tasks', sort: 'failedTasks', isNumber: true },
  { title: 'Failed calls', sort: 'failedCalls', isNumber: true },
  { title: 'Refused', sort: 'refused', isNumber: true },
  { title: 'Calls', sort: 'calls', isNumber: true },
  { title: 'p95', sort: 'p95', isNumber: true },
  { title: 'Open tasks', sort: 'openTasks', isNumber: true },
  { title: 'Traffic' },
  { title: 'Protocol and auth' },
];

const SORT_CHOICES = COLUMNS.flatMap(({ title, sort }) =>
  sort ? [[sort === DEFAULT_SORT ? '' : sort, `By ${title.toLowerCase()}`] as const] : [],
);

/** The part of a view's query that chooses the table's rows. */
export const tableQuery = ({ search, sort = DEFAULT_SORT, reverse, offset }: Query) => ({
  search,
  sort,
  reverse,
  offset,
});

export function AgentTable({ query, page: { agents, total } }: { query: Query; page: AgentPage }) {
  const { sort, reverse } = tableQuery(query);
  const offset = Number(query.offset ?? 0);
  const controls = (
    <>
      <span class="narrow-only">
        <ChoiceFilter name="sort" label="Sort" query={query} choices={SORT_CHOICES} />
      </span>
      <TextFilter name="search" label="Find an agent" query={query} />
    </>
  );
  return (
    <Panel title="Agents" aside={controls}>
      {agents.length === 0 && (
        <Empty title="No agent matches">
          <a href="#/">Show all agents</a>
        </Empty>
      )}
      {agents.length > 0 && (
        <table class="agents">
          <Headings sortedBy={sort} isReversed={reverse === 'true'} />
          <tbody>
            {agents.map((agent) => (
              <AgentRow key={agent.name} agent={agent} />
            ))}
          </tbody>
        </table>
      )}
      <OffsetPager label="Pages" offset={offset} pageSize={AGENTS_PER_PAGE} total={total} />
    </Panel>
  );
}

/** A heading sorts by its column, and a second click reverses the order. */
function Headings({ sortedBy, isReversed }: { sortedBy: string; isReversed: boolean }) {
  const direction = (sortedBy === 'name') === isReversed ? 'descending' : 'ascending';
  return (
    <thead>
      <tr>
        {COLUMNS.map(({ title, sort, isNumber }) => (
          <th key={title} class={isNumber && 'number'} aria-sort={sort === sortedBy ? direction : undefined}>
            {sort ? (
              <a href={linkWith({ sort, reverse: sort === sortedBy && !isReversed ? 'true' : '' })}>{title}</a>
            ) : (
              title
            )}
          </th>
        ))}
      </tr>
    </thead>
  );
}

function AgentRow({ agent }: { agent: AgentSummary }) {
  const { name, traffic, tasks, warnings } = agent;
  const replicas = agent.replicas.filter(({ draining }) => !draining);
  const { steps } = useUptimeWindow(traffic);
  const protocol = [...agent.versions, ...agent.bindings];
  const callsThat = (outcome?: string) => recentCalls({ agent: name, outcome });
  return (
    <Row>
      <td class="first">
        <a class="name" href={linkTo(['agents', name])} data-row>
          {name}
        </a>
        {agent.title?.toLowerCase() !== name.toLowerCase() && <span class="sub clip">{agent.title}</span>}
      </td>
      <td class="status">
        <HealthBadge health={agent.health} />
        {replicas.length > 1 && (
          <span class="sub">
            {replicas.filter(({ healthy }) => healthy).length} of {replicas.length} replicas
          </span>
        )}
        {warnings.length > 0 && <span class="sub toned warn">{plural(warnings.length, 'warning')}</span>}
      </td>
      <td class="number" data-label="Failed tasks">
        {countOf(tasks?.failed, failedTasks(name), 'bad')}
      </td>
      <td class="number" data-label="Failed calls">
        {countOf(traffic.failed, callsThat('failed'), 'bad')}
      </td>
      <td class="number" data-label="Refused">
        {countOf(traffic.refused, callsThat('refused'))}
      </td>
      <td class="number" data-label="Calls">
        {countOf(traffic.calls, callsThat())}
      </td>
      <td class="number" data-label="p95">
        <span>{latency(traffic.p95Ms)}</span>
      </td>
      <td class="number" data-label="Open tasks">
        {countOf(tasks && openCount(tasks), openTasks(name))}
        {tasks && tasks.stuck > 0 && <span class="sub toned warn">{number(tasks.stuck)} stuck</span>}
      </td>
      <td class="whole">
        {traffic.calls > 0 && <Chart steps={steps} series={CALLS_AND_ERRORS} label={`Calls to ${name} over time`} />}
      </td>
      <td class="whole muted">
        {protocol.length > 0 && <Tags names={protocol} />}
        <p>
          {agent.public && <Badge tone="warn">Public</Badge>}{' '}
          {agent.auth?.replace(/^Public: no/, 'No') ?? 'Not known until its card is read.'}
        </p>
      </td>
    </Row>
  );
}

const countOf = (count: number | undefined, href: string, tone?: Tone) => (
  <Count of={count ?? 0} href={href} tone={tone}>
    {count === undefined ? '–' : number(count)}
  </Count>
);
