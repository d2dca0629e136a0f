import { generateKeyPairSync } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { AgentCards } from '../../src/cards/agent-cards.js';
import { settingsFrom } from '../../src/config/load.js';
import { Hosts } from '../../src/upstream/connections/hosts.js';
import { upstreamCredentials } from '../../src/upstream/credentials.js';
import { Upstream } from '../../src/upstream/upstream.js';
import { cleanUp, tempFolder } from '../support/cleanup.js';
import { sendJson, server } from '../support/http.js';

export const BASE = 'https://gw.example/agents/a';

export const KEY = { type: 'apiKey', in: 'header', name: 'X-API-Key' };

export const NEEDS_KEY = { securitySchemes: { key: KEY }, security: [{ key: [] }] };

const COMMON = {
  name: 'Maps',
  description: 'Plans routes.',
  version: '1.0.0',
  capabilities: { streaming: true, pushNotifications: true },
  defaultInputModes: ['text/plain'],
  defaultOutputModes: ['text/plain'],
  skills: [{ id: 'route', name: 'Route', description: 'Finds a route.', tags: ['maps'] }],
};

export const legacyCard = (extra = {}) => ({
  ...COMMON,
  protocolVersion: '0.3.0',
  url: 'http://inside.example/rpc',
  ...extra,
});

export const modernCard = (extra = {}) => ({
  ...COMMON,
  supportedInterfaces: [{ url: 'http://inside.example/rpc', protocolBinding: 'JSONRPC', protocolVersion: '1.0' }],
  ...extra,
});

/** Writes a file that ends with the test. An object is written as JSON. */
export function fileOf(content) {
  const file = join(tempFolder(), 'file');
  writeFileSync(file, typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify(content));
  return file;
}

export function keyPair(kid = 'agent-key') {
  const { privateKey, publicKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const jwks = { keys: [{ ...publicKey.export({ format: 'jwk' }), kid }] };
  const pem = privateKey.export({ type: 'pkcs8', format: 'pem' });
  return { privateKey, publicKey, jwks, pem, header: { alg: 'ES256', typ: 'JOSE', kid } };
}

/** Serves `card`, which a test may replace, at one path. A function gets the request and may return a status. */
export async function cardServer(card, { path = '/.well-known/agent-card.json', ...options } = {}) {
  const agent = await server((request, response) => {
    const answer = typeof agent.card === 'function' ? agent.card(request) : agent.card;
    if (request.url !== path) sendJson(response, { detail: 'Not Found' }, 404);
    else if (typeof answer === 'number') sendJson(response, {}, answer);
    else sendJson(response, answer);
  }, options);
  agent.card = card;
  return agent;
}

export function memoryKeyValues() {
  const keyValues = { texts: new Map(), down: false };
  const check = () => {
    if (keyValues.down) throw new Error('the store is down');
  };
  return Object.assign(keyValues, {
    read: async (name) => check() ?? keyValues.texts.get(name),
    write: async (name, text) => check() ?? void keyValues.texts.set(name, text),
  });
}

/** An agent's cards after their first try. `seen` records log lines and what was counted. */
export async function startCards(agent, { name = 'a', keyValues = memoryKeyValues(), signer, ...options } = {}) {
  const settings = settingsFrom({ agents: { [name]: { url: 'http://127.0.0.1:1', ...agent } } }).agents[name];
  const seen = { logs: [], fetches: [], changes: [], securityChanges: 0 };
  const record = (fields, msg) => seen.logs.push({ ...fields, msg });
  const log = { debug() {}, info: record, warn: record, error: record };
  const upstream = new Upstream(settings, new Hosts(), log);
  const cards = new AgentCards({
    settings,
    defaultSecurity: 'remembered',
    upstream,
    credentials: upstreamCredentials(settings, {}, log),
    keyValues,
    metrics: {
      cardFetched: (_agent, ok) => seen.fetches.push(ok),
      securityChanged: (_agent, result) => seen.changes.push(result),
    },
    log,
    signer: () => signer,
    onSecurityChange: () => seen.securityChanges++,
    ...options,
  });
  cleanUp(() => {
    cards.stop();
    return upstream.close();
  });
  await cards.start();
  return Object.assign(cards, { seen, replicas: upstream.replicas });
}

/** The names of the schemes in each alternative that is enforced. */
export const enforced = (cards) =>
  cards.current.security.alternatives.map((demands) => demands.map(({ name }) => name));
