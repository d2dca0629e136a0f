import { History } from '../admin/history/history.js';
import type { AdminAgent } from '../admin/sources.js';
import type { AgentSettings, Settings } from '../config/settings.js';
import type { Logger } from '../model/logger.js';
import type { AgentGauges } from '../model/metrics-sink.js';
import { agentAsker } from '../proxy/fetch-task.js';
import type { Services, Snapshot } from '../proxy/snapshot.js';
import { PushService } from '../push/service.js';
import { openStores } from '../stores/open.js';
import { Ledger } from '../tasks/ledger.js';
import { startTelemetry } from '../telemetry/telemetry.js';
import { Fleet } from './fleet.js';

/** Everything behind the two listeners. */
export interface Parts extends Services {
  readonly fleet: Fleet;
  readonly history: History;
  /** Flushes spans and records. */
  close(): Promise<void>;
}

export async function assembleParts(settings: Settings, log: Logger): Promise<Parts> {
  const sources = { agents: () => gaugesOf(fleet.current), taskCounts: () => ledger.counts() };
  const telemetry = await startTelemetry(settings, sources, log);
  const { monitor, sideSpans } = telemetry;
  const stores = await openStores(settings.store, monitor, log);
  const fleet: Fleet = new Fleet(stores, monitor, log);
  const ledger: Ledger = new Ledger({
    store: stores.tasks,
    monitor,
    log,
    agents: perSnapshot(fleet, ({ settings }) => new Map<string, AgentSettings>(Object.entries(settings.agents))),
    poll: agentAsker(() => fleet.current),
  });
  const push = new PushService({
    store: stores.push,
    ledger,
    monitor,
    sideSpans,
    log,
    settings: () => fleet.current.settings,
    stillAdmitted: (agent, access) => fleet.stillAdmits(agent, access),
  });
  async function close(): Promise<void> {
    await push.close();
    await ledger.close();
    fleet.stop();
    await Promise.all([stores.close(), telemetry.shutdown()]);
  }
  return { fleet, ledger, push, telemetry, history: new History(), log, close };
}

export function adminAgentsOf({ agents }: Snapshot): Map<string, AdminAgent> {
  const views = Array.from(agents.values(), (agent): [string, AdminAgent] => [
    agent.name,
    {
      settings: agent.settings,
      cards: agent.cards,
      upstream: agent.upstream,
      get guard() {
        return agent.cards.current && agent.guardFor(agent.cards.current.security);
      },
    },
  ]);
  return new Map(views);
}

/** A view of the current snapshot that is made once for each. */
export function perSnapshot<View>(fleet: Fleet, make: (snapshot: Snapshot) => View): () => View {
  let made: { snapshot: Snapshot; view: View } | undefined;
  return () => {
    if (made?.snapshot !== fleet.current) made = { snapshot: fleet.current, view: make(fleet.current) };
    return made.view;
  };
}

function gaugesOf({ agents }: Snapshot): AgentGauges[] {
  return Array.from(agents.values(), ({ name, upstream, cards }) => ({
    name,
    replicas: upstream.replicas,
    cardFetchedAt: cards.fetchedAt,
  }));
}
