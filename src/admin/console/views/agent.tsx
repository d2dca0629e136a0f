import type { AgentDetail } from '../../api/schemas/agent.js';
import { Badge, HealthBadge, Tags } from '../components/badges.js';
import { Snippet } from '../components/controls.js';
import { Figures, WINDOW } from '../components/figures.js';
import { Empty, Facts, Notice, Page, Panel, Pending, Prose } from '../components/layout.js';
import { ago, number, plural } from '../format.js';
import { useApi } from '../live.js';
import { linkTo, type Query } from '../route.js';
import { callsOf } from './caller-map.js';
import { CardComparison } from './card-comparison.js';
import { Releases, Replicas } from './rollout.js';

const MAX_CALLERS = 10;

const OWNERSHIP = {
  strict: 'A task is open only to the caller who started it.',
  adopt: 'A task is open only to its caller. An unknown one goes to the first who asks.',
  off: "Not checked: whoever has a task's id can reach it.",
};

const PUSH = {
  passthrough: 'The agent calls webhooks itself.',
  relay: 'Relayed by the gateway.',
  off: 'Refused.',
};

export function AgentView({ name, query }: { name: string; query: Query }) {
  const live = useApi<AgentDetail>(['agents', name]);
  const agent = live.data;
  return (
    <Page
      title={name}
      up={{ label: 'Fleet', path: [] }}
      badges={
        agent && (
          <>
            <HealthBadge health={agent.health} />
            {agent.public && <Badge tone="warn">Public</Badge>}
          </>
        )
      }
      lead={agent?.description}
      actions={
        agent && (
          <>
            <a class="button" href={linkTo(['tasks'], { agent: name })}>
              View tasks
            </a>
            <a class="button" href={linkTo(['calls'], { agent: name })}>
              View calls
            </a>
          </>
        )
      }
    >
      <Pending live={live} />
      {agent && (
        <>
          {[...agent.problems, ...agent.warnings].map((advice) => (
            <Notice
              key={advice.message + advice.remedy}
              tone={agent.health === 'down' && agent.problems.includes(advice) ? 'bad' : 'warn'}
              title={advice.message}
            >
              <Prose text={advice.remedy} />
            </Notice>
          ))}
          <p class="caption">{WINDOW}</p>
          <Figures traffic={agent.traffic} tasks={agent.tasks} agent={name} />
          <Releases agent={agent} />
          <div class="columns even">
            <div>
              <Access agent={agent} />
              <Skills agent={agent} />
            </div>
            <div>
              <Replicas agent={agent} />
              <Callers agent={agent} />
            </div>
          </div>
          {agent.cardSource !== undefined && <CardComparison name={name} query={query} />}
        </>
      )}
    </Page>
  );
}

function Access({ agent }: { agent: AgentDetail }) {
  return (
    <Panel title="Give clients this URL">
      <div class="body">
        <Snippet text={agent.url} label="Copy the URL" />
        <Facts
          of={{
            'Also served at': agent.host,
            'Name in card': agent.title && [agent.title, agent.version].filter(Boolean).join(' · '),
            Versions: agent.versions.length > 0 && <Tags names={agent.versions} />,
            Bindings: agent.bindings.length > 0 && <Tags names={agent.bindings} />,
            Translated: agent.translated.length > 0 && <Tags names={agent.translated} />,
            Maintainer: agent.maintainer,
            Source: agent.source && <a href={linkTo(['config'], { q: agent.source })}>{agent.source}</a>,
            Auth: agent.auth,
            Ownership: agent.auth && OWNERSHIP[agent.ownership],
            Push: PUSH[agent.push],
            Catalog: agent.listed ? 'Listed.' : 'Not listed.',
            'Card from': agent.cardSource && (
              <>
                {agent.cardSource}
                {agent.cardFetchedAt && <span class="muted"> · {ago(agent.cardFetchedAt, agent.now)}</span>}
              </>
            ),
          }}
        />
      </div>
    </Panel>
  );
}

function Skills({ agent: { skills, cardSource } }: { agent: AgentDetail }) {
  return (
    <Panel title="Skills">
      {skills.length === 0 && (
        <Empty title={cardSource ? 'Its card names no skills' : 'Not known until its card is read'} />
      )}
      <ul class="items">
        {skills.map(({ name, description, tags }, nth) => (
          <li key={nth}>
            <div>
              <strong>{name}</strong>
              <span class="sub">{description}</span>
            </div>
            <Tags names={tags} />
          </li>
        ))}
      </ul>
    </Panel>
  );
}

function Callers({ agent: { name, callers } }: { agent: AgentDetail }) {
  return (
    <Panel title="Callers" aside={callers.length > MAX_CALLERS && `The busiest ${MAX_CALLERS}`}>
      {callers.length === 0 && <Empty title="No calls lately">Callers show up here once they use its URL.</Empty>}
      <ul class="items">
        {callers.slice(0, MAX_CALLERS).map(({ caller, calls, errors }) => (
          <li key={caller}>
            <a href={callsOf(caller, name)}>{caller}</a>
            <span class="muted">
              {plural(calls, 'call')}
              {errors > 0 && <span class="toned warn"> · {number(errors)} refused or failed</span>}
            </span>
          </li>
        ))}
      </ul>
    </Panel>
  );
}
