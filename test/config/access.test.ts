import { expect, test } from 'vitest';
import { AGENTS, load, problemsIn } from './support.js';

const CALLERS = `consumers:
  billing: { apiKeys: [0123456789abcdef], groups: [finance], team: payments }
issuers:
  corp: { issuer: https://corp.example, audience: a, groupsClaim: groups }
  plain: { issuer: https://plain.example, audience: a }
`;
const SECOND = '  partner: { issuer: https://partner.example, audience: a, groupsClaim: groups }\n';

const withKey = (line, more = '') => `${AGENTS}    ${line}\n${CALLERS}${more}`;

test.each([
  ['allow: ["corp:*"]', /^4 agents.a.allow\[0\]: .*\{ issuer: corp \}/],
  ['seeAllTasks: ["*"]', /not a pattern.*\{ group: NAME \}/],
  ...[
    '{ issuer: corp, group: "*" }',
    '{ group: "fin*" }',
    '{ team: "*s" }',
    '{ issuer: "*" }',
    '"corp:*@x.com"',
    '"bill*"',
  ].map((selector) => [`allow: [${selector}]`, /^4 agents.a.allow\[0\]: "\*" is not a pattern/]),
  ...['{}', '{ schemes: {} }', '{ schemes: }'].map((empty) => [`security: ${empty}`, /^4 .*`requirements: \[\]`/]),
  ['require: caller.name.matches("(")', /^4 .*Invalid regular expression.*matches/],
  ['require: caller.groups.exists(g, g.matches("[a"))', /Invalid regular expression/],
  ['allow: [{}]', /issuer, group or team/],
  ['allow: [{ group: "corp:ops" }]', /\{ issuer: corp, group: ops \}/],
  ['allow: [{ groups: ops }]', /did you mean "group"/],
  ['require: caller.nam == "x"', /^4 agents.a.require: No such key: nam, at `nam == "x"`/],
  ['require: operation ==', /^4 .*at its end/],
  ['require: user == "x"', /user.*caller \(name, issuer, team, groups\), claims/],
  ['require: caller.name', /gives a string/],
  ['require: operation != "tasks/cancel"', /"tasks\/cancel" is no operation.*CancelTask/],
  ['require: \'!(operation in ["GetTask", "Cancel"])\'', /"Cancel" is no operation/],
])('%s is an error that shows the right form', (line, pattern) => {
  expect(problemsIn(withKey(line))).toEqual([expect.stringMatching(pattern)]);
});

test("a group needs its issuer where several of the agent's issuers have groups", () => {
  expect(problemsIn(withKey('allow: [{ group: finance }]', SECOND))).toEqual([
    expect.stringMatching(/^4 .*corp and partner.*\{ issuer: corp, group: finance \}/),
  ]);
  for (const line of [
    'allow: [{ issuer: corp, group: finance }]',
    'allow: [{ group: finance }]\n    issuers: [corp]',
  ]) {
    expect(load(withKey(line, SECOND)).warnings).toEqual([]);
  }
});

test.each([
  ['allow: [biling]', /:4: agents.a.allow\[0\]: .*did you mean "billing"/],
  ['allow: ["gone:svc"]', /no entry under `issuers`/],
  ['allow: [{ issuer: gone }]', /no entry under `issuers`/],
  ['issuers: [gone]', /no entry under `issuers`/],
  ['allow: [corp]', /corp:SUBJECT.*\{ issuer: corp \}/],
  ['allow: [{ issuer: plain, group: ops }]', /issuers.plain.groupsClaim/],
  ['seeAllTasks: [{ team: ops }]', /teamClaim/],
  [`require: '!("contractors" in caller.groups)'`, /:4: .*"contractors" in caller.groups.*corp:GROUP/],
  [`require: '!("crop:contractors" in caller.groups)'`, /"crop:contractors"/],
  [`require: '!("plain:contractors" in caller.groups)'`, /groupsClaim/],
  [`require: '!("corp:*" in caller.groups)'`, /not a pattern/],
  [`require: '!caller.groups.exists(g, g in ["finance", "temps"])'`, /^[^"]*"temps"[^"]*$/],
  ['require: caller.issuer != "https://corp.example"', /caller.issuer.*`issuers`/],
  ['require: caller.name != "bob" && caller.team != "ops"', /"bob".*ISSUER:SUBJECT.*"ops"/],
])('%s matches nobody, which is a warning', (line, pattern) => {
  expect(load(withKey(line)).warnings).toEqual([expect.stringMatching(pattern)]);
});

test('a plain key needs 16 characters, and the message does not quote it', () => {
  const withApiKey = (key) => `${AGENTS}consumers:\n  c: { apiKeys: [${key}] }\n`;
  const [problem, ...others] = problemsIn(withApiKey('zyxwvutsrqponml'));
  expect([problem, others]).toEqual([expect.stringMatching(/^5 consumers.c.apiKeys\[0\]: .*16.*keys new/), []]);
  expect(problem).not.toContain('zyx');
  expect(problemsIn(withApiKey('zyxwvutsrqponmlk'))).toEqual([]);
});

test.each([
  '"finance" in caller.groups || "corp:ops" in caller.groups',
  'caller.issuer in ["", "plain"] && caller.name != "corp:bob" && caller.name != "billing"',
  'caller.team == "payments" && claims.name == "x" && caller.name.matches("^c") && size(caller.name) == 3',
])('the rule %s gets no warning', (rule) => {
  expect(load(withKey(`require: '${rule}'`)).warnings).toEqual([]);
});
