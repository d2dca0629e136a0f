import type { AgentPage, AgentSummary } from '../../api/schemas.js';
import { Badge, HealthBadge, Tags } from '../components/badges.js';
import { Chart, useUptimeWindow } from '../components/chart.js';
import { TextFilter } from '../components/controls.js';
import { CALLS_AND_ERRORS, errorShare, latency, openCount } from '../components/figures.js';
import { Empty, Panel, Pending } from '../components/layout.js';
import { PageLink, Row, Table } from '../components/list.js';
import { number, perMinute, plural } from '../format.js';
import { useApi } from '../live.js';
import { linkTo, linkWith, type Query } from '../route.js';

const PAGE_SIZE = 20;

export function AgentTable({ query }: { query: Query }) {
  const live = useApi<AgentPage>(['agents'], { search: query.search, offset: query.offset, limit: `${PAGE_SIZE}` });
  const { agents = [], total = 0 } = live.data ?? {};
  const offset = Number(query.offset ?? 0);
  return (
    <Panel title="Agents" aside={<TextFilter name="search" label="Find an agent" query={query} />}>
      <Pending live={live} />
      {live.data && agents.length === 0 && (
        <Empty title="No agent matches">
          <a href="#/">Show all agents</a>
        </Empty>
      )}
      {agents.length > 0 && (
        <Table
          name="agents"
          columns={['Agent', 'Health', 'Protocol', 'Auth', 'Calls']}
          numbers={['Per min', 'Errors', 'p95', 'Open tasks']}
        >
          {agents.map((agent) => (
            <AgentRow key={agent.name} agent={agent} />
          ))}
        </Table>
      )}
      {total > PAGE_SIZE && (
        <nav class="pager" aria-label="Pages">
          <PageLink href={offset > 0 ? linkWith({ offset: `${Math.max(0, offset - PAGE_SIZE)}` }) : undefined}>
            ← Previous
          </PageLink>
          <span>
            {offset + 1}–{offset + agents.length} of {number(total)}
          </span>
          <PageLink href={offset + PAGE_SIZE < total ? linkWith({ offset: `${offset + PAGE_SIZE}` }) : undefined}>
            Next →
          </PageLink>
        </nav>
      )}
    </Panel>
  );
}

function AgentRow({ agent }: { agent: AgentSummary }) {
  const { name, traffic, tasks, warnings, replicas } = agent;
  const { steps } = useUptimeWindow(traffic);
  const protocol = [...agent.versions, ...agent.bindings];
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
      <td class="whole">{protocol.length > 0 && <Tags names={protocol} />}</td>
      <td class="whole muted">
        {agent.public && <Badge tone="warn">Public</Badge>} {agent.auth ?? 'Not known until its card is read.'}
      </td>
      <td class="whole">
        {traffic.calls > 0 && <Chart steps={steps} series={CALLS_AND_ERRORS} label={`Calls to ${name} over time`} />}
      </td>
      <td class="number" data-label="Calls/min">
        {perMinute(traffic.callsPerSecond)}
      </td>
      <td class="number" data-label="Errors">
        {errorShare(traffic)}
      </td>
      <td class="number" data-label="p95">
        {latency(traffic.p95Ms)}
      </td>
      <td class="number" data-label="Open tasks">
        {tasks ? number(openCount(tasks)) : '–'}
        {tasks && tasks.stuck > 0 && <span class="sub toned warn">{number(tasks.stuck)} stuck</span>}
      </td>
    </Row>
  );
}
