import { beforeEach, describe, expect, it } from 'vitest';
import { ledgerOn, status, stopClock, task } from './ledger.js';
import { embeddedStore } from './stores.js';

const LEGACY = { picksTaskId: true, taskId: 't', dialect: { binding: 'jsonrpc', version: '0.1' } };

let [clock, gw] = [];
beforeEach(() => {
  clock = stopClock();
  gw = ledgerOn(embeddedStore());
});

const stamped = (seconds) => ({ statusAt: clock.start + seconds * 1_000 });

describe('a timeline', () => {
  it.each(['input_required', 'completed'])('has %s by the time that the caller is told', async (state) => {
    const stream = await gw.call('SendStreamingMessage');
    await stream.observe(task('t', 'submitted'));
    expect(stream.observe(status('t', 'working'))).toBeUndefined();
    await stream.observe(status('t', state));
    expect(await gw.states('t')).toEqual(['submitted', 'working', state]);
  });

  it('merges a send, a stream, polls, a list and a webhook', async () => {
    await gw.send(task('t', 'submitted'));
    const stream = await gw.call('SubscribeToTask', { taskId: 't' });
    clock.pass(1_000);
    await stream.observe(status('t', 'working'));
    await gw.poll(task('t', 'working'));
    clock.pass(2_000);
    await gw.ledger.observe('echo', task('t', 'auth_required'), { requestedAt: Date.now() });
    clock.pass(4_000);
    await gw.ledger.observe('echo', status('t', 'failed'));
    await gw.answer(stream, status('t', 'failed'));
    await gw.poll(task('t', 'failed'));

    expect((await gw.get('t')).timeline).toMatchObject([
      { state: 'submitted', via: 'call', durationMs: 1_000 },
      { state: 'working', via: 'call', durationMs: 2_000 },
      { state: 'auth_required', via: 'list', durationMs: 4_000 },
      { state: 'failed', via: 'webhook' },
    ]);
    expect(gw.seen).toMatchObject({ started: ['echo'], finished: [['failed', 7]] });
  });

  it('keeps its beginning and its end when it grows long', async () => {
    await gw.send(task('t', 'submitted'));
    for (let turn = 1; turn <= 100; turn++) {
      clock.pass(1_000);
      await gw.poll(task('t', turn % 2 ? 'working' : 'input_required', stamped(turn)));
    }
    const { timeline, omittedSteps } = await gw.get('t');
    expect([timeline.length, omittedSteps, gw.seen.moved.length]).toEqual([32, 69, 100]);
    expect([timeline[0].state, timeline.at(-1).at]).toEqual(['submitted', Date.now()]);
  });

  it('does not begin with a direct message, even one that names a task', async () => {
    await gw.send({ kind: 'message', size: 1, contextId: 'c' });
    await gw.send({ kind: 'message', size: 1, taskId: 't' });
    expect([gw.seen.started, await gw.get('t')]).toEqual([[], undefined]);
  });

  it('is not ended by a disconnect or an error', async () => {
    await gw.answer(await gw.call('SendStreamingMessage'), task('t', 'working'), { kind: 'error', size: 1 });
    expect(await gw.get('t')).toMatchObject({ state: 'working', abandoned: false });
    expect(gw.seen.finished).toEqual([]);
  });
});

describe('a stale reply', () => {
  it('is known by its timestamp', async () => {
    await gw.send(task('t', 'working', stamped(0)));
    clock.pass(5_000);
    await gw.poll(task('t', 'input_required', stamped(2)));
    clock.pass(5_000);
    await gw.poll(task('t', 'working', stamped(0)));
    expect(await gw.states('t')).toEqual(['working', 'input_required']);
  });

  it('is known without timestamps by when it was asked for', async () => {
    await gw.send(task('t', 'input_required'));
    clock.pass(1_000);
    const slow = await gw.call('GetTask', { taskId: 't' });
    clock.pass(1_000);
    await gw.send(task('t', 'working'), { taskId: 't' });
    await gw.answer(slow, task('t', 'input_required'));
    clock.pass(1_000);
    await gw.poll(task('t', 'submitted'));
    await gw.poll(task('t', 'unknown'));
    expect((await gw.get('t')).state).toBe('working');
    await gw.poll(task('t', 'input_required'));
    expect((await gw.get('t')).state).toBe('input_required');
  });

  it('is not what follows one timestamp from the far future', async () => {
    await gw.send(task('t', 'working', stamped(1e6)));
    clock.pass(1_000);
    await gw.poll(task('t', 'input_required', stamped(1)));
    expect((await gw.get('t')).state).toBe('input_required');
  });
});

