import { once } from 'node:events';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { travel } from '../../examples/agents/travel.js';
import { keyOf } from '../../examples/fleet.js';
import { plainCard, scriptedAgent, sdkAgent, sdkClient } from '../support/agents.js';
import { hasChromium, openConsole, shows, startBrowser, textsOf } from '../support/browser.js';
import { gateway, gatewayProcess } from '../support/gateway.js';
import { collect, rpc, server } from '../support/http.js';
import { collector } from '../support/otlp.js';
import { hasRedis, startRedis } from '../support/redis.js';

const TOKEN = 'operator-token';
const MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script><b>&amp;</b>';
const message = { messageId: 'm', role: 'ROLE_USER', parts: [{ text: 'hello' }] };

describe.skipIf(!hasChromium)('the console in a browser', () => {
  const work = new EventTarget();
  let [browser, site, echo] = [];

  const open = (fragment, { at = site, ...options } = {}) =>
    openConsole(browser, at, fragment, { httpCredentials: { username: '', password: TOKEN }, ...options });

  beforeAll(async () => {
    browser = await startBrowser();
    // The demo's travel agent, which here works until the test lets it go on.
    const demo = await sdkAgent(travel({ pause: () => once(work, 'done'), ask: async () => ({ text: 'Sunny.' }) }));
    echo = await sdkAgent();
    const marked = await scriptedAgent(
      ({ result }) => result({ task: { id: MARKUP, contextId: MARKUP, status: { state: 'TASK_STATE_COMPLETED' } } }),
      (url) => ({
        ...plainCard(url),
        name: MARKUP,
        description: MARKUP,
        skills: [{ id: 's', name: MARKUP, description: MARKUP, tags: [MARKUP] }],
      }),
    );
    const spans = await collector();
    site = await gatewayProcess(({ url }) => ({
      admin: { token: TOKEN, traceUrl: 'http://localhost:16686/trace/{traceId}' },
      tracing: { endpoint: spans.url },
      consumers: { 'booking-app': { apiKeys: [keyOf('booking-app')] } },
      agents: {
        travel: { url: demo.url },
        marked: { url: marked.url, security: { requirements: [] } },
        echo: {
          url: echo.url,
          security: { requirements: [] },
          push: { mode: 'relay', allowPrivate: true, callbackUrl: url },
        },
      },
    }));
  }, 180_000);

  test('follows a demo task live from working through input-required to completed', async () => {
    const page = await open('/tasks?agent=travel');
    let loads = 0;
    page.on('load', () => loads++);
    await shows(page, 'No task matches');

    const client = await sdkClient(site.agentUrl('travel'), { headers: { 'x-api-key': keyOf('booking-app') } });
    const firstTurn = collect(client.stream('A trip to Osaka'));
    await page.getByRole('cell', { name: 'Working' }).click();
    await textsOf(page, '.headline .badge').toEqual(['Working']);

    work.dispatchEvent(new Event('done'));
    const [{ taskId }] = await firstTurn;
    await textsOf(page, '.headline .badge').toEqual(['Input required']);
    expect(page.url()).toContain(`#/tasks/travel/${taskId}`);

    const secondTurn = collect(client.stream('4 to 9 May', { taskId }));
    await textsOf(page, '.headline .badge').toEqual(['Working']);
    work.dispatchEvent(new Event('done'));
    await secondTurn;
    await textsOf(page, '.headline .badge').toEqual(['Completed']);

    await textsOf(page, '.step strong').toEqual(['Submitted', 'Working', 'Input required', 'Working', 'Completed']);
    await textsOf(page, '.timeline .call [data-row]').toEqual(['SendStreamingMessage', 'SendStreamingMessage']);
    await shows(page, /Input required\s*for [\d.]+ m?s$/);
    await shows(page, /Artifact · itinerary/);
    const trace = page.getByRole('region', { name: 'Traces' }).getByRole('link').first();
    expect(await trace.getAttribute('href')).toMatch(/^http:\/\/localhost:16686\/trace\/[\da-f]{32}$/);
    expect(loads).toBe(0);
  });

  test('shows a card, a task and a caller full of markup as text', async () => {
    await rpc(site.agentUrl('marked'), 'SendMessage', { message }, { headers: { 'user-agent': MARKUP } });
    const page = await open('/', { viewport: { width: 360, height: 700 } });
    async function isTextIn(selector) {
      await textsOf(page, selector).toContainEqual(expect.stringContaining(MARKUP));
      expect(await page.locator('main :is(img, script, b)').count()).toBe(0);
      expect(await page.evaluate('document.documentElement.scrollWidth')).toBeLessThanOrEqual(360);
    }
    await isTextIn('.agents .sub');

    await page.getByRole('link', { name: 'marked', exact: true }).click();
    for (const selector of ['.lead', '.items strong', '.items .sub', '.items .tag']) await isTextIn(selector);
    await textsOf(page, '.cards pre').toEqual(Array(2).fill(expect.stringContaining(JSON.stringify(MARKUP))));
    await textsOf(page, '.cards ins').toContain(`"url": "${site.agentUrl('marked')}",`);
    await textsOf(page, '.cards del').toContainEqual(expect.stringContaining('/rpc'));

    await page.getByRole('link', { name: 'View tasks' }).click();
    await page.getByRole('link', { name: MARKUP }).click();
    await isTextIn('.snippet');
    await page.getByRole('link', { name: 'SendMessage' }).click();
    await isTextIn('.call-details');
  });

  test('has a policy under which no string becomes markup', async () => {
    const page = await browser.newPage({ httpCredentials: { username: '', password: TOKEN } });
    onTestFinished(() => page.close());
    const policy = (await page.goto(site.adminUrl)).headers()['content-security-policy'];
    expect(policy).toContain("default-src 'none'");
    expect(policy).not.toMatch(/unsafe|http|\*/);
    await expect(page.evaluate('document.body.innerHTML = "<b>bold</b>"')).rejects.toThrow(/TrustedHTML/);
  });

  test('answers "why did my client get 401?" by keyboard alone', async () => {
    await rpc(site.agentUrl('travel'), 'SendMessage', { message });
    const page = await open('/');
    await shows(page, 'Who calls whom');
    // On a slow machine, and with no wait for the view: each key must find the page as the key before it left it.
    await (await page.context().newCDPSession(page)).send('Emulation.setCPUThrottlingRate', { rate: 4 });
    await page.keyboard.type('3/401');
    await page.waitForURL(/#\/calls\?search=401$/);
    await textsOf(page, '.calls .badge').toEqual(['401 Unauthenticated']);
    await shows(page, 'This call needs an API key in the X-API-Key header');
    for (const key of ['Escape', 'j', 'Enter']) await page.keyboard.press(key);
    await shows(page, 'a2a-gateway keys new CONSUMER');
    await page.getByRole('button', { name: 'Held' }).waitFor();

    await page.reload();
    await expect.poll(() => page.getByRole('searchbox').first().inputValue()).toBe('401');
  });

  test("shows a task's deliveries, and what holds one up", async () => {
    let status = 503;
    const webhook = await server((_request, response) => response.writeHead(status).end());
    const { taskId } = await (await sdkClient(site.agentUrl('echo'))).send('hi', { push: { url: webhook.url } });
    const page = await open(`/tasks/echo/${taskId}`);
    await textsOf(page, '.delivery p').toContainEqual(expect.stringMatching(/Retrying.*503/));
    status = 204;
    await textsOf(page, '.delivery p').toContain(`Completed → ${webhook.url}Delivered`);
  });

  test("follows the system's theme until another is picked", async () => {
    const page = await open('/', { colorScheme: 'dark' });
    const background = () =>
      expect.poll(() => page.evaluate('getComputedStyle(document.documentElement).backgroundColor'));
    await background().toBe('rgb(14, 16, 21)');
    await page.getByTitle('Switch between light and dark').click();
    await page.reload();
    await background().toBe('rgb(246, 247, 249)');
  });

  test.skipIf(!hasRedis)(
    'with two gateways on one Redis, says whose figures are whose, and shows each outage',
    async () => {
      const store = await startRedis();
      const config = { store: { redis: store.url }, agents: { echo: { url: echo.url } } };
      const [shared, other] = await Promise.all([gatewayProcess(config), gateway(config)]);
      const page = await open('/', { at: shared });
      await shows(page, 'No calls in the last five minutes');
      await textsOf(page, '.figure .tag').toEqual(['All gateways', ...Array(3).fill('This process'), 'All gateways']);
      await textsOf(page, '.snippet code').toEqual([shared.agentUrl('echo')]);
      const [here, there] = [await sdkClient(shared.agentUrl('echo')), await sdkClient(other.agentUrl('echo'))];
      const { taskId } = await here.send('ask');
      await there.send('ask');
      await there.send('fail');
      await textsOf(page, '[aria-label="Open tasks"] .shares li').toEqual(['Input required2']);
      await textsOf(page, '[data-label="Failed tasks"]').toEqual(['1']);
      await textsOf(page, '[data-label="Calls"]').toEqual(['1']);
      await textsOf(page, '[aria-label="Call rate"] .axis span').toEqual([
        expect.stringMatching(/^[1-4] min ago/),
        'now',
      ]);

      await page.getByRole('link', { name: 'Input required' }).click();
      await textsOf(page, '.tasks .badge').toEqual(['Input required', 'Input required']);
      await page.getByRole('link', { name: taskId }).click();
      await there.send('answer', { taskId });
      await textsOf(page, '.headline .badge').toEqual(['Completed']);
      await textsOf(page, '.timeline .call [data-row]').toEqual(['SendMessage']);
      await page.keyboard.press('1');

      await store.kill();
      await shows(page, 'The store cannot be read');
      await textsOf(page, '.agents .badge').toEqual(['Up', 'Public']);
      await page.keyboard.press('2');
      await shows(page, 'Run a2a-gateway doctor to test it');
      await shared.stop('SIGKILL');
      await shows(page, 'The gateway does not answer');
    },
  );
});
