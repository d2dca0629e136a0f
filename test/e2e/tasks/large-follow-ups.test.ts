import { expect, test } from 'vitest';
import { scriptedAgent } from '../../support/agents.js';
import { answerTo, saying, taskIn, times } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';

async function silentTasksEndingWith(mebibytes, count) {
  const artifacts = [{ artifactId: 'a', parts: [{ text: 'x'.repeat(mebibytes * 2 ** 20) }] }];
  const { url } = await scriptedAgent(({ json, result }) =>
    result(
      json.method === 'GetTask' ? { ...taskIn('COMPLETED', json.params.id), artifacts } : { task: taskIn('WORKING') },
    ),
  );
  const gw = await gateway({
    overload: { maxEventLoopDelay: '0s', maxBufferedBytes: '16MiB' },
    agents: { a: { url, maxBodySize: '1MiB', tasks: { followUp: '200ms' } } },
  });
  await times(count, () => answerTo(gw.agentUrl('a'), 'SendMessage', saying('hi')));
  return gw;
}

test('follow-ups whose replies would not fit the byte budget together all get through', async () => {
  const gw = await silentTasksEndingWith(5, 8);
  await expect.poll(() => gw.metric('tasks_finished_total')).toBe(8);
  expect(await gw.metric('task_follow_ups_total', { result: 'failed' })).toBe(0);
});

test('a follow-up is not read past the byte budget', async () => {
  const gw = await silentTasksEndingWith(17, 1);
  await expect.poll(() => gw.metric('shortages_total', { consumer: '_GATEWAY', resource: 'bytes' })).toBeGreaterThan(0);
  expect(await gw.metric('tasks_finished_total')).toBe(0);
});
