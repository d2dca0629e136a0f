import type { Fleet } from '../../api/schemas/fleet.js';
import { Badge } from '../components/badges.js';
import { Snippet } from '../components/controls.js';
import { Figures, WINDOW } from '../components/figures.js';
import { Empty, Notice, Page, Panel, Pending, Prose } from '../components/layout.js';
import { plural } from '../format.js';
import { useApi, useGateway } from '../live.js';
import { linkTo, type Query } from '../route.js';
import { AgentTable, tableQuery } from './agent-table.js';
import { CallerMap } from './caller-map.js';
import { HeldBack } from './held-back.js';

export function FleetView({ query }: { query: Query }) {
  const live = useApi<Fleet>(['fleet'], tableQuery(query));
  const { store, instance } = useGateway();
  const fleet = live.data;
  const lead =
    store === 'redis'
      ? `${WINDOW} Tasks are the whole fleet's, from Redis. The rest is of this process alone (${instance}).`
      : WINDOW;
  return (
    <Page title="Fleet" lead={lead} badges={fleet && <HealthCounts agents={fleet.agents} />}>
      <Pending live={live} />
      {fleet && (
        <>
          {fleet.troubled.map(({ name, health, problems: [problem] }) => (
            <Notice
              key={name}
              tone={health === 'down' ? 'bad' : 'warn'}
              title={
                <a href={linkTo(['agents', name])}>
                  {name} is {health}
                </a>
              }
            >
              {problem?.message} <Prose text={problem?.remedy ?? ''} />
            </Notice>
          ))}
          {fleet.traffic.calls === 0 && <FirstCall troubled={fleet.troubled} />}
          <Figures traffic={fleet.traffic} tasks={fleet.tasks} />
          <HeldBack />
          <AgentTable query={query} page={fleet.page} />
          {fleet.uses.length > 0 && (
            <Panel
              title="Who calls whom"
              aside={fleet.omittedUses > 0 && `${plural(fleet.omittedUses, 'quieter pair')} not shown`}
            >
              <CallerMap uses={fleet.uses} />
            </Panel>
          )}
          {fleet.delegations.length > 0 && (
            <Panel title="Agents calling agents">
              <CallerMap uses={fleet.delegations} areAgents />
            </Panel>
          )}
        </>
      )}
    </Page>
  );
}

function HealthCounts({ agents: { up, degraded, down, starting } }: Pick<Fleet, 'agents'>) {
  return (
    <span class="tags">
      {up > 0 && <Badge tone="good">{up} up</Badge>}
      {degraded > 0 && <Badge tone="warn">{degraded} degraded</Badge>}
      {down > 0 && <Badge tone="bad">{down} down</Badge>}
      {starting > 0 && <Badge tone="quiet">{starting} starting</Badge>}
    </span>
  );
}

function FirstCall({ troubled }: Pick<Fleet, 'troubled'>) {
  const { publicUrl, agents } = useGateway();
  const example = agents.find((agent) => !troubled.some(({ name }) => name === agent)) ?? agents[0];
  return (
    <Empty title="No calls in the last five minutes">
      <p>Give a client this URL in place of the agent's own.</p>
      {example && <Snippet text={`${publicUrl}/agents/${example}/`} label="Copy the URL" />}
    </Empty>
  );
}
