import { expect, test } from 'vitest';
import { hasChromium, openConsole, startBrowser, textsOf } from '../../support/browser.js';
import { gatewayProcess } from '../../support/gateway.js';
import { MiB, twoAgents } from './setup.js';

test.skipIf(!hasChromium)('the console shows who is held back, and why', async () => {
  const { gw, send } = await twoAgents({ overload: { maxBufferedBytes: '1MiB' } }, {}, gatewayProcess);
  const page = await openConsole(await startBrowser(), gw, '/');
  expect((await send('mallory', 'shared', 'x'.repeat(MiB))).verdict).toBe('OVERLOADED');
  await textsOf(page, '.held-back td').toEqual([
    'mallory',
    'shared',
    'Refused',
    expect.stringMatching(/^Buffers: the caller holds .* of 1\.0 MiB in overload\.maxBufferedBytes$/),
    expect.stringMatching(/now|ago/),
    '×1',
  ]);
});
