import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import { TASK_STATES } from '../../../model/task-state.js';
import type { TaskCounts, TrafficFigures, TrafficWindow } from '../../api/schemas.js';
import { duration, humanize, number, percent, perMinute, plural, STATE_TONES, timeOfDay } from '../format.js';
import { useGateway } from '../live.js';
import { linkTo } from '../route.js';
import { Legend } from './badges.js';
import { Chart, type Series, useUptimeWindow } from './chart.js';

const ERRORS: readonly Series[] = [
  { color: 'warn-mark', shape: 'bars', value: ({ failed, refused }) => failed + refused },
  { color: 'bad-mark', shape: 'bars', value: ({ failed }) => failed },
];
const CALLS: readonly Series[] = [{ color: 'chart', shape: 'bars', value: ({ calls }) => calls }];
const LATENCY: readonly Series[] = [
  { color: 'quiet-mark', shape: 'line', value: ({ p50Ms }) => p50Ms },
  { color: 'chart', shape: 'line', value: ({ p95Ms }) => p95Ms },
];
export const CALLS_AND_ERRORS = [...CALLS, ...ERRORS];

export const latency = (milliseconds: number | null) => (milliseconds === null ? '–' : duration(milliseconds));

export const errorShare = ({ calls, failed, refused }: TrafficFigures) =>
  calls === 0 ? '–' : percent(failed + refused, calls);

export function openCount({ open }: NonNullable<TaskCounts>): number {
  return Object.values(open).reduce((sum, count) => sum + count, 0);
}

/** The four headline figures of one agent, or of the fleet. */
export function Figures({ traffic, tasks, agent }: { traffic: TrafficWindow; tasks: TaskCounts; agent?: string }) {
  const isShared = useGateway().store === 'redis';
  const scope = isShared ? 'This process' : undefined;
  return (
    <div class="figures">
      <Figure
        title="Call rate"
        href={linkTo(['calls'], { agent })}
        scope={scope}
        value={perMinute(traffic.callsPerSecond)}
        unit="per minute"
      >
        <Trend traffic={traffic} series={CALLS} label="Calls" describe={({ calls }) => plural(calls, 'call')} />
      </Figure>
      <Figure
        title="Errors"
        href={linkTo(['calls'], { agent, outcome: 'errors' })}
        scope={scope}
        value={errorShare(traffic)}
      >
        <Trend
          traffic={traffic}
          series={ERRORS}
          label="Errors"
          describe={({ failed, refused }) => (
            <>
              <Legend tone="warn">{number(refused)} refused</Legend> <Legend tone="bad">{number(failed)} failed</Legend>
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
        href={linkTo(['tasks'], { agent })}
        scope={isShared ? 'All gateways' : undefined}
        value={tasks ? number(openCount(tasks)) : '–'}
      >
        {tasks ? <OpenTasks tasks={tasks} agent={agent} /> : <p class="caption">The store cannot be read.</p>}
      </Figure>
    </div>
  );
}

interface FigureProps {
  title: string;
  href?: string;
  scope?: string;
  value: string;
  unit?: ComponentChildren;
  children: ComponentChildren;
}

function Figure({ title, href, scope, value, unit, children }: FigureProps) {
  return (
    <section class="figure" aria-label={title}>
      <header>
        <h2>{href ? <a href={href}>{title}</a> : title}</h2>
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

function OpenTasks({ tasks, agent }: { tasks: NonNullable<TaskCounts>; agent?: string }) {
  const states = TASK_STATES.filter((state) => tasks.open[state]);
  return (
    <>
      <p class="caption">
        {tasks.stuck > 0 ? (
          <a class="toned warn" href={linkTo(['tasks'], { agent, stuck: 'true' })}>
            {number(tasks.stuck)} stuck
          </a>
        ) : (
          'None stuck'
        )}
        {tasks.unobserved > 0 && <span>+{number(tasks.unobserved)} unobserved</span>}
      </p>
      <ul class="shares">
        {states.map((state) => (
          <li key={state} class={STATE_TONES[state]}>
            <a href={linkTo(['tasks'], { agent, state })}>{humanize(state)}</a>
            <span class="track">
              <span style={{ width: percent(tasks.open[state] ?? 0, openCount(tasks)) }} />
            </span>
            {number(tasks.open[state] ?? 0)}
          </li>
        ))}
      </ul>
    </>
  );
}
