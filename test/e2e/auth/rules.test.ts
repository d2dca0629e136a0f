import { expect, test } from 'vitest';
import { API_KEY_SECURITY, sdkAgent, sdkClient } from '../../support/agents.js';
import { gateway } from '../../support/gateway.js';
import { scriptedIssuer } from '../../support/oidc.js';
import { bearer, CONSUMERS, guarded, keyOf, MISCONFIGURED, PUBLIC } from './setup.js';

const consumers = {
  ...CONSUMERS,
  alice: { ...CONSUMERS.alice, groups: ['finance'], team: 'payments' },
  root: { ...CONSUMERS.root, groups: ['ops'] },
};

/** `admitted(agent)` lists those of six callers whose send is let through. */
async function company(agents) {
  const [corp, partner] = [await scriptedIssuer(), await scriptedIssuer()];
  const issuers = {
    corp: { ...corp.settings, groupsClaim: 'realm_access.roles', teamClaim: 'department' },
    partner: partner.settings,
  };
  const gw = await guarded(agents, { consumers, issuers });
  const callers = {
    alice: keyOf('alice'),
    bob: keyOf('bob'),
    root: keyOf('root'),
    carol: bearer(await corp.token({ sub: 'carol', realm_access: { roles: ['finance'] }, level: 3 })),
    dave: bearer(await corp.token({ sub: 'dave', realm_access: { roles: ['ops'] }, department: 'payments', level: 1 })),
    // This issuer is not trusted for groups.
    eve: bearer(await partner.token({ sub: 'eve', groups: ['finance'], realm_access: { roles: ['finance'] } })),
  };
  async function admitted(agent, options) {
    const names = [];
    for (const [name, headers] of Object.entries(callers)) {
      const { text } = await gw.ask(agent, headers, options);
      if (!text.includes('"CALLER_NOT_ALLOWED"')) names.push(name);
    }
    return names.join(' ');
  }
  return { gw, callers, admitted };
}

test.each([
  [[{ group: 'finance' }], 'alice carol'],
  [[{ issuer: 'corp', group: 'finance' }], 'carol'],
  [[{ issuer: 'corp' }, 'bob'], 'bob carol dave'],
  [[{ team: 'payments' }], 'alice dave'],
  [[{ team: 'payments', group: 'ops' }, 'partner:eve'], 'dave eve'],
])('allow: %j admits %s', async (allow, expected) => {
  expect(await (await company({ a: { allow } })).admitted('a')).toBe(expected);
});

test('the operator is told the groups of a refused caller, or the setting that gave it none', async () => {
  const { gw, admitted } = await company({ a: { allow: [{ group: 'finance' }] } });
  await admitted('a');
  const details = async () => (await gw.admin('/api/calls')).calls.flatMap(({ detail }) => detail ?? []).sort();
  await expect
    .poll(details)
    .toEqual([
      'bob is not in agents.a.allow. It has no group from consumers.bob.groups.',
      'corp:dave is not in agents.a.allow. Its groups: corp:ops. Its team: payments.',
      'partner:eve is not in agents.a.allow. It has no group from issuers.partner.groupsClaim.',
      'root is not in agents.a.allow. Its groups: ops.',
    ]);
});

test.each([
  ['"corp:ops" in caller.groups', 'dave'],
  ['"ops" in caller.groups', 'root'],
  ['caller.team == "payments" && caller.issuer == ""', 'alice'],
  ['claims.level >= 2', 'carol'],
  ['!has(claims.level) || claims.level == 1', 'alice bob root dave eve'],
  ['claims.level', ''],
  ['agent == "a" && address == "127.0.0.1" && tenant == "" && caller.name == "partner:eve"', 'eve'],
])('require: %s admits "%s"', async (require, expected) => {
  expect(await (await company({ a: { require } })).admitted('a')).toBe(expected);
});

test('a rule sees one name for an operation in every version, and the console shows the rule that refused', async () => {
  const require = 'operation != "CancelTask" || "corp:ops" in caller.groups';
  const { gw, callers, admitted } = await company({ a: { require }, b: { require: 'claims.tier == "gold"' } });
  expect(await admitted('a')).toBe('alice bob root carol dave eve');
  expect(await admitted('a', { method: 'CancelTask', params: { id: 't' } })).toBe('dave');
  expect(await admitted('a', { method: 'tasks/cancel', params: { id: 't' } })).toBe('dave');
  const rest = await fetch(`${gw.agentUrl('a')}rest/v1/tasks/t:cancel`, { method: 'POST', headers: callers.alice });
  expect(rest.status).toBe(403);
  expect(await rest.text()).not.toContain('corp:ops');

  await gw.ask('b', callers.carol);
  const { calls } = await gw.admin('/api/calls?limit=2');
  expect(calls.map(({ detail }) => detail)).toEqual([
    'The rule agents.b.require cannot be evaluated (No such key: tier): claims.tier == "gold"',
    `The rule agents.a.require is false: ${require}`,
  ]);
  expect(await gw.admin('/api/agents/a')).toMatchObject({ require, auth: expect.stringContaining(require) });
});

test('a rule applies to a public agent, to passthrough paths, and to a card that needs a credential', async () => {
  const gw = await guarded({
    open: { security: { requirements: [] }, passthrough: ['/files/*'], require: 'operation == "SendMessage"' },
    hidden: { card: { requireCredential: true }, require: 'caller.name == "alice"' },
  });
  expect((await gw.ask('open')).status).toBe(200);
  expect((await gw.ask('open', {}, { method: 'GetTask', params: { id: 't' } })).status).toBe(403);
  expect((await fetch(`${gw.agentUrl('open')}files/x`)).status).toBe(403);
  const card = async (name) => (await fetch(gw.agentUrl('hidden'), { headers: keyOf(name) })).status;
  expect([await card('alice'), await card('bob')]).toEqual([200, 403]);
});

test.each([
  [PUBLIC, 'caller.name != "bob"'],
  [{ auth: 'delegate' }, 'caller.name != "bob"'],
  [PUBLIC, '!has(claims.banned)'],
])('under %j nobody is identified, so %s refuses every call', async (settings, require) => {
  const gw = await guarded({ a: { ...settings, require } });
  expect(await gw.ask('a', keyOf('bob'))).toMatchObject(MISCONFIGURED);
  expect(gw.logs.map(({ remedy }) => remedy).join()).toMatch(/agents.a.require reads.*identifies nobody. Remove/);
});

test('a group in seeAllTasks may use the tasks of others', async () => {
  const agent = await sdkAgent({ security: API_KEY_SECURITY });
  const gw = await gateway({ consumers, agents: { a: { url: agent.url, seeAllTasks: [{ group: 'ops' }] } } });
  const client = (name) => sdkClient(gw.agentUrl('a'), { headers: keyOf(name) });
  const { taskId } = await (await client('alice')).send('hello');
  expect((await (await client('root')).get(taskId)).state).toBe('completed');
  await expect((await client('bob')).get(taskId)).rejects.toThrow(/not found/i);
});
