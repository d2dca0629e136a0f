import { expect, it, onTestFinished, vi } from 'vitest';
import { sourceOf } from '../../src/cli/source.js';
import { settingsFrom } from '../../src/config/load.js';
import { UrlGuard } from '../../src/push/url-guard.js';
import { resolving } from '../support/dns.js';

// Only the rule is checked: nothing here is contacted.
const AGENT = 'http://agent.test';
const rulesOf = (push) => settingsFrom({ publicUrl: AGENT, agents: { a: { url: AGENT, push } } }).agents.a.push;
const outcome = (checking) =>
  checking.then(
    () => 'accepted',
    (refusal) => `${refusal.reason}: ${refusal.message}`,
  );
const check = (host, rules) => outcome(new UrlGuard().check(`https://${host}/hook`, rules));
const PRIVATE = /^PUSH_URL_REFUSED: .*push\.allowPrivate/;

it.each([
  [['93.184.216.34'], /accepted/, /accepted/],
  [['127.0.0.1'], PRIVATE, PRIVATE],
  [['::ffff:10.0.0.1', 'fd12::1'], PRIVATE, PRIVATE],
  [['169.254.0.1'], /link-local/, /link-local/],
  [['93.184.216.34', '192.168.0.1'], PRIVATE, /accepted/],
  [undefined, /accepted/, /accepted/],
])('a name with the addresses %j', async (addresses, inPassthrough, inRelay) => {
  resolving({ 'hooks.example.test': addresses });
  expect(await check('hooks.example.test', rulesOf({}))).toMatch(inPassthrough);
  expect(await check('HOOKS.example.test', rulesOf({ allow: ['*.example.test'] }))).toMatch(inPassthrough);
  expect(await check('hooks.example.test', rulesOf({ mode: 'relay' }))).toMatch(inRelay);
  expect(await check('hooks.example.test', rulesOf({ allowPrivate: true }))).toBe('accepted');
});

it("does not wait long for a name, and lets one caller's slow names hold only one lookup", async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const lookups = resolving({ 'slow.test': new Promise(() => {}), 'quick.test': ['93.184.216.34'] });
  const guard = new UrlGuard();
  const as = (caller, host, push) => outcome(guard.check(`https://${host}/`, rulesOf(push), caller));
  const slow = [
    as('ann', 'slow.test'),
    as('ann', 'queued.test'),
    as('ann', 'slow.test', { mode: 'relay' }),
    as('ann', 'slow.test', { allow: ['slow.test'] }),
  ];
  expect([await as('bob', 'quick.test'), await as('ann', 'quick.test')]).toEqual(['accepted', 'accepted']);
  await vi.advanceTimersByTimeAsync(5_000);
  const late = expect.stringMatching(/in time.*push\.allow/);
  expect(await Promise.all(slow)).toEqual([late, late, 'accepted', 'accepted']);
  expect(lookups).toEqual(['slow.test', 'quick.test']);
});

it.each([
  [undefined, /accepted/],
  ['localhost:8080', /accepted/],
  ['[::1]:8080', /accepted/],
  ['0.0.0.0:8080', PRIVATE],
  ['[::]:8080', PRIVATE],
  ['10.0.0.1:8080', PRIVATE],
])('with --agent and --listen %s, a loopback webhook gives %s', async (listen, expected) => {
  resolving({ 'self.test': ['127.0.0.1'], 'inside.test': ['10.0.0.1'], 'odd.localhost': ['10.0.0.1'] });
  const { push } = sourceOf({ agent: [`a=${AGENT}`], listen }).load().agents.a;
  for (const host of ['127.0.0.1', '[::1]', 'localhost', 'self.test'])
    expect(await check(host, push)).toMatch(expected);
  for (const host of ['10.0.0.1', 'inside.test', 'odd.localhost']) expect(await check(host, push)).toMatch(PRIVATE);
});

it('refuses loopback webhooks under a config file, though it listens on loopback', async () => {
  expect(await check('127.0.0.1', rulesOf({}))).toMatch(PRIVATE);
  expect(() => rulesOf({ allowLoopback: true })).toThrow('allowLoopback');
});
