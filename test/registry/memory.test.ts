import { queryObjects } from 'node:v8';
import { expect, test } from 'vitest';
import { Upstream } from '../../src/upstream/upstream.js';
import { sdkAgent } from '../support/agents.js';
import { gateway } from '../support/gateway.js';

test('the agents of the first config are freed once a reload has replaced them', async () => {
  const { url } = await sdkAgent();
  const configOf = (connect) => ({ agents: { a: { url, timeouts: { connect } } } });
  const gw = await gateway(configOf('5s'));
  const count = () => queryObjects(Upstream, { format: 'count' });
  const before = count();
  await gw.reload(configOf('6s'));
  await expect.poll(count, { timeout: 10_000, interval: 200 }).toBeLessThanOrEqual(before);
});
