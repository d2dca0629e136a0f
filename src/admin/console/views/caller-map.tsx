import { useState } from 'preact/hooks';
import type { Fleet } from '../../api/schemas/fleet.js';
import { OTHERS } from '../../history/callers.js';
import { Legend } from '../components/badges.js';
import { recentCalls } from '../components/links.js';
import { number, plural } from '../format.js';
import { useGateway } from '../live.js';
import { linkTo } from '../route.js';

type Use = Fleet['uses'][number];
type Side = 'caller' | 'agent';

const ROW_HEIGHT = 48;

/** No list holds exactly the callers who were counted together. */
export const callsOf = (caller: string, agent?: string) =>
  caller === OTHERS ? undefined : recentCalls({ agent, caller });

/** Callers on the left, agents on the right, and a line as thick as its traffic for each pair. With `areAgents`, the callers are agents too. */
export function CallerMap({ uses, areAgents }: { uses: readonly Use[]; areAgents?: boolean }) {
  const [picked, pick] = useState<{ side: Side; name: string } | undefined>(undefined);
  const { agents } = useGateway();
  // Not by traffic, so that nothing jumps about as the counts change. Agents are in the order of the config.
  const namesOn = (side: Side) => [...new Set(uses.map((use) => use[side]))];
  const names = {
    caller: namesOn('caller').sort(),
    agent: namesOn('agent').sort((a, b) => agents.indexOf(a) - agents.indexOf(b)),
  };
  const height = ROW_HEIGHT * Math.max(names.caller.length, names.agent.length);
  const yOf = (side: Side, use: Use) => ((names[side].indexOf(use[side]) + 0.5) * height) / names[side].length;
  const most = Math.max(...uses.map(({ calls }) => calls));
  const shown = uses.filter((use) => !picked || use[picked.side] === picked.name);

  const column = (side: Side) => (
    <ul aria-label={`${side}s`}>
      {names[side].map((name) => {
        const own = shown.filter((use) => use[side] === name);
        // With one name picked, the other side shows its calls with that name alone.
        const calls = picked && picked.side !== side ? own[0]?.calls : own[0]?.[`${side}Calls`];
        const enter = () => pick({ side, name });
        const leave = () => pick(undefined);
        return (
          <li key={name} class={own.length === 0 ? 'dimmed' : undefined}>
            <a
              href={side === 'agent' || (areAgents && name !== OTHERS) ? linkTo(['agents', name]) : callsOf(name)}
              title={own
                .map(
                  (use) =>
                    `${use.caller} → ${use.agent}: ${plural(use.calls, 'call')}, ${number(use.errors)} refused or failed`,
                )
                .join('\n')}
              onPointerEnter={enter}
              onPointerLeave={leave}
              onFocus={enter}
              onBlur={leave}
            >
              <span class="clip">{name}</span>
              <span class="muted">{number(calls ?? 0)}</span>
            </a>
          </li>
        );
      })}
    </ul>
  );

  return (
    <div class="body">
      <div class="map">
        {column('caller')}
        <svg viewBox={`0 0 100 ${height}`} height={height} preserveAspectRatio="none" aria-hidden="true">
          {uses.map((use) => {
            const [from, to] = [yOf('caller', use), yOf('agent', use)];
            return (
              <path
                key={`${use.agent} ${use.caller}`}
                class={`${use.errors * 2 > use.calls ? 'warn' : 'busy'} ${shown.includes(use) ? '' : 'dimmed'}`}
                d={`M0 ${from}C50 ${from} 50 ${to} 100 ${to}`}
                stroke-width={1 + 9 * (use.calls / most)}
              />
            );
          })}
        </svg>
        {column('agent')}
      </div>
      <p class="caption centered">
        <Legend tone="busy">Thicker for more calls</Legend> <Legend tone="warn">Mostly refused or failed</Legend>
      </p>
    </div>
  );
}
