import { expect, it, onTestFinished } from 'vitest';
import { Sender } from '../../src/push/sender.js';
import { testCa } from '../support/certificates.js';
import { resolving } from '../support/dns.js';
import { freePort, server } from '../support/http.js';

const ca = testCa();
const strict = { allowPrivate: false };
const lenient = { allowPrivate: true };

function sender() {
  const lookups = resolving({ 'hooks.example.test': ['127.0.0.1'] });
  const instance = new Sender();
  onTestFinished(() => instance.close());
  const send = (url, rules = lenient, more = {}) =>
    instance.send({ url, rules, headers: {}, body: Buffer.from('{}'), timeout: 30_000, ...more });
  return { send, lookups };
}

const named = ({ url }) => url.replace('127.0.0.1', 'hooks.example.test');
const answering = (status, headers) => server((_, response) => response.writeHead(status, headers).end());

it('refuses a public-looking name that leads to loopback, though a connection to it is open', async () => {
  const webhook = await answering(204);
  const { send } = sender();
  expect(await send(named(webhook), lenient)).toEqual({ status: 204 });
  const { failure } = await send(named(webhook), strict);
  expect(failure).toEqual({ code: 'PUSH_URL_REFUSED', problem: expect.stringContaining('push.allowPrivate') });
  expect(webhook.requests).toHaveLength(1);
});

it('applies the rules in force to a literal address and to the allow list', async () => {
  const webhook = await answering(200);
  const { send } = sender();
  expect((await send(webhook.url, strict)).failure.code).toBe('PUSH_URL_REFUSED');
  expect((await send(webhook.url, { ...lenient, allow: [] })).failure.code).toBe('PUSH_URL_REFUSED');
  expect(webhook.requests).toEqual([]);
});

it('connects to the very address that it checked, with one lookup for simultaneous sends', async () => {
  const webhook = await answering(200);
  const { send, lookups } = sender();
  await Promise.all([1, 2, 3].map(() => send(named(webhook))));
  expect(lookups).toEqual(['hooks.example.test']);
  expect(webhook.requests.map(({ headers }) => headers.host)).toEqual(Array(3).fill(new URL(named(webhook)).host));
});

it.each([301, 302, 307, 308])('does not follow a %i', async (status) => {
  const elsewhere = await answering(200);
  const webhook = await answering(status, { location: elsewhere.url });
  expect((await sender().send(webhook.url)).failure.problem).toContain('redirects are not followed');
  expect(elsewhere.requests).toEqual([]);
});

it('refuses a certificate that it does not trust', async () => {
  const webhook = await server((_, response) => response.end(), { tls: ca.server() });
  expect((await sender().send(webhook.url)).failure.problem).toMatch(/CERT|VERIFY/);
  expect(webhook.requests).toEqual([]);
});

it('gives up on silence, and takes a 2xx whose body never ends', async () => {
  const silent = await server(() => {});
  const endless = await server((_, response) => response.write(Buffer.alloc(1_000_000)));
  const { send } = sender();
  expect((await send(silent.url, lenient, { timeout: 50 })).failure.code).toBe('timeout');
  expect(await send(endless.url)).toEqual({ status: 200 });
});

it('sends the credentials of a URL as Basic, and quotes no part of a URL in a failure', async () => {
  const webhook = await answering(429, { 'retry-after': '7' });
  const { send } = sender();
  expect((await send(webhook.url.replace('//', '//ann:p%40ss@'))).retryAfterMs).toBe(7000);
  expect(webhook.requests[0].headers.authorization).toBe(`Basic ${btoa('ann:p@ss')}`);
  const { failure } = await send(`http://ann:secret@127.0.0.1:${await freePort()}/secret`);
  expect(failure.problem).toBe('the connection failed (ECONNREFUSED)');
});
