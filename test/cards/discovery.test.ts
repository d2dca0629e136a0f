import { writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { sendJson, server } from '../support/http.js';
import { BASE, cardServer, enforced, fileOf, legacyCard, modernCard, NEEDS_KEY, startCards } from './support.js';

const OFTEN = { refresh: '10ms' };

describe('finding the card', () => {
  test.each([
    ['', undefined, '/.well-known/agent-card.json'],
    ['', undefined, '/.well-known/agent.json'],
    ['/mount/', undefined, '/mount/.well-known/agent-card.json'],
    ['/rpc', undefined, '/.well-known/agent-card.json'],
    ['/run/arn%3Aa%2Fb?qualifier=1', undefined, '/run/arn%3Aa%2Fb/.well-known/agent-card.json?qualifier=1'],
    ['/mount', '/.well-known/agent-card.json?assistant_id=7', '/.well-known/agent-card.json?assistant_id=7'],
    ['/mount', 'v1/card', '/mount/v1/card'],
  ])('under the base %j with card.url %j', async (base, cardUrl, path) => {
    const agent = await cardServer(legacyCard(), { path });
    const cards = await startCards({ url: agent.url + base, card: { url: cardUrl } });
    expect(cards.report.card.source).toBe(agent.url + path.split('?')[0]);
  });

  test("the card at a shared host's root is not taken for that of an agent beneath it", async () => {
    const agent = await cardServer(legacyCard());
    const { report } = await startCards({ url: `${agent.url}/other` });
    expect(report.error.message).toContain('none of its endpoints is under `url`');
  });

  test.each([405, 401, 200])('a %i at the first file name leads to the second', async (status) => {
    const agent = await server(({ url }, response) =>
      url.endsWith('agent.json') ? sendJson(response, legacyCard()) : sendJson(response, { name: 'NotFound' }, status),
    );
    expect((await startCards({ url: agent.url })).report.card.name).toBe('Maps');
  });

  test('a redirect is followed within the origin only', async () => {
    const elsewhere = await cardServer(legacyCard());
    const agent = await server(({ url }, response) => {
      if (url === '/moved') return sendJson(response, legacyCard());
      const location = { '/near': '/moved', '/far': `${elsewhere.url}/.well-known/agent-card.json`, '/loop': '/loop' }[
        url
      ];
      response.writeHead(307, { location }).end();
    });
    const report = async (url) => (await startCards({ url: agent.url, card: { url } })).report;
    expect((await report('/near')).error).toBeUndefined();
    expect((await report('/far')).error.remedy).toContain('`card.url`');
    expect((await report('/loop')).error.message).toContain('redirect');
    expect(elsewhere.requests).toEqual([]);
  });

  test('upstreamAuth opens a card that is behind auth', async () => {
    const agent = await cardServer(({ headers }) => (headers['x-key'] === 'secret' ? legacyCard() : 401));
    expect((await startCards({ url: agent.url })).report.error.remedy).toContain('`upstreamAuth`');
    const cards = await startCards({ url: agent.url, upstreamAuth: { headers: { 'X-Key': 'secret' } } });
    expect(cards.report.card.name).toBe('Maps');
  });

  test.each([
    ['HTML', '<html>', 'not JSON'],
    ['an error in JSON', '{"error": "no"}', 'no "name"'],
    ['a list', '[]', 'not a JSON object'],
    ['a huge card', JSON.stringify(legacyCard({ x: 'x'.repeat(2 ** 21) })), 'larger than 1 MiB'],
    ['a deep card', `{"name":"a","skills":${'['.repeat(50_000)}${']'.repeat(50_000)}}`, 'levels deep'],
  ])('%s is refused, and callers are not told the address', async (_name, body, cause) => {
    const agent = await server((_request, response) => response.end(body));
    const refusal = await (await startCards({ url: agent.url })).ensure().catch((error) => error);
    expect(refusal).toMatchObject({ reason: 'CARD_UNAVAILABLE', detail: expect.stringContaining(cause) });
    expect(refusal.message).toContain('`card.url`');
    expect(refusal.message).not.toContain('127.0.0.1');
  });
});

describe('card.file', () => {
  const text = JSON.stringify(legacyCard({ name: 'Café' }), null, 2);

  test('may have a BOM and CRLF, and is read again', async () => {
    const file = fileOf(`\uFEFF${text.replaceAll('\n', '\r\n')}`);
    const cards = await startCards({ card: { file, ...OFTEN } });
    expect(cards.report.card.name).toBe('Café');
    writeFileSync(file, JSON.stringify(legacyCard()));
    await expect.poll(() => cards.report.card.name).toBe('Maps');
  });

  test.each(['utf16le', 'latin1'])('in %s gets a message that names the encoding', async (encoding) => {
    const file = fileOf(text);
    const cards = await startCards({ card: { file, ...OFTEN } });
    writeFileSync(file, Buffer.from(encoding === 'latin1' ? text : `\uFEFF${text}`, encoding));
    await expect.poll(() => cards.report.error?.message).toContain('save it as UTF-8');
  });
});

describe('refreshing', () => {
  test('an unchanged card is asked for conditionally, where it was found, and changes nothing', async () => {
    const agent = await server(({ url, headers }, response) => {
      if (!url.endsWith('agent.json')) return sendJson(response, {}, 404);
      const status = headers['if-none-match'] === '"1"' ? 304 : 200;
      response.writeHead(status, { etag: '"1"' }).end(status === 200 ? JSON.stringify(legacyCard()) : '');
    });
    const cards = await startCards({ url: agent.url, card: OFTEN });
    const first = cards.current;
    agent.requests.length = 0;
    await expect.poll(() => cards.seen.fetches.length).toBeGreaterThan(1);
    expect(cards.current).toBe(first);
    expect(new Set(agent.requests.map(({ url, headers }) => url + headers['if-none-match']))).toEqual(
      new Set(['/.well-known/agent.json"1"']),
    );
  });

  test('a crowd waiting for a missing card causes one fetch', async () => {
    const agent = await cardServer(503);
    const cards = await startCards({ url: agent.url });
    agent.card = legacyCard();
    await Promise.all(Array.from({ length: 100 }, () => cards.ensure()));
    expect(cards.seen.fetches.filter(Boolean)).toHaveLength(1);
  });

  test("one version's passing failure does not change what its clients get", async () => {
    const agent = await cardServer(({ headers }) => (headers['a2a-version'] ? modernCard() : legacyCard()));
    const cards = await startCards({ url: agent.url, card: OFTEN });
    agent.card = ({ headers }) => (headers['a2a-version'] ? modernCard({ version: '2' }) : 500);
    await expect.poll(() => cards.report.card.version).toBe('2');
    expect((await cards.publisher.published(BASE, 'legacy')).protocolVersion).toBe('0.3.0');
  });

  test('the security object stays the same while other fields change', async () => {
    const agent = await cardServer(legacyCard(NEEDS_KEY));
    const cards = await startCards({ url: agent.url, card: OFTEN });
    const { security } = cards.current;
    agent.card = legacyCard({ ...NEEDS_KEY, version: '2' });
    await expect.poll(() => cards.report.card.version).toBe('2');
    expect(cards.current.security).toBe(security);
    expect(cards.seen.securityChanges).toBe(1);
  });

  test('after a reload the last good card is served under the new settings, unless it is of another agent', async () => {
    const agent = await cardServer(legacyCard());
    const previous = await startCards({ url: agent.url });
    agent.card = 503;
    const cards = await startCards({ url: agent.url, push: { mode: 'off' } }, { previous });
    expect((await cards.publisher.published(BASE)).capabilities.pushNotifications).toBe(false);
    expect((await startCards({ url: `${agent.url}/other` }, { previous })).current).toBeUndefined();
  });
});

describe('one set of requirements', () => {
  test('covers both versions, and is published in both', async () => {
    const agent = await cardServer(({ headers }) => (headers['a2a-version'] ? modernCard() : legacyCard(NEEDS_KEY)));
    const cards = await startCards({ url: agent.url });
    expect(enforced(cards)).toEqual([['key']]);
    expect((await cards.publisher.published(BASE)).securityRequirements).toEqual([{ schemes: { key: { list: [] } } }]);
    expect(cards.report.warnings[0].message).toContain('different requirements');
  });

  test('covers all replicas, and a dead replica hinders nothing', async () => {
    const replicas = await Promise.all(
      [legacyCard(), legacyCard(), legacyCard(NEEDS_KEY)].map((card) => cardServer(card)),
    );
    await replicas[0].stop();
    const cards = await startCards({ url: replicas.map(({ url }) => url) });
    expect(enforced(cards)).toEqual([['key']]);
    expect((await cards.publisher.published(BASE, 'legacy')).security).toEqual([{ key: [] }]);
  });
});

test("a skill's requirements and a stray internal address are warned of, once", async () => {
  const agent = await cardServer(503);
  const skills = [
    { id: 'refund', security: [{ key: ['admin'] }] },
    { id: 'look', securityRequirements: [] },
  ];
  agent.card = legacyCard({ skills, iconUrl: `${agent.url}/icon.png` });
  const cards = await startCards({ url: agent.url, card: OFTEN });
  agent.card = { ...agent.card, version: '2' };
  await expect.poll(() => cards.report.card.version).toBe('2');
  expect(cards.seen.logs.map(({ msg }) => msg)).toEqual([
    expect.stringContaining('single skills (refund) are not enforced'),
    expect.stringContaining("the agent's own address in iconUrl."),
  ]);
});
