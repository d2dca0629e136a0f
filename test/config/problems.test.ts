// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the config's own syntax for variables
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { filesOf, loadConfig } from '../../src/config/load.js';
import { testCa } from '../support/certificates.js';
import { AGENTS, configFile, load, problemsIn } from './support.js';

function expectOnly(content, key, words) {
  const problems = problemsIn(content);
  expect(problems).toEqual([expect.stringContaining(` ${key}: `)]);
  expect(problems[0]).toContain(words);
}

test('every kind of problem is reported at once, as file:line, key and remedy', () => {
  const file = configFile(`listen: 8080
agents:
  a:
    ulr: http://a
    allow: ["corp:*"]
  b:
    url: \${NOPE}
    limits:
      - requests: 5
        window: 60
    heartbeat: 1s
    heartbeat: 2s
consumers:
  billing: { apiKeys: [""] }
`);
  const lines = [
    '1: listen: write HOST:PORT, such as 127.0.0.1:8080, 0.0.0.0:8080 or "[::1]:8080"',
    '4: agents.a.ulr: unknown key; did you mean "url"?',
    '5: agents.a.allow[0]: "*" is not a pattern; write { issuer: corp } for all of its callers',
    '7: agents.b.url: the environment variable NOPE is not set; set it, or write ${NOPE:-default}',
    '10: agents.b.limits[0].window: write a number with a unit, such as 500ms, 30s, 1m, 2h or 7d',
    '12: agents.b.heartbeat: is already set on line 11; merge the two, or remove one',
    '14: consumers.billing.apiKeys[0]: a secret cannot be empty; give it a value',
  ];
  expect(() => loadConfig(file, {})).toThrow(
    expect.objectContaining({ message: lines.map((line) => `${file}:${line}`).join('\n') }),
  );
});

test('a mistake in defaults is reported once, where it was written', () => {
  const agents = `${AGENTS}    timeouts: { idle: 1s }\n  b: { url: "http://b" }\n`;
  expect(problemsIn(`${agents}defaults:\n  allow: ["*"]\n  timeouts: { connect: soon }\n  host: a.example`)).toEqual([
    expect.stringMatching(/^7 defaults.allow\[0\]: "\*" is not a pattern/),
    expect.stringMatching(/^8 defaults.timeouts.connect: write a number/),
    '9 defaults.host: cannot be a default; set it on each agent',
  ]);
});

