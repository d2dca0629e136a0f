import { expect, test } from 'vitest';
import {
  BASE,
  cardServer,
  enforced,
  fileOf,
  KEY,
  legacyCard,
  memoryKeyValues,
  NEEDS_KEY,
  startCards,
} from './support.js';

const PUBLIC = legacyCard();
const PROTECTED = legacyCard(NEEDS_KEY);
const DANGLING = legacyCard({ security: [{ gone: [] }] });

/** Each call is a fresh gateway on the same store. */
function restarts(keyValues = memoryKeyValues()) {
  return (card, agent = {}) => startCards({ card: { file: fileOf(card) }, ...agent }, { keyValues });
}

test.each([
  ['drops its security', PUBLIC],
  ['adds an empty alternative', legacyCard({ ...NEEDS_KEY, security: [{ key: [] }, {}] })],
])('a card that %s is held back, and the published card says what is enforced', async (_name, card) => {
  const start = restarts();
  await start(PROTECTED);
  const cards = await start(card);
  expect(enforced(cards)).toEqual([['key']]);
  expect(await cards.publisher.published(BASE, 'legacy')).toMatchObject(NEEDS_KEY);
  expect(cards.seen.changes).toEqual(['held_back']);
  expect(cards.report.warnings[0].remedy).toContain('`requirements: []`');
  expect(enforced(await start(card))).toEqual([['key']]);
});

test('an unreadable card in between does not make the gateway forget', async () => {
  const start = restarts();
  await start(PROTECTED);
  expect((await start(DANGLING)).current.security.problem).toContain('"gone"');
  expect(enforced(await start(PUBLIC))).toEqual([['key']]);
});

test('stating a public agent ends the hold for good; stating other requirements, or delegating, does not', async () => {
  const start = restarts();
  await start(PROTECTED);
  await start(PUBLIC, { security: { schemes: { other: KEY } } });
  expect((await start(PUBLIC, { auth: 'delegate' })).seen.changes).toEqual([]);
  expect(enforced(await start(PUBLIC))).toEqual([['key']]);
  expect(enforced(await start(PUBLIC, { security: { requirements: [] } }))).toEqual([]);
  expect(enforced(await start(PUBLIC))).toEqual([]);
});

test('an agent that only the setting protected is public again without it', async () => {
  const start = restarts();
  const stated = await start(PUBLIC, { security: { schemes: { key: KEY } } });
  expect(stated.current.security.own).toEqual({ schemes: {}, alternatives: [] });
  expect(enforced(await start(PUBLIC))).toEqual([]);
});

test('other changes are adopted, logged and counted', async () => {
  const agent = await cardServer(PUBLIC);
  const cards = await startCards({ url: agent.url, card: { refresh: '10ms' } });
  agent.card = PROTECTED;
  await expect.poll(() => enforced(cards)).toEqual([['key']]);
  agent.card = legacyCard({ securitySchemes: { token: { type: 'http', scheme: 'bearer' } } });
  await expect.poll(() => enforced(cards)).toEqual([['token']]);
  expect(cards.seen.changes).toEqual(['adopted', 'adopted']);
  expect(cards.seen.logs.at(-1)).toMatchObject({ from: [{ key: [] }], to: [{ token: [] }] });
});

test('an optional credential that goes, and would take ownership with it, is held back, logged and counted', async () => {
  const agent = await cardServer(legacyCard({ ...NEEDS_KEY, security: [{ key: [] }, {}] }));
  const cards = await startCards({ url: agent.url, card: { refresh: '10ms' } });
  agent.card = PUBLIC;
  await expect.poll(() => cards.seen.changes).toEqual(['held_back']);
  expect(enforced(cards)).toEqual([['key'], []]);
  expect(cards.seen.logs.at(-1)).toMatchObject({ remedy: expect.stringContaining('`requirements: []`') });
});

test('while the store is down, a public card that was never checked waits for it', async () => {
  const keyValues = memoryKeyValues();
  keyValues.down = true;
  const start = restarts(keyValues);
  const cards = await start(PUBLIC);
  await expect(cards.ensure()).rejects.toThrow(/`store`.*`security`/);
  expect(enforced(await start(PUBLIC, { security: { requirements: [] } }))).toEqual([]);
  keyValues.down = false;
  expect((await cards.ensure()).security.alternatives).toEqual([]);

  keyValues.down = true;
  const reloaded = await startCards({ card: { file: fileOf(PUBLIC) } }, { keyValues, previous: cards });
  expect(enforced(reloaded)).toEqual([]);
});

test('a protected card is served while the store is down, and recorded once it is back', async () => {
  const keyValues = memoryKeyValues();
  keyValues.down = true;
  expect(enforced(await restarts(keyValues)(PROTECTED))).toEqual([['key']]);
  keyValues.down = false;
  await expect
    .poll(() => JSON.parse(keyValues.texts.get('card-security:a') ?? '{}'))
    .toEqual({ format: 1, protectedBy: { schemes: { key: KEY }, requirements: [{ key: [] }] } });
});

test('a record in a newer format fails closed', async () => {
  const keyValues = memoryKeyValues();
  keyValues.texts.set('card-security:a', '{"format":2,"protectedBy":null}');
  const cards = await restarts(keyValues)(PUBLIC);
  expect(cards.current).toBeUndefined();
  expect(cards.report.error.remedy).toContain('Upgrade the gateway');
});
