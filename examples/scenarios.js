// What the demo's callers do. Each scenario asserts how it should go, so a test can run them all.
import assert from 'node:assert/strict';

export const either = (...choices) => choices[Math.floor(Math.random() * choices.length)];
const anyBinding = () => either('jsonrpc', 'rest');
const anyPlace = () => either('Lisbon', 'Nairobi', 'Osaka', 'Quito', 'Tromsø');

async function lastOf(stream) {
  let last;
  for await (const event of stream) last = event;
  return last;
}

export const everyday = {
  async forecast({ client }) {
    const weather = await client('weather', undefined, anyBinding());
    assert.equal((await weather.send(anyPlace())).state, 'completed');
  },

  async streamedForecast({ client }) {
    const weather = await client('weather', undefined, anyBinding());
    assert.equal((await lastOf(weather.stream(anyPlace()))).state, 'completed');
  },

  async greeting({ client }) {
    assert.equal((await (await client('weather')).send('Hello')).kind, 'message');
  },

  async booking({ client, pause }) {
    const travel = await client('travel', either('booking-app', 'booking-app', 'support-bot'), anyBinding());
    const { taskId, state } = await lastOf(travel.stream(`A trip to ${anyPlace()}`));
    assert.equal(state, 'input_required');
    await pause(12);
    assert.equal((await lastOf(travel.stream('4 to 9 May', { taskId }))).state, 'completed');
  },

  async streamedReport({ client }) {
    const research = await client('research', 'analyst', anyBinding());
    assert.equal((await lastOf(research.stream('Tidal power'))).state, 'completed');
  },

  async polledReport({ client, pause }) {
    const research = await client('research', 'support-bot');
    let task = await research.send('Common complaints', { wait: false });
    while (task.state === 'submitted' || task.state === 'working') {
      await pause(3);
      task = await research.get(task.taskId);
    }
    assert.equal(task.state, 'completed');
  },

  async reportByWebhook({ client, webhookUrl }) {
    const research = await client('research', 'analyst');
    const push = { url: `${webhookUrl}/reports`, token: 'demo-webhook-token' };
    assert.equal((await research.send('Bird migration', { wait: false, push })).kind, 'task');
  },
};

export const occasional = {
  /** A tree of three levels: research calls travel, which calls weather twice. One forecast fails, and so do both above it. */
  async failedFieldTrip({ client }) {
    const research = await client('research', 'analyst');
    assert.equal((await lastOf(research.stream(`A field trip to ${anyPlace()} and Krakatoa`))).state, 'failed');
  },

  async failedReport({ client }) {
    assert.equal((await lastOf((await client('research', 'analyst')).stream('Cold fusion'))).state, 'failed');
  },

  async rejectedForecast({ client }) {
    assert.equal((await (await client('weather')).send('Atlantis')).state, 'rejected');
  },

  async agentBug({ client }) {
    await assert.rejects((await client('weather')).send('Null Island'), /without a result/i);
  },

  async approvedBooking({ client, pause }) {
    const travel = await client('travel', 'booking-app');
    const { taskId, state } = await travel.send(`First class to ${anyPlace()}`);
    assert.equal(state, 'auth_required');
    await pause(8);
    assert.equal((await travel.send('Approved', { taskId })).state, 'completed');
  },

  async canceledBooking({ client, pause }) {
    const travel = await client('travel', 'support-bot', anyBinding());
    const { taskId } = await travel.send(`A trip to ${anyPlace()}`);
    await pause(6);
    assert.equal((await travel.cancel(taskId)).state, 'canceled');
  },

  async cancelTooLate({ client }) {
    const weather = await client('weather');
    await assert.rejects(weather.cancel((await weather.send(anyPlace())).taskId), /not cancelable/i);
  },

  async lostConnection({ client }) {
    const research = await client('research', 'analyst');
    const connection = new AbortController();
    const { value } = await research.stream('Deep-sea cables', { signal: connection.signal }).next();
    connection.abort();
    assert.equal((await lastOf(research.subscribe(value.taskId))).state, 'completed');
  },

  async listedBookings({ client }) {
    const { tasks } = await (await client('travel', 'booking-app')).sdk.listTasks({ pageSize: 5 });
    assert.ok(tasks.length <= 5);
  },

  async someoneElsesTask({ client }) {
    const travel = await client('travel', 'booking-app');
    const { taskId } = await travel.send(`A trip to ${anyPlace()}`);
    await assert.rejects((await client('travel', 'support-bot')).get(taskId), /not found/i);
    assert.equal((await travel.send('Next week', { taskId })).state, 'completed');
  },

  async missingKey({ client }) {
    await assert.rejects((await client('travel')).send('A free trip'), /401/);
  },

  async wrongKey({ client }) {
    await assert.rejects((await client('research', 'retired-app')).send('Anything'), /401/);
  },

  async notAllowed({ client }) {
    await assert.rejects((await client('research', 'booking-app')).send('Cheap flights'), /403/);
  },

  async burst({ client }) {
    const travel = await client('travel', 'batch-job');
    const results = await Promise.allSettled(Array.from({ length: 8 }, () => travel.sdk.listTasks({ pageSize: 1 })));
    assert.ok(results.some(({ reason }) => /429/.test(reason?.message)));
  },

  async brokenRequest({ gatewayUrl }) {
    const request = { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{"jsonrpc": ' };
    const { error } = await (await fetch(`${gatewayUrl}/agents/weather/`, request)).json();
    assert.equal(error.code, -32700);
  },
};

/** These leave a task open. */
export const rare = {
  /** Its tree runs until an operator cancels it. */
  async endlessFieldTrip({ client }) {
    await (await client('research', 'analyst')).send('A field trip to Jupiter', { wait: false });
  },

  async stuckReport({ client }) {
    await (await client('research', 'analyst')).send('Perpetual motion', { wait: false });
  },

  /** Nobody comes back for it, and follow-ups are off for this agent: the task is unobserved. */
  async forgottenBooking({ client }) {
    await (await client('travel', 'support-bot')).send(`A trip to ${anyPlace()}`, { wait: false });
  },

  async unansweredQuestion({ client }) {
    assert.equal((await (await client('travel', 'booking-app')).send('A trip somewhere')).state, 'input_required');
  },
};

/** A stream breaks, a call finds the agent down, and the agent's open tasks end up abandoned. */
export async function crash({ client, agents, pause }) {
  const research = await client('research', 'analyst');
  const stream = research.stream('Perpetual motion');
  await stream.next();
  await agents.research.crash(async () => {
    await assert.rejects(lastOf(stream));
    await assert.rejects(research.send('Is anyone there?'), /502/);
    await pause(5);
  });
}
