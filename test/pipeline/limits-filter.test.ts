import { expect, test, vi } from 'vitest';
import { limitsFilter } from '../../src/pipeline/filters/limits.js';

test('a call that is refused before the store has answered gives back its stream slot and its count', async () => {
  const admission = { release: vi.fn(), refund: vi.fn() };
  const route = { agent: { limits: { admit: async () => admission } } };
  const filter = limitsFilter({ route, call: { method: 'SendStreamingMessage' }, identity: {}, info: {} });
  const admitting = filter.onAdmit();
  filter.onFinish(false, false);
  await admitting;
  expect(admission.release).toHaveBeenCalledOnce();
  expect(admission.refund).toHaveBeenCalledOnce();
});
