import { beforeAll, describe, expect, test, vi } from 'vitest';
import { startFleet } from '../../../examples/fleet.js';
import { hasChromium, openConsole, shows, startBrowser, textsOf } from '../../support/browser.js';
import { cleanUp } from '../../support/cleanup.js';
import { gatewayProcess } from '../../support/gateway.js';
import { LOCAL_OPERATOR } from '../operator/support.js';

describe.skipIf(!hasChromium)("the demo's trees in the console", () => {
  let [browser, site, research] = [];
  const columnOf = (page, nth) => textsOf(page, `.waterfall li > :nth-child(${nth})`);

  beforeAll(async () => {
    const fleet = await startFleet({ pace: 20 });
    cleanUp(fleet.stop);
    [browser, site] = await Promise.all([
      startBrowser(),
      gatewayProcess(({ url }) => ({ ...fleet.config(url), ...LOCAL_OPERATOR })),
    ]);
    research = await fleet.client(site.url, 'research', 'analyst');
  }, 180_000);

  test('lead from a failed root to the leaf that failed first, and show on the map', async () => {
    const { taskId } = await research.send('A field trip to Lisbon and Krakatoa');
    const page = await openConsole(browser, site, `/tasks/research/${taskId}`);
    await textsOf(page, '.waterfall a').toEqual(['research', 'travel', 'weather', 'weather']);
    await columnOf(page, 2).toEqual(expect.arrayContaining(['Failed', 'Completed', 'FailedFailed first']));
    await columnOf(page, 5).toEqual(expect.arrayContaining(['2,780 tokens', '850 tokens', '165 tokens', '128 tokens']));
    const widthOf = async (nth) => (await page.locator('.waterfall .track span').nth(nth).boundingBox()).width;
    expect(await widthOf(0)).toBeGreaterThan(await widthOf(3));

    await page.getByRole('link', { name: 'Open the failed task on weather' }).click();
    await shows(page, 'The weather station is under ash.');

    await page.goto(`${site.adminUrl}/#/`);
    const map = '[aria-label="Agents calling agents"]';
    await textsOf(page, `${map} [aria-label=callers] .clip`).toEqual(['research', 'travel']);
    await textsOf(page, `${map} [aria-label=agents] .clip`).toEqual(['weather', 'travel']);
  });

  test('can be canceled from the root while they run', async () => {
    const { taskId } = await research.send('A field trip to Jupiter', { wait: false });
    const isRunning = ({ tree }) => tree.filter(({ task }) => task?.state === 'working').length === 3;
    await vi.waitUntil(async () => isRunning(await site.admin(`/api/tasks/research/${taskId}`)), { timeout: 40_000 });
    const page = await openConsole(browser, site, `/tasks/research/${taskId}`);
    await columnOf(page, 2).toEqual(['Working', 'Working', 'Working']);

    await page.getByRole('button', { name: 'Cancel tree' }).click();
    await page.getByRole('dialog').getByRole('button', { name: 'Cancel tree' }).click();
    await textsOf(page, '[aria-label=Results] .badge').toEqual(['Canceled', 'Canceled', 'Canceled']);
    await columnOf(page, 2).toEqual(['Canceled', 'Canceled', 'Canceled']);
    expect((await research.get(taskId)).state).toBe('canceled');
  });
});
