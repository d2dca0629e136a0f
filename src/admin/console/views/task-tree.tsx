import type { TaskDetail } from '../../api/schemas/task.js';
import { Badge, TaskBadges } from '../components/badges.js';
import { Notice, Panel } from '../components/layout.js';
import { plural, STATE_TONES, tokensInAndOut } from '../format.js';
import { linkTo } from '../route.js';
import { lifetime } from './tasks.js';

type Node = TaskDetail['tree'][number];

const MAX_INDENT = 12;
const MAX_CAUSES = 5;

const linkOf = ({ agent, task }: Node) => task && linkTo(['tasks', agent, task.id]);
const tokensOf = ({ task }: Node) => task?.usage && task.usage.inputTokens + task.usage.outputTokens;

/** Points from a failed task to the failures below it that began the chain. */
export function FailureCause({ task: { tree, agent, id, state } }: { task: TaskDetail }) {
  if (state !== 'failed' && state !== 'rejected') return null;
  const isBelow = ({ parent }: Node): boolean => {
    const above = tree[parent ?? -1];
    return above !== undefined && ((above.agent === agent && above.task?.id === id) || isBelow(above));
  };
  const causes = tree.filter((node) => node.beganFailure && isBelow(node));
  if (causes.length === 0) return null;
  return (
    <Notice tone="bad" title="A task below this one failed first">
      <span class="tags">
        {causes.slice(0, MAX_CAUSES).map((node) => (
          <a key={linkOf(node)} href={linkOf(node)}>
            Open the failed task on {node.agent}
          </a>
        ))}
      </span>
    </Notice>
  );
}

/** The task's whole tree as a waterfall. */
export function TaskTree({ task }: { task: TaskDetail }) {
  const { tree, now } = task;
  if (tree.length < 2) return null;
  const tasks = tree.flatMap((node) => node.task ?? []);
  const endOf = ({ finishedAt, abandoned, changedAt }: (typeof tasks)[number]) =>
    finishedAt ?? (abandoned ? changedAt : now);
  const start = Math.min(...tasks.map(({ startedAt }) => startedAt));
  const span = Math.max(1, Math.max(...tasks.map(endOf)) - start);
  const part = (ms: number) => `${(100 * ms) / span}%`;
  const tokens = tree.flatMap((node) => tokensOf(node) ?? []);
  const sum = tokens.reduce((a, b) => a + b, 0);
  const totals = [
    `${task.treeIsPartial ? 'The first ' : ''}${plural(tasks.length, 'task')}`,
    tokens.length > 0 && plural(sum, 'token'),
    task.rootCaller && `started by ${task.rootCaller}`,
  ];
  return (
    <Panel title="Task tree" aside={totals.filter(Boolean).join(' · ')}>
      <ol class="waterfall">
        {tree.map((node, nth) => {
          const { agent, task: own, depth, beganFailure } = node;
          const isSelf = agent === task.agent && own?.id === task.id;
          const used = tokensOf(node);
          return (
            <li key={linkOf(node) ?? nth} aria-current={isSelf ? 'true' : undefined}>
              <span class="clip" style={{ paddingLeft: `${16 * Math.min(depth, MAX_INDENT)}px` }}>
                {depth > 0 && (
                  <span class="muted" aria-hidden="true">
                    {'└ '}
                  </span>
                )}
                <a href={linkOf(node)} title={own?.id}>
                  {agent}
                </a>
              </span>
              <span class="tags">
                {own ? <TaskBadges task={own} /> : <span class="muted">No task</span>}
                {beganFailure && <Badge tone="bad">Failed first</Badge>}
              </span>
              <span class="track" aria-hidden="true">
                {own && (
                  <span
                    class={STATE_TONES[own.state]}
                    style={{ left: part(own.startedAt - start), width: part(endOf(own) - own.startedAt) }}
                  />
                )}
              </span>
              <span class="number">{own && lifetime(own, now)}</span>
              <span
                class={used === undefined ? 'number muted' : 'number'}
                title={own?.usage && tokensInAndOut(own.usage)}
              >
                {own && (used === undefined ? 'unreported' : plural(used, 'token'))}
              </span>
            </li>
          );
        })}
      </ol>
    </Panel>
  );
}
