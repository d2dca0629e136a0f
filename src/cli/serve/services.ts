import { History } from '../../admin/history/history.js';
import { KeyUsage } from '../../auth/key-usage.js';
import type { AgentSettings, Settings } from '../../config/settings.js';
import type { KeyValueStore } from '../../model/key-value-store.js';
import type { AgentGauges } from '../../model/metrics-sink.js';
import { AdmittedCalls } from '../../pipeline/admitted-calls.js';
import { notificationGuard } from '../../pipeline/guardrails/notification.js';
import { agentPoller } from '../../pipeline/own-requests/background-requests.js';
import { probeReplica } from '../../pipeline/own-requests/probe.js';
import { notificationTranslator } from '../../pipeline/translation/notification.js';
import { PushService } from '../../push/service.js';
import { AgentRegistry } from '../../registry/registry.js';
import type { Snapshot } from '../../registry/snapshot.js';
import type { HandlerDeps } from '../../server/request-handler.js';
import { Shares } from '../../shares/shares.js';
import { openStores } from '../../stores/open.js';
import { Capacity } from '../../tasks/capacity/capacity.js';
import { Ledger } from '../../tasks/ledger.js';
import { startTelemetry } from '../../telemetry/telemetry.js';
import { UsageMeter } from '../../usage/meter.js';
import { type Logger, runLogged } from '../../util/logger.js';
import { Discovery } from './discovery.js';
import { IncludeWatch } from './include-watch.js';
import { OperatorState } from './operator-state.js';

/** Everything behind the two listeners. */
export interface GatewayServices extends HandlerDeps {
  readonly registry: AgentRegistry;
  readonly included: IncludeWatch;
  readonly discovery: Discovery;
  readonly keyUsage: KeyUsage;
  readonly history: History;
  readonly operator: OperatorState;
  readonly capacity: Capacity;
  readonly keyValues: KeyValueStore;
  /** Flushes spans and records. */
  close(): Promise<void>;
}

export async function startServices(settings: Settings, log: Logger): Promise<GatewayServices> {
  const sources = {
    agents: () => gaugesOf(registry.current),
    taskCounts: () => ledger.counts(),
    configSources: () => registry.sources.statuses(),
    consumers: () => registry.current.settings.consumers,
  };
  const telemetry = await startTelemetry(settings, sources, log);
  const { metrics, pushTracer } = telemetry;
  const stores = await openStores(settings.store, metrics, log);
  const shares: Shares = new Shares(() => registry.current.settings.overload, metrics, log);
  const registry: AgentRegistry = new AgentRegistry(stores, shares, metrics, log);
  const capacity: Capacity = new Capacity({
    store: stores.tasks,
    space: stores.space,
    agents: () => [...registry.current.agents.keys(), ...stores.tasks.agents()],
    webhooks: { sample: () => push.sample(), forget: (agent, taskIds) => push.forget(agent, taskIds) },
    shortages: shares.shortages,
    metrics,
    log,
  });
  const usage = new UsageMeter({ store: stores.tasks, settings: () => registry.current.settings, metrics, log });
  const ledger: Ledger = new Ledger({
    links: stores.links,
    usage,
    capacity,
    shortages: shares.shortages,
    store: stores.tasks,
    metrics,
    log,
    agents: perSnapshot(registry, ({ settings }) => new Map<string, AgentSettings>(Object.entries(settings.agents))),
    poll: agentPoller(() => registry.current, shares, metrics),
  });
  const translate = notificationTranslator(() => registry.current, metrics);
  const push = new PushService({
    store: stores.push,
    shares,
    capacity,
    ledger,
    metrics,
    pushTracer,
    log,
    settings: () => registry.current.settings,
    translate,
    guard: notificationGuard(() => registry.current, translate, metrics),
    stillAdmitted: (agent, access) => registry.stillAdmits(agent, access),
  });
  stores.onLoss = () => ledger.recover();
  const admittedCalls = new AdmittedCalls(() => registry.current);
  const included = new IncludeWatch(registry.sources);
  const discovery = new Discovery(registry.sources);
  const keyUsage = new KeyUsage(() => registry.keysUsed, stores.keyValues);
  const history = new History();
  const operator = new OperatorState(stores.operator, registry, ledger, log);
  registry.probe = probeReplica;
  registry.onChange = () => {
    telemetry.configure(registry.current.settings);
    history.keepOnly(registry.current.agents);
    operator.applyDrains();
  };
  registry.onAccessChange = (agent) => {
    void runLogged(log, 'reviewing open calls', () => admittedCalls.reviewAll(agent));
    push.reviewAccess();
  };
  async function close(): Promise<void> {
    included.stop();
    discovery.stop();
    await Promise.all([keyUsage.close(), operator.close()]);
    await capacity.close();
    await push.close();
    await ledger.close();
    await usage.close();
    registry.stop();
    shares.stop();
    await Promise.all([stores.close(), telemetry.shutdown()]);
  }
  return {
    registry,
    included,
    discovery,
    keyUsage,
    capacity,
    ledger,
    push,
    usage,
    shares,
    admittedCalls,
    keyValues: stores.keyValues,
    metrics,
    telemetry,
    history,
    operator,
    log,
    close,
  };
}

/** A view of the current snapshot that is made once for each. */
function perSnapshot<View>(registry: AgentRegistry, make: (snapshot: Snapshot) => View): () => View {
  let made: { snapshot: Snapshot; view: View } | undefined;
  return () => {
    if (made?.snapshot !== registry.current) made = { snapshot: registry.current, view: make(registry.current) };
    return made.view;
  };
}

function gaugesOf({ agents }: Snapshot): AgentGauges[] {
  return Array.from(agents.values(), ({ name, settings, upstream, cards }) => ({
    name,
    maintainer: settings.maintainer,
    replicas: upstream.replicas,
    cardFetchedAt: cards.fetchedAt,
  }));
}
