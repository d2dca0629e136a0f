import type { Cancellation, CancelResult } from '../../api/schemas/action.js';
import type { TaskDetail } from '../../api/schemas/task.js';
import { Action } from '../components/action.js';
import { Badge } from '../components/badges.js';
import { humanize, plural, type Tone } from '../format.js';

const TONES: Record<CancelResult['result'], Tone> = {
  canceled: 'good',
  requested: 'waiting',
  already_ended: 'quiet',
  failed: 'bad',
};

export function CancelActions({ task }: { task: TaskDetail }) {
  const { agent, id, tree } = task;
  const self = tree.findIndex((node) => node.agent === agent && node.task?.id === id);
  const end = tree.findIndex(({ depth }, nth) => nth > self && depth <= (tree[self]?.depth ?? 0));
  const openBelow = tree
    .slice(self + 1, end < 0 ? undefined : end)
    .filter((it) => it.task && !it.task.finishedAt).length;
  const shared = { path: ['tasks', agent, id, 'cancel'], showAnswer: Results };
  return (
    <>
      <Action
        {...shared}
        label="Cancel task"
        title="Cancel this task?"
        isHidden={Boolean(task.finishedAt || task.unnamed)}
      >
        <p>The gateway asks {agent} to cancel it, as its owner would.</p>
      </Action>
      <Action
        {...shared}
        label="Cancel tree"
        title="Cancel this tree?"
        body={{ descendants: true }}
        isHidden={openBelow === 0}
      >
        <p>This task and the {plural(openBelow, 'open task')} below it are canceled, each as its owner would.</p>
      </Action>
    </>
  );
}

function Results({ results, partial }: Cancellation) {
  return (
    <>
      {partial && <p class="toned warn">The tree may have more open tasks. Cancel it again.</p>}
      <ul class="items" aria-label="Results">
        {results.map(({ agent, id, result, error }) => (
          <li key={`${agent}/${id}`}>
            <div>
              <strong>{agent}</strong>
              <span class="sub">{id}</span>
            </div>
            <Badge tone={TONES[result]}>{result === 'failed' ? 'Not canceled' : humanize(result)}</Badge>
            {error && <p class="muted">{error}</p>}
          </li>
        ))}
      </ul>
    </>
  );
}
