import type { ComponentChildren } from 'preact';
import type { TaskState } from '../../../model/task-state.js';
import type { Health } from '../../api/schemas/agent.js';
import type { TaskSummary } from '../../api/schemas/task.js';
import { humanize, STATE_TONES, type Tone } from '../format.js';

const HEALTH_TONES: Record<Health, Tone> = { up: 'good', degraded: 'warn', down: 'bad', starting: 'quiet' };

export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }) {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export const HealthBadge = ({ health }: { health: Health }) => (
  <Badge tone={HEALTH_TONES[health]}>{humanize(health)}</Badge>
);

const StateBadge = ({ state }: { state: TaskState }) => <Badge tone={STATE_TONES[state]}>{humanize(state)}</Badge>;

export function TaskBadges({ task }: { task: TaskSummary }) {
  return (
    <span class="tags">
      <StateBadge state={task.state} />
      {task.stuck && <Badge tone="warn">Stuck</Badge>}
      {task.unobserved && <Badge tone="quiet">Unobserved</Badge>}
      {task.abandoned && <Badge tone="bad">Abandoned</Badge>}
    </span>
  );
}

export function Tags({ names }: { names: readonly string[] }) {
  return (
    <span class="tags">
      {[...new Set(names)].map((name) => (
        <span key={name} class="tag">
          {name}
        </span>
      ))}
    </span>
  );
}

export function Legend({ tone, children }: { tone: string; children: ComponentChildren }) {
  return (
    <span class="key">
      <span class={`dot ${tone}`} />
      {children}
    </span>
  );
}
