import { ANONYMOUS_NAME } from '../../../model/caller.js';
import { isTerminal } from '../../../model/task-state.js';
import type { Delivery, Step, TaskDetail } from '../../api/schemas/task.js';
import { Badge, Legend } from '../components/badges.js';
import { nameOf, OutcomeBadge } from '../components/call.js';
import { TraceLink } from '../components/controls.js';
import { Panel } from '../components/layout.js';
import { bytes, dateTime, duration, humanize, plural, STATE_TONES, type Tone, timeOfDay } from '../format.js';
import { useGateway } from '../live.js';
import { linkTo } from '../route.js';
import { type Entry, entriesOf } from './timeline-entries.js';

const SEEN_BY: Record<Step['via'], string | undefined> = {
  call: undefined,
  list: 'seen in a task list',
  webhook: 'seen in a push notification',
  follow_up: 'seen when the gateway asked',
  implied: 'implied, while the caller waited',
};

const KINDS = { call: 'Call', event: 'Stream', delivery: 'Push' };

const DELIVERY_TONES: Record<Delivery['result'], Tone> = {
  queued: 'quiet',
  retrying: 'warn',
  delivered: 'good',
  gave_up: 'bad',
  canceled: 'quiet',
};

export function Timeline({ task }: { task: TaskDetail }) {
  const { store } = useGateway();
  const entries = entriesOf(task);
  const start = entries[0]?.at ?? task.startedAt;
  const timeIn = ({ state, at, durationMs }: Step) =>
    durationMs ?? (isTerminal(state) || task.abandoned ? undefined : task.now - at);
  return (
    <Panel
      title="Timeline"
      aside={task.omittedSteps > 0 && `${plural(task.omittedSteps, 'step')} left out of the middle`}
    >
      <TimeShares steps={task.timeline} timeIn={timeIn} />
      <ol class="timeline">
        {entries.map((entry, nth) => (
          <li key={nth} class={entry.type === 'step' ? `step ${STATE_TONES[entry.step.state]}` : entry.type}>
            <time title={dateTime(entry.at)}>{nth === 0 ? timeOfDay(start) : `+${duration(entry.at - start)}`}</time>
            <div>
              {entry.type !== 'step' && <span class="kind">{KINDS[entry.type]}</span>}
              <p>
                {entry.type === 'step' ? (
                  <State step={entry.step} time={timeIn(entry.step)} />
                ) : (
                  <Activity entry={entry} />
                )}
              </p>
            </div>
          </li>
        ))}
      </ol>
      <p class="footnote">
        {store === 'redis' && "States and deliveries are the whole fleet's. "}
        Calls and stream events are the recent ones that this process remembers. A call shows up when it ends.
      </p>
    </Panel>
  );
}

function TimeShares({ steps, timeIn }: { steps: readonly Step[]; timeIn: (step: Step) => number | undefined }) {
  const timed = steps.filter((step) => timeIn(step) !== undefined);
  if (timed.length === 0) return null;
  return (
    <div class="body">
      <div class="time-shares">
        {timed.map((step, nth) => (
          <span key={nth} class={STATE_TONES[step.state]} style={{ flexGrow: Math.max(1, timeIn(step) ?? 0) }} />
        ))}
      </div>
      <p class="caption">
        {Array.from(
          Map.groupBy(timed, ({ state }) => state),
          ([state, own]) => (
            <Legend key={state} tone={STATE_TONES[state]}>
              {humanize(state)} {duration(own.reduce((sum, step) => sum + (timeIn(step) ?? 0), 0))}
            </Legend>
          ),
        )}
      </p>
    </div>
  );
}

function State({ step, time }: { step: Step; time: number | undefined }) {
  const isCurrent = step.durationMs === undefined;
  const details = [time !== undefined && `for ${duration(time)}${isCurrent ? ' so far' : ''}`, SEEN_BY[step.via]];
  return (
    <>
      <strong>{humanize(step.state)}</strong>
      <span class="muted">{details.filter(Boolean).join(' · ')}</span>
    </>
  );
}

const repeats = (times: number) => (times > 1 ? ` × ${times}` : '');

function Activity({ entry }: { entry: Exclude<Entry, { type: 'step' }> }) {
  if (entry.type === 'event') {
    const { kind, state, artifactId } = entry.event;
    return (
      <span class="muted">
        {[humanize(kind) + repeats(entry.times), state && humanize(state), artifactId, !state && bytes(entry.size)]
          .filter(Boolean)
          .join(' · ')}
      </span>
    );
  }
  if (entry.type === 'call') {
    const { call, times } = entry;
    return (
      <>
        <a href={linkTo(['calls'], { search: times > 1 ? call.taskId : call.requestId })} data-row>
          {nameOf(call) + repeats(times)}
        </a>
        <span class="muted">
          by {call.caller ?? ANONYMOUS_NAME}
          {times === 1 && ` · ${duration(call.durationMs)}`}
        </span>
        {call.outcome !== 'ok' && <OutcomeBadge call={call} />}
        {call.traceId && <TraceLink id={call.traceId}>Trace</TraceLink>}
        {call.explanation && <span class="sub">{call.explanation}</span>}
      </>
    );
  }
  const { kind, state, webhook, result, attempts, problem, nextAttemptAt } = entry.delivery;
  const details = [
    (attempts > 1 || problem) && plural(attempts, 'attempt'),
    problem,
    nextAttemptAt && `next at ${timeOfDay(nextAttemptAt)}`,
  ].filter(Boolean);
  return (
    <>
      <span class="muted">
        {humanize(state ?? kind) + repeats(entry.times)} → {webhook}
      </span>
      <Badge tone={DELIVERY_TONES[result]}>{humanize(result)}</Badge>
      {details.length > 0 && <span class="sub">{details.join(' · ')}</span>}
    </>
  );
}
