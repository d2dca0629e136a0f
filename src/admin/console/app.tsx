import { useCallback, useState } from 'preact/hooks';
import type { GatewayInfo } from '../api/schemas/fleet.js';
import { Icon } from './components/icon.js';
import { Empty, Notice, Page } from './components/layout.js';
import { dateTime, plural, timeOfDay } from './format.js';
import { Gateway, Paused, useHeartbeat } from './live.js';
import { useRoute } from './navigation.js';
import { linkTo, type Route, SECTIONS } from './route.js';
import { Shortcuts } from './shortcuts.js';
import { useTheme } from './theme.js';
import { ActionsView } from './views/actions.js';
import { AgentView } from './views/agent.js';
import { CallsView } from './views/calls.js';
import { ConfigView } from './views/config.js';
import { FleetView } from './views/fleet.js';
import { TaskView } from './views/task.js';
import { TasksView } from './views/tasks.js';
import { UsageView } from './views/usage.js';

export function App() {
  const [paused, setPaused] = useState(false);
  const togglePause = useCallback(() => setPaused((was) => !was), []);
  return (
    <Paused.Provider value={paused}>
      <Shell paused={paused} togglePause={togglePause} />
    </Paused.Provider>
  );
}

function Shell({ paused, togglePause }: { paused: boolean; togglePause: () => void }) {
  const route = useRoute();
  const switchTheme = useTheme();
  const { data: gateway, error } = useHeartbeat(paused);
  const [status, tone] = paused ? ['Paused', 'quiet'] : error ? ['Offline', 'bad'] : ['Live', 'good'];

  return (
    <div class="shell">
      <header class="top">
        <a class="brand" href="#/">
          <img src="icon.svg" alt="Home" width="24" height="24" />
          <span class="wide-only">a2a-gateway</span>
        </a>
        <nav aria-label="Views">
          {SECTIONS.map(({ label, path, matches }) => (
            <a key={label} href={linkTo(path)} aria-current={matches.includes(route.path[0] as string) && 'page'}>
              {label}
            </a>
          ))}
        </nav>
        <button type="button" class="plain" title={paused ? 'Resume updates' : 'Pause updates'} onClick={togglePause}>
          <span class={status === 'Live' ? 'key flowing' : 'key'}>
            <span class={`dot ${tone}`} />
            {status}
          </span>
          <span class="key held" title="The list stands still while you are on a row">
            <span class="dot quiet" />
            Held
          </span>
        </button>
        <Shortcuts togglePause={togglePause} />
        <button type="button" class="plain" title="Switch between light and dark" onClick={switchTheme}>
          <Icon name="theme" />
        </button>
      </header>
      <main tabIndex={-1}>
        {error && (
          <Notice tone="bad" title={error}>
            {gateway && `What you see is from ${timeOfDay(gateway.now)}. `}The console keeps trying.
          </Notice>
        )}
        {gateway && (
          <Gateway.Provider value={gateway}>
            <ConfigNotices {...gateway.config} />
            {gateway.brokenSources > 0 && route.path[0] !== 'config' && (
              <Notice tone="warn" title={`Mistakes in ${plural(gateway.brokenSources, 'source')}`}>
                Everything else is served as written. <a href={linkTo(['config'])}>See the mistakes</a>
              </Notice>
            )}
            <View key={linkTo(route.path)} {...route} />
          </Gateway.Provider>
        )}
      </main>
      {gateway && (
        <footer>
          <span>
            {gateway.instance} · {gateway.store === 'redis' ? 'Redis' : 'embedded'} store · up since{' '}
            {dateTime(gateway.startedAt)}
          </span>
          <a href="api/openapi.json">Admin API</a>
          <a href="metrics">Metrics</a>
        </footer>
      )}
    </div>
  );
}

/** Says so while the running config is not the one in the file. */
function ConfigNotices({ failedAt, problems, needsRestart }: GatewayInfo['config']) {
  return (
    <>
      {failedAt !== undefined && (
        <Notice tone="bad" title="The config is stale">
          The reload at {timeOfDay(failedAt)} failed, so the gateway still serves the config before it. Correct the
          file:
          <pre>{problems.join('\n')}</pre>
        </Notice>
      )}
      {needsRestart.length > 0 && (
        <Notice tone="warn" title="Part of the config is stale">
          Restart the gateway to apply the change to <code>{needsRestart.join(', ')}</code>.
        </Notice>
      )}
    </>
  );
}

function View({ path: [section, agent, id], query }: Route) {
  if (section === 'agents' && agent) return <AgentView name={agent} query={query} />;
  if (section === undefined || section === 'agents') return <FleetView query={query} />;
  if (section === 'tasks' && agent && id) return <TaskView agent={agent} id={id} />;
  if (section === 'tasks') return <TasksView query={query} />;
  if (section === 'calls') return <CallsView query={query} />;
  if (section === 'usage') return <UsageView query={query} />;
  if (section === 'actions') return <ActionsView query={query} />;
  if (section === 'config') return <ConfigView query={query} />;
  return (
    <Page title="Not found">
      <Empty title="The console has no such view">
        <a href="#/">Go to the fleet</a>
      </Empty>
    </Page>
  );
}