test.each([
  ['max_body_size: 1MB', 'max_body_size', 'did you mean "maxBodySize"'],
  ['requests: 5', 'requests', 'check its indentation'],
  ['auth: delgate', 'auth', 'did you mean "delegate"'],
  ['listed: yes', 'listed', 'true or false'],
  ['allow: everyone', 'allow', 'a list'],
  ['limits: [{ requests: 1, window: 0s }]', 'limits[0].window', 'cannot be zero'],
  ['limits: [{ window: 1s }]', 'limits[0].requests', 'is required'],
  ['limits: [{ requests: 1.000, window: 1s }]', 'limits[0].requests', 'plain digits'],
  ['limits: [{ requests: 1, window: 1s, operations: [sendMessage] }]', 'limits[0].operations[0]', '"SendMessage"?'],
  ['operationScopes: { GetTasks: [x] }', 'operationScopes.GetTasks', '"GetTask"?'],
  ['operationScopes: { GetTask: [read write] }', 'operationScopes.GetTask[0]', 'entry of its own'],
  ['maxStreamsPerCaller: 0', 'maxStreamsPerCaller', 'above 0'],
  ['maxBodySize: 10', 'maxBodySize', 'with a unit'],
  ['maxBodySize: 1GiB', 'maxBodySize', '500MiB or less'],
  ['timeouts: { idle: 30d }', 'timeouts.idle', '24d or less'],
  ['tasks: { retention: 1M }', 'tasks.retention', 'months or minutes'],
  ['host: https://a.example', 'host', 'host name alone'],
  ['host: “a.example”', 'host', 'curly quotes'],
  ['endpoints: { jsonrpc: "ftp://a" }', 'endpoints.jsonrpc', 'write a path'],
  ['extraMethods: [tasks/get]', 'extraMethods[0]', 'A2A operation'],
  ['extraMethods: [x/y, gettask]', 'extraMethods[1]', 'A2A operation'],
  ['passthrough: ["/v1/tasks/*"]', 'passthrough[0]', 'A2A operation'],
  ['passthrough: ["/message:send"]', 'passthrough[0]', 'A2A operation'],
  ['passthrough: ["/rest/*"]', 'passthrough[0]', 'HTTP+JSON'],
  ['passthrough: [files]', 'passthrough[0]', 'write a path'],
  ['push: { mode: relay }', 'push.mode', 'push.callbackUrl or publicUrl'],
  ['push: { allow: ["https://hooks.example"] }', 'push.allow[0]', 'no scheme'],
  ['push: { allow: [10.0.0.0/8] }', 'push.allow[0]', 'write a host'],
  ['security: { requirements: [{ key: [] }] }', 'security', 'not defined'],
  ['upstreamAuth: froward', 'upstreamAuth', 'write none, declared, forward'],
  ['upstreamAuth: { header: { A: b } }', 'upstreamAuth.header', '"headers"?'],
  ['upstreamAuth: { headers: { A: "" } }', 'upstreamAuth.headers.A', 'cannot be empty'],
  ['upstreamAuth: { headers: { Content-Length: "1" } }', 'upstreamAuth.headers.Content-Length', 'remove it'],
  ['upstreamAuth: { tokenExchange: { clientId: a, clientSecret: b } }', 'upstreamAuth.tokenExchange', 'tokenUrl'],
  [
    'upstreamAuth: { tokenExchange: { clientId: a, tokenUrl: "http://t" } }',
    'upstreamAuth.tokenExchange.clientSecret',
    'required',
  ],
])('on an agent, %s', (line, key, words) => expectOnly(`${AGENTS}    ${line}`, `agents.a.${key}`, words));

test.each([
  ['    allow: ["corp:x"]', 'agents.a.allow[0]', 'under `issuers`'],
  ['    seeAllTasks: [ghost]', 'agents.a.seeAllTasks[0]', 'under `consumers`'],
  ['    issuers: [corp]', 'agents.a.issuers[0]', 'under `issuers`'],
  [
    '    limits: [{ requests: 1, window: 1s, overrides: { ghost: 2 } }]',
    'agents.a.limits[0].overrides.ghost',
    'no entry',
  ],
  ['    allow: [c]\nissuers: { c: { issuer: "https://c", audience: a } }', 'agents.a.allow[0]', 'c:SUBJECT'],
  ['  b: { url: "http://b" }\ndefaults: { allow: [x] }', 'defaults.allow[0]', 'names no entry'],
])('one warning is given for %s', (lines, key, words) => {
  const { warnings } = load(AGENTS + lines);
  expect(warnings).toEqual([expect.stringContaining(` ${key}: `)]);
  expect(warnings[0]).toContain(words);
});

const KEY = 'a-key-that-two-consumers-share';
const hash = createHash('sha256').update(KEY).digest('hex').toUpperCase();

