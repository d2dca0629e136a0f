import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, it } from 'vitest';
import { hasChromium, openConsole, shows, startBrowser, textsOf } from '../../support/browser.js';
import { answerTo, as, consumersNamed, saying } from '../../support/fleet.js';
import { gatewayProcess } from '../../support/gateway.js';
import { collector } from '../../support/otlp.js';
import { AT_ONCE, scopingAgent } from './scoping-agent.js';
import { KEY_CARD } from './support.js';

const eventually = (read) => expect.poll(read, { timeout: 20_000 });
let [agent, gw, traces] = [];

beforeAll(async () => {
  [agent, traces] = [await scopingAgent(['x-a2a-gateway-caller', 'x-user-id'], KEY_CARD), await collector()];
  const { url } = agent;
  gw = await gatewayProcess({
    tracing: { endpoint: traces.url },
    consumers: consumersNamed('alice'),
    agents: {
      plain: { url },
      keeps: { url, recordContent: 'failures', tasks: { followUp: '100ms' } },
      forwards: { url, upstreamAuth: 'declared' },
    },
  });
}, 180_000);

const send = (name, params) =>
  answerTo(gw.agentUrl(name), 'SendMessage', params, { headers: { ...as('alice').headers, 'x-user-id': 'ann' } });

async function run(name, id, state, reason) {
  const reply = send(name, saying(id));
  await eventually(() => agent.tasks.has(id)).toBe(true);
  agent.finish(id, state, reason);
  await reply;
  return traces.span(({ attributes }) => attributes['a2a.task.id'] === id);
}

const questions = (id) => agent.calls().filter(({ body }) => body.includes('GetTask') && body.includes(id)).length;

function everythingKept() {
  const folder = join(gw.folder, 'store');
  const files = readdirSync(folder).filter((name) => name === 'data.mdb');
  expect(files).toHaveLength(1);
  return readFileSync(join(folder, files[0]), 'latin1') + JSON.stringify([traces.spans, gw.logs]);
}

describe("a failed task's reason", () => {
  it.each(['FAILED', 'REJECTED'])(
    'is fetched as its owner when the operator asks, and kept nowhere: %s',
    async (state) => {
      const [id, reason] = [`plain-${state}`, `Quota of ${state} is used up`];
      await run('plain', id, state, reason);
      expect(await gw.admin(`/api/tasks/plain/${id}?reason=stored`)).not.toHaveProperty('reason');
      expect(questions(id)).toBe(0);
      expect(await gw.admin(`/api/tasks/plain/${id}`)).toMatchObject({ reason });
      expect(everythingKept()).not.toContain(reason);
      agent.forget(id);
      expect(await gw.admin(`/api/tasks/plain/${id}`)).toMatchObject({ noReason: expect.stringMatching(/no longer/) });
    },
  );

  it('is all that recordContent: failures keeps, on the task and its span', async () => {
    const failed = await run('keeps', 'kept', 'FAILED', 'The model timed out');
    const fine = await run('keeps', 'fine', 'COMPLETED', 'A private answer');
    agent.forget('kept');
    expect(await gw.admin('/api/tasks/keeps/kept')).toMatchObject({ reason: 'The model timed out' });
    expect(failed.attributes['a2a_gateway.task.reason']).toBe('The model timed out');
    expect(Object.keys({ ...failed.attributes, ...fine.attributes }).filter((key) => /content/.test(key))).toEqual([]);
    expect(everythingKept()).not.toContain('A private answer');
  });

  it('is kept from a follow-up too, cut to size', async () => {
    await send('keeps', { ...saying('silent'), ...AT_ONCE });
    agent.finish('silent', 'FAILED', 'x'.repeat(5000));
    await eventually(async () => (await gw.admin('/api/tasks/keeps/silent?reason=stored')).reason).toBe(
      'x'.repeat(1024),
    );
  });

  it("is not asked for where the agent wants its caller's credential", async () => {
    await run('forwards', 'guarded', 'FAILED', 'Hidden');
    expect((await gw.admin('/api/tasks/forwards/guarded')).noReason).toMatch(/cannot ask.*recordContent: failures/);
    expect(questions('guarded')).toBe(0);
  });
});

it.skipIf(!hasChromium)(
  'the console shows a running blocking send, and then why its task failed',
  async () => {
    const reason = '<img src=x onerror="document.title=1"> `no` model';
    const page = await openConsole(await startBrowser(), gw, '/tasks?agent=plain&open=true');
    const reply = send('plain', saying('watched'));
    await page.getByRole('link', { name: 'Blocking send' }).click();
    await shows(page, 'This is a blocking send');
    await textsOf(page, '.headline .badge').toEqual(['Working']);
    agent.finish('watched', 'FAILED', reason);
    await reply;
    await shows(page, /This blocking send has ended/);

    agent.isFailing = true;
    await page.goto(`${gw.adminUrl}/#/tasks/plain/watched`);
    await shows(page, /The agent could not be asked/);
    agent.isFailing = false;
    await page.getByRole('button', { name: 'Ask again' }).click();
    await textsOf(page, '.notice .reason').toEqual([reason]);
    for (const _ of [1, 2]) await page.waitForResponse(/reason=none/);
    expect(questions('watched')).toBe(2);
  },
  180_000,
);