describe("a change that the agent's clock dates before the known state", () => {
  beforeEach(async () => {
    await gw.send(task('t', 'input_required', stamped(0)));
    clock.pass(5_000);
    await gw.send(task('t', 'working', stamped(5)), { taskId: 't' });
    clock.pass(1_000);
  });

  it('is believed from a fresh poll', async () => {
    await gw.poll(task('t', 'input_required', stamped(4)));
    expect((await gw.get('t')).state).toBe('input_required');
  });

  it('is believed from the stream that showed the known state', async () => {
    const stream = await gw.call('SubscribeToTask', { taskId: 't' });
    await gw.answer(stream, task('t', 'working', stamped(5)), {
      ...task('t', 'auth_required', stamped(4)),
      kind: 'status',
    });
    await expect.poll(async () => (await gw.get('t')).state).toBe('auth_required');
  });

  it('is taken for a lagging read if it repeats the status before, until polls have long said nothing else', async () => {
    await gw.poll(task('t', 'input_required', stamped(0)));
    expect((await gw.get('t')).state).toBe('working');
    clock.pass(30_000);
    await gw.poll(task('t', 'input_required', stamped(0)));
    expect((await gw.get('t')).state).toBe('input_required');
  });
});

describe('a finished id that runs again', () => {
  it.each([
    ['a send that names it', { taskId: 't' }, true],
    ['a send that names it, with no timestamps', { taskId: 't' }, false],
    ['a new send', {}, true],
  ])('is a second run after %s', async (_, fields, stamps) => {
    await gw.send(task('t', 'completed', stamps && stamped(0)));
    clock.pass(5_000);
    const again = await gw.call('SendMessage', fields);
    clock.pass(2_000);
    await gw.answer(again, task('t', 'failed', stamps && stamped(7)));
    await expect
      .poll(() => gw.seen.finished)
      .toEqual([
        ['completed', 0],
        ['failed', 2],
      ]);
    expect(gw.seen.started).toHaveLength(2);
  });

  it('is a second run when the send returns at once and a poll shows the change', async () => {
    await gw.send(task('t', 'completed', stamped(0)));
    clock.pass(5_000);
    await gw.send(task('t', 'completed', stamped(0)), { taskId: 't' });
    clock.pass(5_000);
    await gw.poll(task('t', 'failed', stamped(8)));
    await expect
      .poll(() => gw.seen.finished)
      .toEqual([
        ['completed', 0],
        ['failed', 3],
      ]);
  });

  it('is not a send that only gets the task back', async () => {
    await gw.send(task('t', 'completed'));
    for (const fields of [{ taskId: 't' }, {}]) {
      clock.pass(1_000);
      await gw.send(task('t', 'completed'), fields);
    }
    await gw.poll(task('t', 'completed'));
    expect([gw.seen.started.length, gw.seen.finished.length]).toEqual([1, 1]);
  });
});

