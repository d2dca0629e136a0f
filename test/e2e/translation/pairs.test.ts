import { beforeAll, describe, expect, it, vi } from 'vitest';
import { collect } from '../../support/http.js';
import { BOB, DIALECTS, mixedFleet, nameOf, PAIRS, pushConfigsOf } from './setup.js';

let fleet = null;
beforeAll(async () => {
  fleet = await mixedFleet();
});

const steps = (events) => events.map(({ kind, state }) => state ?? kind);
const errorName = (promise) => promise.then(String, (error) => `${error.name} ${error.cause?.name}`);

describe.each(PAIRS)('the official client and agent, $title', ({ client: dialect, agent: spoken }) => {
  const isTranslated = dialect !== spoken;
  let [client, agent] = [null, null];
  beforeAll(async () => {
    client = await fleet.connect(dialect, spoken);
    agent = fleet.agents[nameOf(spoken)];
  });

  async function hold(options) {
    const task = await client.send('hold', { wait: false, ...options });
    await vi.waitUntil(async () => (await client.get(task.taskId)).state === 'working', { interval: 10 });
    return task;
  }

  it('sends, and gets the task', async () => {
    const task = await client.send('héllo');
    expect(task).toMatchObject({ kind: 'task', state: 'completed', text: 'echo: héllo' });
    const { taskId, contextId } = task;
    expect(await client.get(taskId)).toMatchObject({ taskId, contextId, state: 'completed', text: 'echo: héllo' });
    expect(await client.send('reply')).toMatchObject({ kind: 'message', text: 'echo: reply' });
  });

  it('streams', async () => {
    const events = await collect(client.stream('hi'));
    expect(steps(events)).toEqual(['submitted', 'working', 'artifact', 'completed']);
    expect(events[2].text).toBe('echo: hi');
    if (dialect.version === '0.3')
      expect(events.map(({ raw }) => Boolean(raw.final))).toEqual([false, false, false, true]);
  });

  it('answers a question in a second turn', async () => {
    const asked = (await collect(client.stream('ask'))).at(-1);
    expect(asked.state).toBe('input_required');
    if (dialect.version === '0.3') expect(asked.raw.final).toBe(true);
    const { taskId, contextId } = asked;
    expect(await client.send('yes', { taskId, contextId })).toMatchObject({ taskId, state: 'completed' });
  });

  it('resubscribes', async () => {
    const { taskId } = await hold();
    const events = client.subscribe(taskId);
    expect((await events.next()).value).toMatchObject({ kind: 'task', taskId, state: 'working' });
    const rest = collect(events);
    // The agent listens only once it has sent the task, and answers this get after that.
    await client.get(taskId);
    agent.release(taskId);
    expect(steps(await rest)).toEqual(['artifact', 'completed']);
  });

  it('cancels', async () => {
    const { taskId } = await hold();
    expect(await client.cancel(taskId)).toMatchObject({ taskId, state: 'canceled' });
    expect(agent.canceled).toContain(taskId);
  });

  it.runIf(dialect.version === '1.0')('lists', async () => {
    const { taskId, contextId } = await client.send('listed');
    const page = await client.sdk.listTasks({
      tenant: '',
      contextId,
      status: 0,
      pageToken: '',
      includeArtifacts: true,
    });
    expect(page).toMatchObject({ totalSize: 1, tasks: [{ id: taskId, status: { state: 3 } }] });
    expect(page.tasks[0].artifacts[0].parts[0].content).toEqual({ $case: 'text', value: 'echo: listed' });
  });

  it("gets the agent's errors by their own types", async () => {
    const { taskId } = await client.send('done');
    expect(await errorName(client.cancel(taskId))).toContain('TaskNotCancelable');
    expect(await errorName(client.get('no-such-task'))).toContain('TaskNotFound');
  });

  it('keeps a stranger from the task', async () => {
    const { taskId } = await hold();
    const stranger = await fleet.connect(dialect, spoken, BOB);
    const calls = () => agent.grpc?.calls ?? agent.calls();
    const before = calls().length;
    const attempts = [stranger.get(taskId), stranger.cancel(taskId), stranger.send('mine', { taskId })];
    for (const name of await Promise.all(attempts.map(errorName))) expect(name).toContain('TaskNotFound');
    await expect(collect(stranger.subscribe(taskId))).rejects.toThrow(/not found/i);
    expect(calls()).toHaveLength(before);
    agent.release(taskId);
  });

  it("is notified in the client's version", async () => {
    const { hook } = fleet;
    const { taskId } = await client.send('pushed', { wait: false, push: { url: `${hook.url}/hook`, token: 'secret' } });
    const isLast = (it) => it.taskId === taskId && it.state === 'completed';
    const { body, headers } = await vi.waitUntil(() => hook.taken.find(isLast), { timeout: 10_000, interval: 10 });
    expect(headers['x-a2a-notification-token']).toBe('secret');
    const json = JSON.parse(body);
    if (dialect.version === '1.0') expect((json.task ?? json.statusUpdate).status.state).toBe('TASK_STATE_COMPLETED');
    else {
      const artifacts = [{ parts: [{ kind: 'text', text: 'echo: pushed' }] }];
      expect(json).toMatchObject({ kind: 'task', id: taskId, status: { state: 'completed' }, artifacts });
    }
  });

  // Over HTTP+JSON the 0.3 client leaves out a wrapper that its own server requires.
  it.runIf(isTranslated || nameOf(dialect) !== 'rest-03')('manages push configs', async () => {
    const { taskId } = await client.send('ask');
    const configs = pushConfigsOf(client, dialect, taskId);
    const config = { id: 'first', url: `${fleet.hook.url}/managed`, token: 'secret' };
    expect(await configs.create(config)).toMatchObject(config);
    expect(await configs.get('first')).toMatchObject(config);
    expect(await configs.list()).toMatchObject([config]);
    await configs.delete('first');
    expect(await configs.list()).toEqual([]);
  });

  it('gets the extended card', async () => {
    const card = await client.extendedCard();
    expect(card.skills.map(({ id }) => id)).toEqual(['echo', 'audit']);
    expect(Object.keys(card.securitySchemes)).toEqual(['key']);
    expect(JSON.stringify(card)).not.toContain(agent.grpc?.address ?? agent.url);
  });
});

it.each(DIALECTS)('a task of a $version $binding agent passes between dialects, and counts once', async (spoken) => {
  const clients = await Promise.all(DIALECTS.map((dialect) => fleet.connect(dialect, spoken)));
  const labels = { agent: nameOf(spoken), state: 'rejected' };
  for (const [index, starter] of clients.entries()) {
    const [reader, answerer, canceler] = [1, 2, 3].map((step) => clients[(index + step) % clients.length]);
    const { taskId, contextId } = await starter.send('ask');
    expect((await reader.get(taskId)).state).toBe('input_required');
    expect((await answerer.send('reject', { taskId, contextId })).state).toBe('rejected');
    for (const client of clients) expect((await client.get(taskId)).state).toBe('rejected');
    const held = await starter.send('hold', { wait: false });
    expect((await canceler.cancel(held.taskId)).state).toBe('canceled');
  }
  await vi.waitFor(async () => expect(await fleet.site.metric('tasks_finished_total', labels)).toBe(clients.length));
});
