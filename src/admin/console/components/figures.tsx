import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import { TASK_STATES } from '../../../model/task-state.js';
import type { TaskCounts, TrafficFigures, TrafficWindow } from '../../api/schemas/agent.js';
import { duration, humanize, number, percent, perMinute, plural, STATE_TONES, timeOfDay } from '../format.js';
import { useGateway } from '../live.js';
import { linkTo, type Query } from '../route.js';
import { Legend } from './badges.js';
import { Chart, type Series, useUptimeWindow } from './chart.js';
import { Count, failedTasks, openTasks, recentCalls } from './links.js';

const FAILED: readonly Series[] = [{ color: 'bad-mark', shape: 'bars', value: ({ failed }) => failed }];
const ERRORS: readonly Series[] = [
  { color: 'warn-mark', shape: 'bars', value: ({ failed, refused }) => failed + refused },
  ...FAILED,
];
const CALLS: readonly Series[] = [{ color: 'chart', shape: 'bars', value: ({ calls }) => calls }];
const LATENCY: readonly Series[] = [
  { color: 'quiet-mark', shape: 'line', value: ({ p50Ms }) => p50Ms },
  { color: 'chart', shape: 'line', value: ({ p95Ms }) => p95Ms },
];
export const CALLS_AND_ERRORS = [...CALLS, ...ERRORS];

export const WINDOW = 'Every figure covers the last five minutes, but for the tasks that are open now.';

export const latency = (milliseconds: number | null) => (milliseconds === null ? '–' : duration(milliseconds));

const sum = (counts: Record<string, number>) => Object.values(counts).reduce((total, count) => total + count, 0);

export const openCount = ({ open }: NonNullable<TaskCounts>) => sum(open);

/** The headline figures of one agent, or of the fleet. */
export function Figures({ traffic, tasks, agent }: { traffic: TrafficWindow; tasks: TaskCounts; agent?: string }) {
  const isShared = useGateway().store === 'redis';
  const [scope, taskScope] = isShared ? ['This process', 'All gateways'] : [];
  const noStore = <p class="caption">The store cannot be read.</p>;
  const callsThat = (outcome?: string) => recentCalls({ agent, outcome });
  return (
    <div class="figures">
      <Figure
        title="Failed tasks"
        scope={taskScope}
        value={
          tasks ? (
            <Count of={tasks.failed} href={failedTasks(agent)} tone="bad">
              {number(tasks.failed)}
            </Count>
          ) : (
            '–'
          )
        }
      >
        {tasks ? <EndedTasks tasks={tasks} agent={agent} /> : noStore}
      </Figure>
      <Figure
        title="Failed calls"
        scope={scope}
        value={
          <Count of={traffic.failed} href={callsThat('failed')} tone="bad">
            {number(traffic.failed)}
          </Count>
        }
      >
        <Trend
          traffic={traffic}
          series={FAILED}
          label="Failed calls"
          describe={({ failed, calls }) => (calls === 0 ? 'No calls' : `${percent(failed, calls)} of calls`)}
        />
      </Figure>
      <Figure title="Call rate" scope={scope} value={perMinute(traffic.callsPerSecond)} unit="per minute">
        <Trend
          traffic={traffic}
          series={CALLS_AND_ERRORS}
          label="Calls"
          describe={({ calls, refused }) => (
            <>
              <Count of={calls} href={callsThat()}>
                {plural(calls, 'call')}
              </Count>
              <Count of={refused} href={callsThat('refused')}>
                <Legend tone="warn">{number(refused)} refused</Legend>
              </Count>
            </>
          )}
        />
      </Figure>
      <Figure
        title="Latency"
        scope={scope}
        value={latency(traffic.p95Ms)}
        unit={traffic.p95Ms !== null && <Legend tone="busy">p95</Legend>}
      >
        <Trend
          traffic={traffic}
          series={LATENCY}
          label="Latency"
          describe={({ p50Ms, p95Ms }) =>
            p50Ms === null ? (
              'No replies'
            ) : (
              <>
                {p95Ms !== traffic.p95Ms && <Legend tone="busy">p95 {latency(p95Ms)}</Legend>}{' '}
                <Legend tone="quiet">median {latency(p50Ms)}</Legend>
              </>
            )
          }
        />
      </Figure>
      <Figure
        title="Open tasks"
        scope={taskScope}
        value={
          tasks ? (
            <Count of={openCount(tasks)} href={openTasks(agent)}>
              {number(openCount(tasks))}
            </Count>
          ) : (
            '–'
          )
        }
      >
        {tasks ? <OpenTasks tasks={tasks} agent={agent} /> : noStore}
      </Figure>
    </div>
  );
}