describe('a terminal state', () => {
  it('is final, whatever polls say later', async () => {
    await gw.send(task('t', 'canceled', stamped(0)));
    clock.pass(5_000);
    await gw.poll(task('t', 'completed', stamped(1)));
    await gw.poll(task('t', 'working', stamped(2)));
    expect((await gw.get('t')).state).toBe('canceled');
    expect(gw.seen).toMatchObject({ started: ['echo'], finished: [['canceled', 0]] });
  });

  it('gives way to a 0.1 send, which starts another run', async () => {
    await gw.send(task('t', 'completed'), LEGACY);
    clock.pass(10_000);
    const slow = await gw.call('GetTask', { taskId: 't' });
    clock.pass(1_000);
    await gw.send(task('t', 'working'), LEGACY);
    await gw.answer(slow, task('t', 'completed'));
    await gw.ledger.observe('echo', task('t', 'completed'), { requestedAt: clock.start });
    expect((await gw.gauges()).open.working).toBe(1);
    clock.pass(3_000);
    await gw.poll(task('t', 'failed'));
    expect(gw.seen.started).toHaveLength(2);
    expect(gw.seen.finished).toEqual([
      ['completed', 0],
      ['failed', 3],
    ]);
  });

  it('stays when a 0.1 send only gets the finished task back', async () => {
    await gw.send(task('t', 'completed', stamped(0)), LEGACY);
    clock.pass(1_000);
    await gw.send(task('t', 'completed', stamped(0)), LEGACY);
    expect(gw.seen.finished).toHaveLength(1);
  });
});

describe('a duration', () => {
  it.each([
    ["the agent's timestamp when a poll comes late", 3, 3],
    ['the poll when the timestamp is in the future', 3_600, 60],
    ['the poll when the timestamp is before the start', -3_600, 60],
  ])('ends at %s', async (_, stamp, seconds) => {
    await gw.send(task('t', 'working'));
    clock.pass(60_000);
    await gw.poll(task('t', 'completed', stamped(stamp)));
    expect(gw.seen.finished).toEqual([['completed', seconds]]);
  });

  it('is unknown for a task that began before the gateway saw it', async () => {
    await gw.poll(task('t', 'working'));
    clock.pass(1_000);
    await gw.poll(task('t', 'completed'));
    expect(gw.seen).toMatchObject({ started: ['echo'], finished: [['completed', undefined]] });
  });

  it('starts at the send even when a poll overtakes its reply', async () => {
    const send = await gw.call('SendMessage');
    clock.pass(1_000);
    await gw.poll(task('t', 'working'));
    clock.pass(1_000);
    await gw.answer(send, task('t', 'completed'));
    expect(gw.seen).toMatchObject({ started: ['echo'], finished: [['completed', 2]] });
  });

  it('tells waiting on the caller from work inside blocking sends', async () => {
    const first = await gw.call('SendMessage');
    clock.pass(2_000);
    await gw.answer(first, task('t', 'input_required'));
    clock.pass(60_000);
    const second = await gw.call('SendMessage', { taskId: 't' });
    clock.pass(5_000);
    await gw.answer(second, task('t', 'completed'));
    await expect
      .poll(() => gw.seen)
      .toMatchObject({
        worked: [2, 5],
        moved: [['input_required', 'completed', 60]],
        finished: [['completed', 67]],
      });
  });
});

describe('an answer that gets the waiting task back unchanged', () => {
  const waiting = () => task('t', 'input_required', stamped(0));
  beforeEach(async () => {
    await gw.send(waiting());
    clock.pass(60_000);
    await gw.send(waiting(), { taskId: 't' });
    clock.pass(10);
    await gw.poll(waiting());
    clock.pass(600_000);
  });

  it.each([
    ['completed', [0, 5]],
    ['input_required', [0, 5]],
    ['working', [0]],
  ])('ends the wait, though only a late poll sees the task %s', async (state, worked) => {
    await gw.poll(task('t', state, stamped(65)));
    expect(gw.seen).toMatchObject({ moved: [['input_required', state, 60]], worked });
  });

  it('does not end the wait if the agent still says much later that it is waiting', async () => {
    await gw.poll(waiting());
    await gw.poll(task('t', 'canceled', stamped(660)));
    expect(gw.seen).toMatchObject({ moved: [['input_required', 'canceled', 660]], worked: [0] });
  });
});
