import { request } from 'undici';
import { scriptedAgent } from '../../support/agents.js';
import { cleanUp } from '../../support/cleanup.js';
import { gateway } from '../../support/gateway.js';

export const KEYS = { alice: 'key-of-alice-0123456789', bob: 'key-of-bob-0123456789', root: 'key-of-root-0123456789' };
export const CONSUMERS = {
  alice: { apiKeys: [KEYS.alice], scopes: ['read', 'write'] },
  bob: { apiKeys: [KEYS.bob], scopes: ['read'] },
  root: { apiKeys: [KEYS.root] },
};

export const PUBLIC = { security: { requirements: [] } };

export const SCHEMES = {
  key: { type: 'apiKey', in: 'header', name: 'X-API-Key' },
  query: { type: 'apiKey', in: 'query', name: 'api_key' },
  cookie: { type: 'apiKey', in: 'cookie', name: 'session' },
  basic: { type: 'http', scheme: 'basic' },
  bearer: { type: 'http', scheme: 'bearer' },
  oauth: { type: 'oauth2', flows: {} },
  mtls: { type: 'mutualTLS' },
};

/** The fields of a card with these alternatives, each a scheme's name in `SCHEMES` or a map of names to scopes. */
export function requiring(...alternatives) {
  const security = alternatives.map((one) => (typeof one === 'string' ? { [one]: [] } : one));
  const names = security.flatMap(Object.keys);
  return { securitySchemes: Object.fromEntries(names.map((name) => [name, SCHEMES[name]])), security };
}

export const keyOf = (name) => (name in KEYS ? { 'x-api-key': KEYS[name] } : {});
export const bearer = (token) => ({ authorization: `Bearer ${token}` });
export const basic = (user, password) => ({
  authorization: `Basic ${Buffer.from(`${user}:${password}`).toString('base64')}`,
});

/** An agent that answers every call with the headers and URL that it was sent. */
export function mirrorAgent(card) {
  return scriptedAgent(({ request: { headers, url }, response, json }) => {
    const message = { messageId: 'm', role: 'ROLE_AGENT', parts: [], metadata: { headers, url } };
    const result = /extendedCard|extendedAgentCard|\/card/i.test(url + json?.method)
      ? { name: 'Extended', skills: [] }
      : { message };
    response.writeHead(200, { 'content-type': 'application/json' });
    response.end(JSON.stringify(json?.method ? { jsonrpc: '2.0', id: json.id, result } : result));
  }, card);
}

/**
 * A gateway before one mirror for each of `agents`, whose values are an agent's settings with its card's fields under
 * `declares`. `change(top, agents)` reloads with those keys replaced.
 */
export async function guarded(agents, config = {}) {
  const mirrors = {};
  const entries = {};
  for (const [name, { declares, ...settings }] of Object.entries(agents)) {
    mirrors[name] = await mirrorAgent(declares);
    entries[name] = { url: mirrors[name].url, ...settings };
  }
  const whole = { consumers: CONSUMERS, ...config, agents: entries };
  const gw = await gateway(whole);
  return {
    ...gw,
    mirrors,
    ask: (name, headers, options) => ask(gw.agentUrl(name), headers, options),
    change(top, changed = {}) {
      const merged = Object.entries(entries).map(([name, entry]) => [name, { ...entry, ...changed[name] }]);
      return gw.reload({ ...whole, ...top, agents: Object.fromEntries(merged) });
    },
  };
}

const HELLO = { message: { messageId: 'm', role: 'ROLE_USER', parts: [{ text: 'hello' }] } };

/** One 1.0 JSON-RPC call. `saw` is what a mirror was sent, and `caller` whom the gateway named to it. */
export async function ask(url, headers = {}, { query, method = 'SendMessage', params = HELLO, dispatcher } = {}) {
  const reply = await request(query ? `${url}?${query}` : url, {
    method: 'POST',
    headers: { 'content-type': 'application/json', 'a2a-version': '1.0', ...headers },
    body: JSON.stringify({ jsonrpc: '2.0', id: 1, method, params }),
    dispatcher,
  });
  const text = await reply.body.text();
  const { result, error } = JSON.parse(text);
  const saw = result?.message?.metadata;
  return {
    status: reply.statusCode,
    headers: reply.headers,
    challenges: [reply.headers['www-authenticate'] ?? []].flat(),
    reason: error?.data?.[0]?.reason,
    message: error?.message,
    caller: saw?.headers['x-a2a-gateway-caller'],
    saw,
    result,
    text,
  };
}

export const as = (caller) => ({ status: 200, reason: undefined, caller });
export const MISSING = { status: 401, reason: 'CREDENTIAL_MISSING' };
export const INVALID = { status: 401, reason: 'CREDENTIAL_INVALID' };
export const UNSCOPED = { status: 403, reason: 'INSUFFICIENT_SCOPE' };
export const MISCONFIGURED = { status: 503, reason: 'SECURITY_MISCONFIGURED' };
export const OUTAGE = { status: 503, reason: 'ISSUER_UNAVAILABLE' };

/** Moves the clock of this process forward until the test ends. Timers are not affected. */
export function skipTime(seconds) {
  const before = Date.now;
  Date.now = () => before() + seconds * 1000;
  cleanUp(() => {
    Date.now = before;
  });
}

export const times = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));
