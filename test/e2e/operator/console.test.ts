import { beforeAll, describe, expect, test } from 'vitest';
import { sdkAgent, sdkClient } from '../../support/agents.js';
import { hasChromium, openConsole, shows, startBrowser, textsOf } from '../../support/browser.js';
import { as, consumersNamed } from '../../support/fleet.js';
import { gatewayProcess } from '../../support/gateway.js';
import { server } from '../../support/http.js';
import { audited, LOCAL_OPERATOR } from './support.js';

describe.skipIf(!hasChromium)('in a browser', () => {
  let [browser, agent, site, config, id] = [];

  beforeAll(async () => {
    [browser, agent] = await Promise.all([startBrowser(), sdkAgent()]);
    config = { ...LOCAL_OPERATOR, consumers: consumersNamed('ann'), agents: { echo: { url: agent.url } } };
    site = await gatewayProcess(config);
    id = (await (await sdkClient(site.agentUrl('echo'), as('ann'))).send('hold', { wait: false })).taskId;
  });

  async function confirm(page, name, fields = {}) {
    await page.getByRole('button', { name, exact: true }).click();
    for (const [label, text] of Object.entries(fields)) await page.getByRole('textbox', { name: label }).fill(text);
    await page.getByRole('dialog').getByRole('button', { name }).click();
  }

  test('a page of another origin can trigger no action on an open loopback listener', async () => {
    const other = await server((_request, response) =>
      response.writeHead(200, { 'content-type': 'text/html' }).end('<p>'),
    );
    const page = await browser.newPage();
    const target = `${site.adminUrl}/api/tasks/echo/${id}/cancel`;
    // The first is the same site as the listener, and the second is not.
    for (const origin of [other.url, other.url.replace('127.0.0.1', 'localhost')]) {
      await page.goto(origin);
      await page.evaluate(async (url) => {
        const json = { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{}' };
        const blob = new Blob(['{}'], { type: 'application/json' });
        const tries = [json, { ...json, mode: 'no-cors' }, { method: 'POST', mode: 'no-cors', body: blob }];
        await Promise.allSettled(tries.map((init) => fetch(url, init)));
      }, target);
      const answered = page.waitForResponse(
        (response) => response.request().isNavigationRequest() && response.url() === target,
      );
      await page.evaluate((action) => {
        const form = Object.assign(document.createElement('form'), { action, method: 'POST', enctype: 'text/plain' });
        form.append(Object.assign(document.createElement('input'), { name: '{"note":"', value: '"}' }));
        document.body.appendChild(form).submit();
      }, target);
      expect((await answered).status()).toBe(403);
      await page.waitForURL(target);
    }
    await page.close();
    expect([agent.canceled, await audited(site)]).toEqual([[], []]);
  });

  test('an operator cancels, blocks and drains, undoes it, and finds it all in the audit log', async () => {
    const page = await openConsole(browser, site, `/tasks/echo/${id}`);
    await confirm(page, 'Cancel task', { Note: '<b>stuck</b>' });
    await textsOf(page, 'dialog .badge').toEqual(['Canceled']);
    expect(agent.canceled).toEqual([id]);
    await page.keyboard.press('Escape');
    await confirm(page, 'Block caller');
    await page.getByRole('link', { name: 'echo', exact: true }).first().click();
    await confirm(page, 'Drain');
    await shows(page, 'Draining');

    await page.getByRole('link', { name: 'Actions' }).click();
    await page.getByRole('button', { name: 'Unblock' }).waitFor();
    await confirm(page, 'Unblock');
    await shows(page, 'Nobody is blocked');
    await confirm(page, 'Restore');
    await shows(page, 'No replica is drained');
    await textsOf(page, '.audit .first').toEqual(['Restore', 'Unblock', 'Drain', 'Block', 'Cancel task<b>stuck</b>']);
    await confirm(page, 'Block a caller', { Caller: 'typo' });
    await shows(page, 'The config has no such caller');
  });

  test('a reader is shown no button', async () => {
    await site.reload({ ...config, admin: { token: 'a-token-for-readers' } });
    const page = await openConsole(browser, site, '/actions', {
      httpCredentials: { username: 'me', password: 'a-token-for-readers' },
    });
    await shows(page, 'may only read');
    expect(await page.locator('main button').count()).toBe(0);
  });
});
