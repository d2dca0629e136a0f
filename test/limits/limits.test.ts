import { expect, test } from 'vitest';
import { agentSchema } from '../../src/config/schemas/agent.js';
import { compileLimits } from '../../src/limits/limits.js';
import { MemoryLimitStore } from '../../src/stores/embedded/limit-store.js';

const caller = (name) => ({ id: `id of ${name}`, name, account: name });
const [ann, bob] = [caller('ann'), caller('bob')];
const [HERE, THERE] = ['192.0.2.1', '192.0.2.2'];

/** A function from a call to its Admission or its Refusal. */
function limiter(settings, store = new MemoryLimitStore(), name = 'echo') {
  const limits = compileLimits({ ...agentSchema.parse({ url: 'http://agent.test', ...settings }), name }, store);
  return (method, who?, address = HERE) => limits.admit(method, who, address).catch((refusal) => refusal);
}

const admittedOf = async (count, call) =>
  (await Promise.all(Array.from({ length: count }, call))).filter(({ reason }) => !reason).length;

test.each([
  ['caller', [true, false, true, true, true, false]],
  ['ip', [true, true, false, false, false, false]],
  ['agent', [true, false, false, false, false, false]],
])('per: %s', async (per, expected) => {
  const call = limiter({ limits: [{ per, requests: 1, window: '1h' }] });
  const calls = [
    [ann, HERE],
    [ann, THERE],
    [bob, HERE],
    [undefined, HERE],
    [undefined, THERE],
    [undefined, THERE],
  ];
  expect(await Promise.all(calls.map(async ([who, address]) => !(await call('GetTask', who, address)).reason))).toEqual(
    expected,
  );
});

test('agents count apart', async () => {
  const store = new MemoryLimitStore();
  const settings = { limits: [{ requests: 2, window: '1h' }] };
  const agents = [limiter(settings, store, 'one'), limiter(settings, store, 'two')];
  expect(await Promise.all(agents.map((call) => admittedOf(5, () => call('GetTask', ann))))).toEqual([2, 2]);
});

test('the operations of a limit share one count, and others are free of it', async () => {
  const operations = ['SendMessage', 'SendStreamingMessage', 'SendMessage'];
  const call = limiter({ limits: [{ requests: 2, window: '1h', operations }] });
  expect((await call('SendMessage', ann)).reason).toBeUndefined();
  expect((await call('SendStreamingMessage', ann)).reason).toBeUndefined();
  expect((await call('SendMessage', ann)).reason).toBe('RATE_LIMITED');
  expect((await call('GetTask', ann)).headers).toBeUndefined();
});

test('a limit with no operations covers extension methods and passthrough paths', async () => {
  const call = limiter({ limits: [{ requests: 2, window: '1h' }] });
  expect(await admittedOf(5, () => call('_OTHER', ann))).toBe(2);
});

test('an override replaces the limit for its caller alone', async () => {
  const call = limiter({ limits: [{ requests: 2, window: '1h', overrides: { ann: 4 } }] });
  const callers = [ann, bob, caller('constructor'), undefined];
  expect(await Promise.all(callers.map((who) => admittedOf(9, () => call('GetTask', who))))).toEqual([4, 2, 2, 2]);
  expect((await call('GetTask', ann)).headers['ratelimit-policy']).toBe('"caller";q=4;w=3600');
});

test('a caller at its limit can still cancel', async () => {
  const call = limiter({ limits: [{ requests: 1, window: '1h' }] });
  expect(await admittedOf(5, () => call('SendMessage', ann))).toBe(1);
  expect(await admittedOf(5, () => call('CancelTask', ann))).toBe(5);
});

test('a limit that names CancelTask counts cancels apart', async () => {
  const call = limiter({ limits: [{ requests: 2, window: '1h', operations: ['SendMessage', 'CancelTask'] }] });
  expect(await admittedOf(5, () => call('SendMessage', ann))).toBe(2);
  expect(await admittedOf(5, () => call('CancelTask', ann))).toBe(2);
});

test('the headers describe the tightest limit, and Retry-After outlasts every full one', async () => {
  const call = limiter({
    limits: [
      { per: 'agent', requests: 50, window: '1d' },
      { requests: 1, window: '10m' },
      { requests: 1, window: '1h' },
    ],
  });
  expect((await call('GetTask', ann)).headers).toEqual({
    'ratelimit-policy': '"caller-2";q=1;w=3600',
    ratelimit: '"caller-2";r=0;t=3600',
  });
  const { status, message, headers } = await call('GetTask', ann);
  const wait = Number(headers['retry-after']);
  expect(wait).toBeGreaterThan(3500);
  expect([status, headers.ratelimit]).toEqual([429, `"caller-2";r=0;t=${wait}`]);
  expect(message).toBe(`Over the limit of 1 calls in 3600 s per caller. Retry in ${wait} s.`);
});

test('counts survive reordering and editing the limits', async () => {
  const store = new MemoryLimitStore();
  const sends = { requests: 3, window: '1h', operations: ['SendMessage', 'SendStreamingMessage'] };
  const before = limiter({ limits: [sends] }, store);
  expect(await admittedOf(2, () => before('SendMessage', ann))).toBe(2);
  const edited = { ...sends, requests: 5, operations: sends.operations.toReversed() };
  const after = limiter({ limits: [{ requests: 99, window: '1h' }, edited] }, store);
  expect(await admittedOf(9, () => after('SendMessage', ann))).toBe(3);
});

test("sends and subscriptions share a caller's stream slots", async () => {
  const call = limiter({ maxStreamsPerCaller: 2 });
  const first = await call('SendStreamingMessage', ann);
  expect((await call('SubscribeToTask', ann)).reason).toBeUndefined();
  expect(await call('SubscribeToTask', ann)).toMatchObject({
    reason: 'TOO_MANY_STREAMS',
    headers: { 'retry-after': '1' },
  });
  expect((await call('SendMessage', ann)).reason).toBeUndefined();
  expect((await call('SubscribeToTask', bob)).reason).toBeUndefined();
  first.release();
  expect(await admittedOf(3, () => call('SubscribeToTask', ann))).toBe(1);
});
