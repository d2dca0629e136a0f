import type { TaskDetail } from '../../api/schemas/task.js';
import { Notice, Prose } from '../components/layout.js';
import { useOnce } from '../live.js';

/** The agent's own words. They are fetched once and not with every refresh, since each look is audited. */
export function FailureReason({ task }: { task: TaskDetail }) {
  if (task.state !== 'failed' && task.state !== 'rejected') return null;
  return (
    <Notice tone="bad" title={task.state === 'failed' ? 'Why it failed' : 'Why it was rejected'}>
      <Asked key={task.finishedAt} task={task} />
    </Notice>
  );
}

function Asked({ task: { agent, id } }: { task: TaskDetail }) {
  const [{ data, error }, askAgain] = useOnce<TaskDetail>(['tasks', agent, id]);
  if (data?.reason !== undefined) return <p class="reason">{data.reason}</p>;
  if (!data && !error) return <p>Asking the agent…</p>;
  return (
    <p>
      <Prose text={data?.noReason ?? error ?? ''} />{' '}
      <button type="button" onClick={askAgain}>
        Ask again
      </button>
    </p>
  );
}
