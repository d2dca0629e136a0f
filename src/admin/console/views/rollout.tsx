import type { OverrideList } from '../../api/schemas/action.js';
import type { AgentDetail } from '../../api/schemas/agent.js';
import { Action } from '../components/action.js';
import { Badge, HealthBadge } from '../components/badges.js';
import { Empty, Panel } from '../components/layout.js';
import { Row, Table } from '../components/list.js';
import { number, percent, plural } from '../format.js';
import { useApi } from '../live.js';
import { RestoreAction } from './actions.js';

const ENDINGS = ['completed', 'failed', 'rejected', 'canceled', 'abandoned'] as const;

export function Releases({ agent: { rollout } }: { agent: AgentDetail }) {
  if (!rollout?.releases.length) return null;
  return (
    <Panel title="Releases" aside="Tasks that ended in the last hour, by where they began">
      <Table
        name="releases"
        columns={['Release']}
        numbers={['New work', 'Open', 'Completed', 'Failed', 'Rejected', 'Canceled', 'Abandoned', 'Failure rate']}
      >
        {rollout.releases.map((release) => {
          const ended = ENDINGS.reduce((sum, ending) => sum + release[ending], 0);
          const cells = {
            'New work': percent(release.share, 1),
            Open: number(release.open),
            Completed: number(release.completed),
            Failed: number(release.failed),
            Rejected: number(release.rejected),
            Canceled: number(release.canceled),
            Abandoned: number(release.abandoned),
          };
          return (
            <Row key={release.name}>
              <td class="first">
                <strong>{release.name}</strong>
                <span class="sub">{plural(release.replicas, 'replica')}</span>
              </td>
              {Object.entries(cells).map(([label, value]) => (
                <td key={label} class="number" data-label={label}>
                  {value}
                </td>
              ))}
              <td class="number" data-label="Failure rate">
                <span class={release.failed > 0 ? 'toned bad' : 'muted'}>
                  {ended > 0 ? percent(release.failed, ended) : '–'}
                </span>
              </td>
            </Row>
          );
        })}
      </Table>
    </Panel>
  );
}

export function Replicas({ agent: { name: agent, replicas, rollout } }: { agent: AgentDetail }) {
  const { drains = [] } = useApi<OverrideList>(['overrides']).data ?? {};
  const isLast = replicas.filter(({ draining }) => !draining).length === 1;
  const openTasks = (count: number) => (rollout?.partial ? 'at least ' : '') + plural(count, 'open task');
  const isWeighted = new Set(replicas.map(({ weight }) => weight)).size > 1;
  const orphaned = rollout?.orphanedTasks ?? 0;
  return (
    <Panel title="Replicas" aside={orphaned > 0 && `${openTasks(orphaned)} on replicas that left`}>
      {replicas.length === 0 && <Empty title="No replica is running" />}
      <ul class="items">
        {replicas.map(({ id, name, url, release, weight, draining, healthy, busy, problem }) => {
          const facts = [
            !name.startsWith(url) && url,
            release,
            isWeighted && `weight ${Number(weight.toFixed(2))}`,
            rollout && openTasks(rollout.openTasks[id] ?? 0),
            problem ?? `${plural(busy, 'call')} in flight`,
          ];
          return (
            <li key={id}>
              <div>
                <code>{name}</code>
                <span class="sub">{facts.filter(Boolean).join(' · ')}</span>
              </div>
              <div class="choices">
                {draining ? <Badge tone="quiet">Draining</Badge> : <HealthBadge health={healthy ? 'up' : 'down'} />}
                {drains.some((it) => it.agent === agent && it.replica === id) && (
                  <RestoreAction agent={agent} replica={id} />
                )}
                <Action
                  label="Drain"
                  title="Drain this replica?"
                  path={['agents', agent, 'replicas', id, 'drain']}
                  isHidden={draining}
                >
                  <p>
                    <code>{name}</code> gets no new work until it is restored. Its tasks stay with it.
                  </p>
                  {isLast && <p class="toned bad">No other replica takes new work, so new tasks will be refused.</p>}
                </Action>
              </div>
            </li>
          );
        })}
      </ul>
    </Panel>
  );
}
