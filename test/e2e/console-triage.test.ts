import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { API_KEY_SECURITY, scriptedAgent, sdkAgent, sdkClient } from '../support/agents.js';
import { hasChromium, openConsole, shows, startBrowser, textsOf } from '../support/browser.js';
import { gatewayProcess } from '../support/gateway.js';
import { collect, rpc, sendJson, server } from '../support/http.js';

const KEY = 'alice-secret-key-0123';
const PHONE = { viewport: { width: 375, height: 700 }, hasTouch: true, isMobile: true };
const message = { messageId: 'm', role: 'ROLE_USER', parts: [{ text: 'hello' }] };
const times = (count, action) => Promise.all(Array.from({ length: count }, action));

describe.skipIf(!hasChromium)('finding what is wrong in the console', () => {
  let [browser, site, config, failedTask] = [];

  const open = (fragment, options) => openConsole(browser, site, fragment, options);
  const isAt = (page, fragment) => expect.poll(() => page.evaluate('location.hash')).toBe(`#${fragment}`);
  const rowsOf = (page) => expect.poll(() => page.locator('.list .row').count());

  beforeAll(async () => {
    browser = await startBrowser();
    const echo = await sdkAgent();
    const erring = await scriptedAgent(({ json, response }) =>
      sendJson(response, { jsonrpc: '2.0', id: json.id, error: { code: -32603, message: 'Internal error' } }),
    );
    const everyone = { security: { requirements: [] } };
    config = {
      consumers: { alice: { apiKeys: [KEY] } },
      agents: {
        // The gateway has no credential with which to ask about its tasks, so they become unobserved.
        locked: { url: echo.url, security: API_KEY_SECURITY, upstreamAuth: 'forward', tasks: { stuckAfter: '300ms' } },
        busy: { url: echo.url, ...everyone },
        erring: { url: erring.url, ...everyone },
        failing: { url: echo.url, ...everyone },
      },
    };
    site = await gatewayProcess(config);
    const [busy, failing] = [await sdkClient(site.agentUrl('busy')), await sdkClient(site.agentUrl('failing'))];
    const alice = await sdkClient(site.agentUrl('locked'), { headers: { 'x-api-key': KEY } });
    await times(55, () => busy.send('hi'));
    await busy.send('ask');
    await times(2, () => alice.send('ask'));
    await times(9, () => rpc(site.agentUrl('locked'), 'SendMessage', { message }));
    await rpc(site.agentUrl('erring'), 'SendMessage', { message });
    await times(3, () => failing.send('fail'));
    [{ taskId: failedTask }] = await collect(failing.stream('fail'));
    await vi.waitUntil(async () => (await site.admin('/api/fleet')).tasks.unobserved === 2, { timeout: 40_000 });
  }, 180_000);

  test('the first screen names the failing agent, above one whose callers are refused, and sorts', async () => {
    const page = await open('/');
    await textsOf(page, '.notice').toEqual([expect.stringMatching(/^failing is degraded.*failed 4 of the 4 tasks/)]);
    await textsOf(page, '.agents .name').toEqual(['failing', 'erring', 'locked', 'busy']);
    await textsOf(page, '[data-label="Failed tasks"]').toEqual(['4', '0', '0', '0']);
    await textsOf(page, '[data-label="Failed calls"]').toEqual(['0', '1', '0', '0']);
    await textsOf(page, '[data-label="Refused"]').toEqual(['0', '0', '9', '0']);
    const firstRow = await page.locator('.agents .name').first().boundingBox();
    expect(firstRow.y + firstRow.height).toBeLessThan(page.viewportSize().height);

    await page.getByRole('link', { name: 'Agent', exact: true }).click();
    await textsOf(page, '.agents .name').toEqual(['busy', 'erring', 'failing', 'locked']);
    await page.locator('[aria-sort=ascending] a').click();
    await textsOf(page, '.agents .name').toEqual(['locked', 'failing', 'erring', 'busy']);
  });

  test.each(['/', '/agents/locked'])('every count at %s equals the list behind its link', async (fragment) => {
    const page = await open(fragment);
    await shows(page, fragment === '/' ? 'Protocol and auth' : 'Callers');
    const links = await page
      .locator('a.count, .map [aria-label=callers] a')
      .evaluateAll((all) => all.map((link) => [link.hash, Number(link.textContent.match(/\d+/)[0])]));
    expect(links.length).toBeGreaterThan(4);
    for (const [hash, count] of links) {
      const { tasks, calls } = await site.admin(`/api${hash.slice(1)}&limit=500`);
      expect((tasks ?? calls).length, hash).toBe(count);
    }
    await page.getByRole('link', { name: '2 unobserved' }).click();
    await textsOf(page, '.tasks .status').toEqual(Array(2).fill('Input requiredUnobserved'));
  });

  test('a failed task is never shown beside "OK", or a size that reads as a status', async () => {
    const page = await open('/calls?agent=failing');
    await textsOf(page, '.calls .badge.bad').toEqual(Array(4).fill('Task failed'));
    await page.goto(`${site.adminUrl}/#/tasks/failing/${failedTask}`);
    await textsOf(page, '.timeline .event p').toContain('Status · Failed');
  });

  test.each([
    ['Back', (page) => page.goBack()],
    ['"← Tasks"', (page) => page.getByRole('link', { name: '← Tasks' }).click()],
  ])('%s from a task keeps the filters, the scroll position and the row', async (_name, goBack) => {
    const page = await open('/tasks?agent=busy&state=completed', { viewport: { width: 1280, height: 500 } });
    const row = page.locator('.row').nth(20);
    await row.scrollIntoViewIfNeeded();
    const before = [await page.evaluate('scrollY'), await row.locator('code').textContent()];
    expect(before[0]).toBeGreaterThan(200);
    await row.locator('.status').click();
    await shows(page, 'Timeline');
    await goBack(page);
    await isAt(page, '/tasks?agent=busy&state=completed');
    await expect.poll(() => page.evaluate('[scrollY, document.activeElement.textContent]')).toEqual(before);
  });

  test('pages lead back one at a time', async () => {
    const page = await open('/tasks?agent=busy');
    await rowsOf(page).toBe(25);
    const pages = [];
    for (const _older of [1, 2]) {
      pages.push(await page.locator('.row code').allTextContents());
      await page.getByRole('link', { name: 'Older' }).click();
      await textsOf(page, '.row code').not.toEqual(pages.at(-1));
    }
    await rowsOf(page).toBe(6);
    for (const ids of pages.reverse()) {
      await page.getByRole('link', { name: 'Newer' }).click();
      await textsOf(page, '.row code').toEqual(ids);
    }
  });

  test('typing a caller makes one history entry, and Esc leaves the field and its filter alike', async () => {
    const page = await open('/tasks?open=true');
    const field = page.getByLabel('Caller', { exact: true });
    await field.pressSequentially('al');
    await isAt(page, '/tasks?open=true&caller=al');
    await page.keyboard.type('ice');
    await page.keyboard.press('Escape');
    await isAt(page, '/tasks?open=true&caller=alice');
    await textsOf(page, '.row .caller').toEqual(['alice', 'alice']);
    expect(await field.inputValue()).toBe('alice');
    await page.goBack();
    await isAt(page, '/tasks?open=true');
    await rowsOf(page).toBe(3);
    expect(await field.inputValue()).toBe('');
    await field.fill('(anonymous)');
    await textsOf(page, '.row .caller').toEqual(['(anonymous)']);
  });

  test('a view that is opened while paused has true times', async () => {
    const page = await open('/calls');
    await page.getByRole('button', { name: 'Live' }).click();
    await shows(page, 'Paused');
    const { taskId } = await (await sdkClient(site.agentUrl('busy'))).send('ask');
    await page.keyboard.press('2');
    await textsOf(page, `.row:has-text("${taskId}") .number:not(.last)`).toEqual([expect.stringMatching(/^[1-9]/)]);
  });

  test('whatever can be tapped on a phone is 44 px high', async () => {
    const page = await open('/', PHONE);
    const views = { '/': '.agents', '/agents/locked': '.cards', '/tasks': '.tasks', '/calls?outcome=errors': '.calls' };
    for (const [fragment, part] of [...Object.entries(views), [`/tasks/failing/${failedTask}`, '.timeline']]) {
      await page.goto(`${site.adminUrl}/#${fragment}`);
      await page.locator(part).waitFor();
      if (part === '.calls') await page.locator('.disclosure').first().tap();
      const small = await page
        .locator(':is(a, button, select, label, [type=search]):visible')
        .evaluateAll((all) => all.filter((one) => one.getBoundingClientRect().height < 44).map((one) => one.outerHTML));
      expect(small, fragment).toEqual([]);
      expect(await page.evaluate('document.documentElement.scrollWidth'), fragment).toBe(375);
    }
    await page.goto(site.adminUrl);
    await page.getByLabel('Sort').selectOption('By refused');
    await textsOf(page, '.agents tr:first-child .name').toEqual(['locked']);
  });

  test('totals equal their rows on every refresh, and a flood of calls has its whole count on its list', async () => {
    const own = await gatewayProcess({ consumers: config.consumers, agents: { locked: config.agents.locked } });
    const page = await openConsole(browser, own, '/');
    await shows(page, 'Protocol and auth');
    await page.evaluate(() => {
      const texts = ['[aria-label="Call rate"] a.count', '[data-label="Calls"] a'];
      window.seen = [];
      const note = () => window.seen.push(texts.map((text) => document.querySelector(text)?.textContent.split(' ')[0]));
      new MutationObserver(note).observe(document.body, { subtree: true, childList: true, characterData: true });
    });
    await times(10, async () => {
      for (let nth = 0; nth < 110; nth++) await (await rpc(own.agentUrl('locked'), 'SendMessage', { message })).text();
    });
    await textsOf(page, '[data-label="Refused"]').toEqual(['1,100']);
    const seen = await page.evaluate('seen');
    expect(seen).toContainEqual(['1,100', '1,100']);
    expect(seen.filter(([total, row]) => total !== row)).toEqual([]);
    await page.locator('[data-label="Refused"] a').click();
    await textsOf(page, '.total').toEqual([expect.stringMatching(/^1,100 calls, of which the latest 900 are kept/)]);
  });

  test('an agent that errs, fails its sends, hangs or has no card is down, and the first screen says why', async () => {
    const answer = ({ json, response }, code) =>
      sendJson(response, { jsonrpc: '2.0', id: json.id, error: { code, message: 'No' } });
    const urlOf = async (starting) => (await starting).url;
    const agents = {
      sound: { url: config.agents.busy.url },
      erring: { url: await urlOf(scriptedAgent((call) => answer(call, -32603), {}, { takesProbes: true })) },
      modelless: { url: await urlOf(scriptedAgent((call) => answer(call, -32603))) },
      hanging: {
        url: await urlOf(scriptedAgent(() => {}, {}, { takesProbes: true })),
        timeouts: { connect: '1s', response: '300ms' },
      },
      cardless: { url: await urlOf(server((_request, response) => sendJson(response, {}, 404))) },
    };
    const own = await gatewayProcess({ agents });
    await Promise.all(
      Object.keys(agents).map((name) => times(5, () => rpc(own.agentUrl(name), 'SendMessage', { message }))),
    );
    const page = await openConsole(browser, own, '/');
    await textsOf(page, '.notice').toEqual([
      expect.stringMatching(/^erring is down.*a probe was answered with error -32603/),
      expect.stringMatching(/^modelless is down.*5 sends in a row/),
      expect.stringMatching(/^hanging is down.*calls hang/),
      expect.stringMatching(/^cardless is down.*card/),
    ]);
    await textsOf(page, '.agents .status .badge').toEqual(['Down', 'Down', 'Down', 'Down', 'Up']);
    await textsOf(page, '[data-label="Failed calls"]').toEqual(['5', '5', '5', '5', '0']);
  });

  test('a stale config is shown until it is mended', async () => {
    const page = await open('/tasks');
    expect(await site.reload({ ...config, maxBodySiz: '1MiB' })).toBe(false);
    await textsOf(page, '.notice').toEqual([expect.stringMatching(/^The config is stale.*maxBodySiz/s)]);
    expect(await site.reload({ ...config, store: { path: 'elsewhere' } })).toBe(true);
    await textsOf(page, '.notice').toEqual([
      expect.stringContaining('Restart the gateway to apply the change to store'),
    ]);
    await site.reload(config);
    await textsOf(page, '.notice').toEqual([]);
  });

  test('a frozen gateway is noticed before any request to it times out', async () => {
    const page = await open('/');
    await page.addInitScript('AbortSignal.timeout = () => new AbortController().signal');
    await page.reload();
    await shows(page, 'Who calls whom');
    site.signal('SIGSTOP');
    onTestFinished(() => site.signal('SIGCONT'));
    await shows(page, 'The gateway does not answer');
    site.signal('SIGCONT');
    await page.getByRole('button', { name: 'Live' }).waitFor();
  });
});
