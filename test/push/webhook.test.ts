import { expect, it } from 'vitest';
import { counted, EMPTY_QUEUE, queueProblem } from '../../src/push/webhook.js';

const bounds = { maxQueued: 2, maxQueueSize: 80_000 };
const working = { size: 100, state: 'working' };
const ended = { size: 100, state: 'completed' };
const asking = { size: 100, state: 'input_required' };
const large = { size: 20_000 };

it.each([
  ['below every bound', { waiting: [working] }, working, 0, undefined],
  ['at maxQueued', { waiting: [working, working] }, working, 0, 'maxQueued'],
  ["the task's ending, at maxQueued", { waiting: [working, working] }, ended, 0, undefined],
  ['a second ending, at maxQueued', { waiting: [working, ended] }, ended, 0, 'maxQueued'],
  ['a question for the caller, at maxQueued', { waiting: [working, working] }, asking, 0, undefined],
  ['a second question, at maxQueued', { waiting: [working, asking] }, asking, 0, 'maxQueued'],
  ['the ending, behind a question', { waiting: [working, working, asking] }, ended, 0, undefined],
  ["beyond one webhook's share", { waiting: [working] }, large, 0, 'maxQueueSize'],
  ['the same, with nothing waiting', { waiting: [] }, large, 0, undefined],
  ['a failing webhook, with half in use', { waiting: [working], problem: '503' }, working, 40_000, 'maxQueueSize'],
  ['a sound webhook, with half in use', { waiting: [working] }, working, 40_000, undefined],
  ['anything, with all in use', { waiting: [] }, ended, 80_000, 'maxQueueSize'],
])('%s', (_, { waiting, problem }, notification, backlog, key) => {
  const webhook = { problem, queue: waiting.reduce((queue, entry) => counted(queue, entry, 1), EMPTY_QUEUE) };
  expect(queueProblem(webhook, notification, backlog, bounds)).toEqual(key && expect.stringContaining(`push.${key}`));
});
