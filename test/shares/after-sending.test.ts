import { expect, test } from 'vitest';
import { REASONS, Refusal } from '../../src/model/refusal.js';
import { afterSending } from '../../src/pipeline/refuse.js';

const UNAVAILABLE = Object.keys(REASONS).filter((reason) => [429, 500, 503].includes(REASONS[reason][0]));

test.each(UNAVAILABLE)(
  '%s after a forwarded send says that the agent may have acted, and a read may be retried',
  (reason) => {
    const refusal = new Refusal(reason, 'It failed. Try again shortly.', { headers: { 'retry-after': '1' } });
    const { message, headers } = afterSending(refusal, { method: 'SendMessage' });
    expect(message).toMatch(/may have acted/);
    expect(message).not.toMatch(/try again/i);
    expect(headers).toEqual({});
    expect(afterSending(refusal, { method: 'GetTask' })).toBe(refusal);
  },
);
