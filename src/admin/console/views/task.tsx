import { ANONYMOUS_NAME } from '../../../model/caller.js';
import type { TaskDetail } from '../../api/schemas/task.js';
import { TaskBadges } from '../components/badges.js';
import { Snippet, TraceLink } from '../components/controls.js';
import { Facts, Notice, Page, Panel, Pending, Prose } from '../components/layout.js';
import { dateTime, tokensInAndOut } from '../format.js';
import { useApi, useGateway } from '../live.js';
import { linkTo } from '../route.js';
import { BlockAction } from './actions.js';
import { CancelActions } from './cancel.js';
import { FailureReason } from './failure-reason.js';
import { FailureCause, TaskTree } from './task-tree.js';
import { lifetime } from './tasks.js';
import { Timeline } from './timeline.js';

const CONDITIONS = [
  [
    'unnamed',
    'quiet',
    'This is a blocking send',
    'The agent names its task only when it answers. Until then the id is one of the gateway’s own.',
  ],
  [
    'stuck',
    'warn',
    'This task is stuck',
    'The agent has shown no progress for longer than `tasks.stuckAfter`, or has worked on it for longer than `tasks.maxAge`.',
  ],
  [
    'unobserved',
    'quiet',
    'This task is unobserved',
    'Nobody is following it, and the gateway cannot ask the agent about it. It may have ended since this state was seen.',
  ],
  [
    'abandoned',
    'bad',
    'This task was abandoned',
    'It was never seen to end: the agent lost it, or its retention ran out.',
  ],
] as const;

export function TaskView({ agent, id }: { agent: string; id: string }) {
  const live = useApi<TaskDetail>(['tasks', agent, id], { reason: 'none' });
  // A blocking send's record goes when the agent answers, and must not be shown as still running.
  const task = live.status === 404 && live.data?.unnamed ? undefined : live.data;
  return (
    <Page
      title={`Task on ${agent}`}
      up={{ label: 'Tasks', path: ['tasks'] }}
      actions={
        task && (
          <>
            <CancelActions task={task} />
            {task.owner && <BlockAction caller={task.owner} />}
          </>
        )
      }
      badges={task && <TaskBadges task={task} />}
    >
      <Pending live={{ ...live, data: task }} />
      {task && (
        <>
          {CONDITIONS.filter(([condition]) => task[condition]).map(([condition, tone, title, text]) => (
            <Notice key={condition} tone={tone} title={title}>
              <Prose text={text} />
            </Notice>
          ))}
          <FailureReason task={task} />
          <FailureCause task={task} />
          <TaskTree task={task} />
          <div class="columns">
            <Timeline task={task} />
            <div>
              <About task={task} />
              <Traces task={task} />
            </div>
          </div>
        </>
      )}
    </Page>
  );
}

function About({ task }: { task: TaskDetail }) {
  const { agent, owner = ANONYMOUS_NAME, contextId, now } = task;
  return (
    <Panel title="Details">
      <div class="body">
        <Snippet text={task.id} label="Copy the task id" />
        <Facts
          of={{
            Agent: <a href={linkTo(['agents', agent])}>{agent}</a>,
            Caller: <a href={linkTo(['tasks'], { caller: owner })}>{owner}</a>,
            Context: contextId && (
              <a href={linkTo(['tasks'], { agent, context: contextId })}>
                <code>{contextId}</code>
              </a>
            ),
            Replica: task.replica,
            Release: task.release,
            Tokens: task.usage ? tokensInAndOut(task.usage) : 'unreported',
            Started: dateTime(task.startedAt),
            [task.finishedAt ? 'Took' : 'Open for']: !task.abandoned && lifetime(task, now),
          }}
        />
      </div>
    </Panel>
  );
}

function Traces({ task }: { task: TaskDetail }) {
  const { traceUrl } = useGateway();
  const ids = [...new Set([...task.traceIds, ...task.calls.flatMap(({ traceId }) => traceId ?? [])])];
  const hint =
    ids.length === 0
      ? 'None was recorded. Set `tracing.endpoint` to export traces, and `admin.traceUrl` to link to them.'
      : !traceUrl && 'To open these, export traces with `tracing.endpoint`, and set `admin.traceUrl`.';
  return (
    <Panel title="Traces">
      <ul class="items">
        {ids.map((id) => (
          <li key={id}>
            <TraceLink id={id} />
          </li>
        ))}
        {hint && (
          <li>
            <span class="muted">
              <Prose text={hint} />
            </span>
          </li>
        )}
      </ul>
    </Panel>
  );
}