test.each([
  ['  _NONE: { url: "http://b" }', 'agents._NONE', 'choose a name'],
  ['  __proto__: { url: "http://b" }', 'agents.__proto__', 'choose a name'],
  ['  b: http://b', 'agents.b', '"key: value" lines'],
  ['  b: { url: "localhost:9999" }', 'agents.b.url', 'http://'],
  ['  b: { url: ["http://b", b] }', 'agents.b.url[1]', 'http://'],
  ['  b: { url: ["http://b", "http://B:80/"] }', 'agents.b.url[1]', 'twice'],
  ['  b: { url: "http://b/.well-known/agent-card.json", card: { url: /c } }', 'agents.b.card.url', 'base URL'],
  [
    '  b: { url: [http://b/.well-known/x/agent.json, http://c/.well-known/y/agent.json] }',
    'agents.b.url',
    'different paths',
  ],
  ['    host: A.example\n  b: { url: "http://b", host: a.example. }', 'agents.b.host', 'already the host of "a"'],
  ['consumers: { "a:b": {} }', 'consumers.a:b', 'cannot hold ":"'],
  [
    `consumers: { x: { apiKeys: [${KEY}] }, y: { apiKeys: ["sha256:${hash}"] } }`,
    'consumers.y.apiKeys[0]',
    'identifies "x"',
  ],
  ['consumers: { x: { apiKeys: ["sha256:abc"] } }', 'consumers.x.apiKeys[0]', '64 hex digits'],
  ['consumers: { x: { certificates: [CN=a] }, y: { certificates: [CN=a] } }', 'consumers.y.certificates[0]', '"x"'],
  ['consumers: { x: { certificates: [a] } }', 'consumers.x.certificates[0]', 'CN=name'],
  ['issuers: { c: { issuer: "https://c" } }', 'issuers.c.audience', 'is required'],
  ['issuers: { c: { issuer: "https://c", audience: } }', 'issuers.c.audience', 'has no value'],
  ['issuers: { c: { issuer: "https://c", audience: {} } }', 'issuers.c.audience', 'write an audience'],
  ['  b: { listed: true }', 'agents.b.url', 'is required'],
  ['  b: { url: "http://127.0.0.1:1", push: { mode: relay } }', 'agents.b.push.mode', 'push.callbackUrl or publicUrl'],
  ['store: { path: ~/tasks }', 'store.path', '${HOME}'],
  ['issuers: { c: { issuer: c, audience: a } }', 'issuers.c.issuer', 'set jwksUri'],
  ['issuers: { c: { issuer: "https://c", audience: a, algorithms: [HS256] } }', 'issuers.c.algorithms[0]', 'RS256'],
  ['admin: { token:abc }', 'admin.token', 'a colon and a space'],
  ['listen: 0.0.0.0:9464', 'listen', 'share port 9464'],
  ['publicUrl: https://a.example/?x=1', 'publicUrl', 'only the scheme'],
  ['trustedProxies: [10.0.0.0/33]', 'trustedProxies[0]', 'CIDR'],
  ['trustedProxies: [0.0.0.0/0]', 'trustedProxies[0]', 'anyone'],
  ['cors: { origins: ["https://a.example/app"] }', 'cors.origins[0]', 'no path'],
  ['admin: { traceUrl: "javascript:{traceId}" }', 'admin.traceUrl', 'http(s)'],
  ['store: { path: a, redis: "redis://r" }', 'store.path', 'either'],
  ['store: { cluster: true }', 'store.cluster', 'set store.redis'],
  ['store: { redis: ["redis://a", "redis://b"] }', 'store.redis', 'store.cluster or store.sentinel'],
  ['store: { redis: "redis://a", cluster: true, sentinel: { name: m } }', 'store.sentinel', 'remove one'],
  ['store: { redis: "redis://a/2", cluster: true }', 'store.redis', 'database 0'],
  ['store: { redis: "localhost:6379" }', 'store.redis', 'redis://'],
])('%s', (lines, key, words) => expectOnly(AGENTS + lines, key, words));