interface FigureProps {
  title: string;
  scope?: string;
  value: ComponentChildren;
  unit?: ComponentChildren;
  children: ComponentChildren;
}

function Figure({ title, scope, value, unit, children }: FigureProps) {
  return (
    <section class="figure" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {scope && <span class="tag">{scope}</span>}
      </header>
      <p class="value">
        {value} <small>{unit}</small>
      </p>
      {children}
    </section>
  );
}

interface TrendProps {
  traffic: TrafficWindow;
  series: readonly Series[];
  label: string;
  describe: (step: TrafficFigures) => ComponentChildren;
}

/** A chart whose caption describes the whole window, or the step under the pointer. */
function Trend({ traffic, series, label, describe }: TrendProps) {
  const [pointed, setPointed] = useState<number | undefined>(undefined);
  const { steps, from, minutes } = useUptimeWindow(traffic);
  const step = pointed === undefined ? undefined : steps[pointed];
  return (
    <>
      <p class="caption">{describe(step ?? traffic)}</p>
      <Chart steps={steps} series={series} label={`${label} over time`} onPoint={setPointed} />
      <p class="axis">
        <span>{minutes} min ago</span>
        <span>{pointed === undefined ? 'now' : timeOfDay(from + pointed * traffic.stepMs)}</span>
      </p>
    </>
  );
}

interface TasksProps {
  tasks: NonNullable<TaskCounts>;
  agent?: string;
}

function EndedTasks({ tasks: { failed, completed }, agent }: TasksProps) {
  const ended = failed + completed;
  return (
    <>
      <p class="caption">{ended === 0 ? 'None completed either' : `${percent(failed, ended)} of those that ran`}</p>
      <StateShares counts={{ failed, completed }} query={{ agent, recent: 'true' }} />
    </>
  );
}

function OpenTasks({ tasks: { open, stuck, unobserved }, agent }: TasksProps) {
  return (
    <>
      <p class="caption">
        <Count of={stuck} href={linkTo(['tasks'], { agent, stuck: 'true' })} tone="warn">
          {stuck > 0 ? number(stuck) : 'None'} stuck
        </Count>
        {unobserved > 0 && (
          <Count of={unobserved} href={linkTo(['tasks'], { agent, unobserved: 'true' })}>
            {number(unobserved)} unobserved
          </Count>
        )}
      </p>
      <StateShares counts={open} query={{ agent }} />
    </>
  );
}

/** A bar for each state that has tasks, linked to those that `query` selects in it. */
function StateShares({ counts, query }: { counts: TasksProps['tasks']['open']; query: Query }) {
  const total = sum(counts);
  return (
    <ul class="shares">
      {TASK_STATES.filter((state) => counts[state]).map((state) => (
        <li key={state} class={STATE_TONES[state]}>
          <a class="count" href={linkTo(['tasks'], { ...query, state })}>
            {humanize(state)}
            <span class="track">
              <span style={{ width: percent(counts[state] ?? 0, total) }} />
            </span>
            {number(counts[state] ?? 0)}
          </a>
        </li>
      ))}
    </ul>
  );
}
