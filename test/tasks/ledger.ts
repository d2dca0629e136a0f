import { vi } from 'vitest';
import { settingsFrom } from '../../src/config/load.js';
import { Ledger } from '../../src/tasks/ledger.js';
import { cleanUp } from '../support/cleanup.js';
import { silent } from './stores.js';

export const DIALECT = { binding: 'jsonrpc', version: '1.0' };
export const [alice, bob, root] = ['alice', 'bob', 'root'].map((name) => ({ id: `id:${name}`, name, account: name }));

export const task = (taskId, state, more = {}) => ({
  kind: 'task',
  size: 1,
  taskId,
  contextId: `of-${taskId}`,
  state,
  ...more,
});

export const status = (taskId, state, more = {}) => task(taskId, state, { kind: 'status', ...more });

/** Stops the date, and nothing else, so that stores and the sweeper's timer go on working. */
export function stopClock(at = Date.now()) {
  vi.useFakeTimers({ toFake: ['Date'], now: at });
  cleanUp(() => vi.useRealTimers());
  return { start: at, pass: (ms) => vi.setSystemTime(Date.now() + ms) };
}

/** A MetricsSink that keeps each report's arguments but the agent. Several ledgers may share one. */
export function recordingMetrics() {
  const seen = {
    started: [],
    moved: [],
    worked: [],
    finished: [],
    abandoned: [],
    followedUp: [],
    errors: [],
    evicted: [],
  };
  const metrics = {
    taskStarted: (agent) => seen.started.push(agent),
    taskMoved: (_, from, to, seconds) => seen.moved.push([from, to, seconds]),
    taskWorked: (_, seconds) => seen.worked.push(seconds),
    taskFinished: (_, state, seconds) => seen.finished.push([state, seconds]),
    taskAbandoned: (agent) => seen.abandoned.push(agent),
    ownerRecordsEvicted: (_, records) => seen.evicted.push(records),
    taskFollowedUp: (_, result) => seen.followedUp.push(result),
    storeError: (operation) => seen.errors.push(operation),
  };
  return { seen, metrics };
}

/** One gateway's ledger, driven as the proxy drives it. Options that are not named here are the agents' settings. */
export function ledgerOn(store, options = {}) {
  const {
    names = ['echo'],
    owned = false,
    pollable = true,
    poll,
    counted = recordingMetrics(),
    maxOwnerRecords,
    takesPickedTaskIds,
    shortages,
    ...config
  } = options;
  const { agents } = settingsFrom({
    consumers: { root: { apiKeys: ['the-key-of-the-operator'], groups: ['support'], team: 'ops' } },
    issuers: { corp: { issuer: 'https://corp.example', audience: 'agents' } },
    agents: Object.fromEntries(names.map((name) => [name, { url: 'http://127.0.0.1:1', ...config }])),
  });
  const settings = new Map(Object.entries(agents));
  const ledger = new Ledger({
    store,
    metrics: counted.metrics,
    log: silent,
    shortages,
    agents: () => settings,
    poll,
    maxOwnerRecords,
  });
  cleanUp(() => ledger.close());
  const agentOf = (name = names[0]) => ({ name, settings: agents[name], hasOwnership: owned, takesPickedTaskIds });

  /** A call that has been checked and forwarded. */
  async function call(
    method,
    { caller, agent, replica = 'one', trace, abort, scope = { headers: {} }, ...fields } = {},
  ) {
    const tracker = await ledger.check(agentOf(agent), { method, dialect: DIALECT, ...fields }, caller, '192.0.2.1');
    await tracker.begin({ replica, pollable, trace, scope }, abort);
    return tracker;
  }

  async function answer(tracker, ...events) {
    try {
      for (const event of events) await tracker.observe(event);
    } finally {
      tracker.close();
    }
    // A reply does not wait for every write. This comes after them on the embedded store.
    await store.database?.batch(() => {});
  }

  return {
    ledger,
    settings,
    seen: counted.seen,
    call,
    answer,
    send: async (reply, fields = {}) => answer(await call('SendMessage', fields), reply),
    poll: async (reply, fields = {}) => answer(await call('GetTask', { taskId: reply.taskId, ...fields }), reply),
    get: (id) => ledger.get(names[0], id),
    states: async (id) => (await ledger.get(names[0], id)).timeline.map(({ state }) => state),
    gauges: async () => (await ledger.counts()).get(names[0]),
    async list(caller, { contextId, tenant, refresh = async () => {}, ...query } = {}) {
      const list = { pageSize: 50, includeArtifacts: false, ...query };
      const listing = { method: 'ListTasks', dialect: DIALECT, contextId, tenant, list };
      const { tasks, ...page } = await ledger.list(agentOf(), listing, caller, refresh);
      return { ids: tasks.map(({ id }) => id), ...page };
    },
  };
}

/** A store whose every request goes through `around(method, send, args)`. */
export function intercepted(store, around) {
  const methods = ['read', 'commit', 'range', 'count', 'membersAt', 'lockSweep'].map((method) => [
    method,
    (...args) => around(method, () => store[method](...args), args),
  ]);
  return { ...Object.fromEntries(methods), agents: () => store.agents() };
}