test.each([
  ['an empty file', '', 'write "agents:"'],
  ['tabs', 'agents:\n\ta:\n\t\turl: http://a', 'tabs'],
  ['non-breaking spaces', 'agents:\n\u00a0\u00a0a:\n    url: http://a', 'non-breaking'],
  ['a non-breaking space after a key', `listen:\u00a0127.0.0.1:1\n\n${AGENTS}`, '1 : holds a non-breaking'],
  ['a non-breaking space after a dash', `${AGENTS}    allow:\n      -\u00a0x`, '5 : holds a non-breaking'],
  ['a non-breaking space in braces', `${AGENTS}admin: { token:\u00a0x }`, 'admin.token: holds a non-breaking'],
  ['a code fence', `\`\`\`yaml\n${AGENTS}\`\`\`\n`, '1 : this is a Markdown code fence'],
  ['a // comment in JSON', '{\n  // mine\n  "agents": {}\n}', '2 : a comment cannot start with "//"'],
  ['two documents', `${AGENTS}---\n${AGENTS}`, 'second YAML document'],
  ['a bare variable in brackets', `${AGENTS}    allow: [\${WHO}]`, 'needs quotes'],
  ['UTF-16', Buffer.from(`\ufeff${AGENTS}`, 'utf16le'), 'save it as UTF-8'],
  ['Latin-1', Buffer.from(`${AGENTS}admin: { token: é }`, 'latin1'), 'save it as UTF-8'],
  ['an alias of itself', `${AGENTS}    security: { schemes: { k: &k { a: *k, b: *k } } }`, 'not complete above'],
])('%s is named as the cause', (_name, content, words) => {
  expect(problemsIn(content).join('\n')).toContain(words);
});

test('a missing config file is one line', () => {
  expect(() => loadConfig('nowhere.yaml')).toThrow(/^nowhere.yaml: cannot be read \(ENOENT.*--config$/);
});

test.each([
  'admin:\n  token: *hunter2',
  'admin:\n  token: !hunter2',
  'admin:\n  token: |hunter2',
  'admin:\n  token: "hunter2',
  'admin:\n  token: hunter2: x',
  'admin:\n  token: { hunter2 }',
  'admin:\n  tokn: hunter2',
  'admin: { token:hunter2 }',
  'admin: { token: abc,hunter2 }',
  'admin:\n  token: hunter2${',
  'store: { redis: "redis://:hunter2/#@r" }',
  'consumers: { x: { apiKeys: [hunter2] }, y: { apiKeys: [hunter2] } }',
  'consumers: { x: { apiKeys: hunter2 } }',
  '  b: { url: "http://user:hunter2@b" }',
  '    upstreamAuth: Bearer hunter2',
  '    upstreamAuth: { headers: { "Authorization: hunter2": x } }',
  'publicUrl: http://g\ncardSigning: { key: "-----BEGIN PRIVATE KEY-----\\nhunter2" }',
])('the secret in %j is not shown', (lines) => {
  const problems = problemsIn(AGENTS + lines);
  expect(problems).not.toEqual([]);
  expect(problems.join()).not.toContain('hunter2');
});

describe('files', () => {
  const ca = testCa();
  const [one, other] = [ca.server(), ca.client('other')];
  const notJson = configFile(readFileSync(ca.caFile));

  test('good ones load, and are listed once each for the watcher', () => {
    const tls = `tls: { cert: ${one.certFile}, key: ${one.keyFile}, clientCa: ${ca.caFile} }`;
    const settings = load(`${AGENTS}    card: { trustedKeys: "https://keys" }\n    tls: { ca: ${ca.caFile} }\n${tls}`);
    expect(filesOf(settings)).toEqual([one.certFile, one.keyFile, ca.caFile]);
    expect(settings.agents.a.card.trustedKeys).toBe('https://keys');
  });

  test.each([
    ['a missing file', '    tls: { ca: missing.pem }', 'agents.a.tls.ca', 'ENOENT'],
    ['a key as the CA', `    tls: { ca: ${one.keyFile} }`, 'agents.a.tls.ca', 'PEM certificate'],
    ['a certificate alone', `    tls: { cert: ${one.certFile} }`, 'agents.a.tls.cert', 'set tls.key'],
    ["another certificate's key", `tls: { cert: ${one.certFile}, key: ${other.keyFile} }`, 'tls.key', 'matching pair'],
    ['a card that is not JSON', `    card: { file: ${notJson} }`, 'agents.a.card.file', 'JSON'],
    ['keys that are no JWKS', `    card: { trustedKeys: ${notJson} }`, 'agents.a.card.trustedKeys', 'JWKS'],
    ['signing with no publicUrl', `cardSigning: { key: ${one.keyFile} }`, 'cardSigning', 'set publicUrl'],
  ])('%s', (_name, lines, key, words) => expectOnly(AGENTS + lines, key, words));
});
