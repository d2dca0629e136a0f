import { expect, test } from 'vitest';
import { hasChromium, openConsole, shows, startBrowser, textsOf } from '../../support/browser.js';
import { gatewayProcess } from '../../support/gateway.js';
import { mirrorAgent } from '../auth/setup.js';
import { holding, keyFor, withTeams } from './setup.js';

test.skipIf(!hasChromium)(
  "the console leads to a source's mistakes, and shows each key's last use",
  async () => {
    const { url } = await mirrorAgent();
    const expires = new Date(Date.now() + 86_400_000).toISOString();
    const consumers = {
      app: {
        apiKeys: [
          { key: keyFor('app'), expires },
          { key: keyFor('old'), disabled: true },
        ],
      },
    };
    const files = {
      red: { agents: { a: { url, maintainer: 'insights' } }, consumers },
      blue: { agents: { '<b>': { url } } },
    };
    const gw = await withTeams(files, { consumers: {} }, gatewayProcess);
    await gw.ask('a', holding('app'));

    const page = await openConsole(await startBrowser(), gw, '/agents/a', { viewport: { width: 1280, height: 800 } });
    await shows(page, 'insights');
    await page.getByRole('link', { name: 'See the mistakes' }).click();
    await shows(page, 'teams/blue.yaml:2: agents.<b>: choose a name');
    await textsOf(page, '.keys .status').toEqual(['Expires soon', 'Disabled']);
    await textsOf(page, '.keys .last').toEqual([expect.stringMatching(/just now|ago/), 'No use seen']);
    await page.setViewportSize({ width: 375, height: 800 });
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(375);
  },
  150_000,
);
