import { describe, expect, test } from 'vitest';
import { legacyCard, NEEDS_KEY } from '../../cards/support.js';
import { gateway } from '../../support/gateway.js';
import { hasRedis, startRedis } from '../../support/redis.js';
import { API_KEY, agentWith, CONSUMERS, cardOf, send, WITH_KEY } from './support.js';

const configOf = (agent, extra = {}, top = {}) => ({
  ...top,
  consumers: CONSUMERS,
  agents: { a: { url: agent.url, card: { refresh: '50ms' }, ...extra } },
});

const statusOf = async (gw, headers) => (await send(gw.agentUrl('a'), headers)).status;

async function expectProtected(gw) {
  expect(await statusOf(gw)).toBe(401);
  expect(await statusOf(gw, WITH_KEY)).toBe(200);
  expect((await cardOf(gw, 'a')).json).toMatchObject({ ...NEEDS_KEY, version: '2.0.0' });
}

test('a card that opens a protected agent is held back across reloads and restarts, until `security` agrees', async () => {
  const agent = await agentWith(legacyCard(NEEDS_KEY));
  const gw = await gateway(configOf(agent));
  agent.card = legacyCard({ version: '2.0.0' });
  await expect.poll(() => gw.metric('a2a_gateway_security_changes_total', { result: 'held_back' })).toBe(1);
  await expectProtected(gw);
  expect(gw.logs.find(({ msg }) => msg.includes('admits anonymous callers')).remedy).toContain('`security`');

  expect(await gw.reload(configOf(agent, { heartbeat: '5s' }))).toBe(true);
  await expectProtected(gw);
  await gw.restart();
  await expectProtected(gw);

  expect(await gw.reload(configOf(agent, { security: { requirements: [] } }))).toBe(true);
  await expect.poll(() => statusOf(gw)).toBe(200);
  expect((await cardOf(gw, 'a')).json).not.toHaveProperty('security');
});

test('a card that opened while the gateway was down is held back too', async () => {
  const agent = await agentWith(legacyCard(NEEDS_KEY));
  const gw = await gateway(configOf(agent));
  await gw.stop();
  agent.card = legacyCard({ ...NEEDS_KEY, security: [{ key: [] }, {}], version: '2.0.0' });
  await gw.restart();
  await expectProtected(gw);
});

test('another change of requirements is adopted, logged and counted', async () => {
  const agent = await agentWith(legacyCard(NEEDS_KEY));
  const gw = await gateway(configOf(agent));
  agent.card = legacyCard({ securitySchemes: { token: { type: 'http', scheme: 'bearer' } } });
  await expect.poll(() => gw.metric('a2a_gateway_security_changes_total', { result: 'adopted' })).toBe(1);
  expect(gw.logs).toContainEqual(expect.objectContaining({ from: [{ key: [] }], to: [{ token: [] }] }));
  expect(await statusOf(gw, WITH_KEY)).toBe(401);
  expect(await statusOf(gw, { authorization: `Bearer ${API_KEY}` })).toBe(200);
});

describe.skipIf(!hasRedis)('on Redis', () => {
  test('a gateway that never saw the protected card holds the open one back', async () => {
    const { store } = await startRedis();
    const agent = await agentWith(legacyCard(NEEDS_KEY));
    await gateway(configOf(agent, {}, { store }));
    agent.card = legacyCard({ version: '2.0.0' });
    await expectProtected(await gateway(configOf(agent, {}, { store })));
  });
});
