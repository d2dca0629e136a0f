import { buffer } from 'node:stream/consumers';
import { agentApp, skill } from '../../examples/sdk/agent.js';
import { connect } from '../../examples/sdk/client.js';
import { sendJson, server } from './http.js';

/** The official client. Over gRPC, `headers` are sent as metadata, and `tls` is `{ ca, cert, key }`. */
export async function sdkClient(url, options = {}) {
  const transport = options.binding === 'grpc' ? (await import('./grpc.js')).grpcTransport(options) : undefined;
  return connect(url, { ...options, transport });
}

/** Every dialect that the official SDKs speak, for `describe.each`. */
export const DIALECTS = ['1.0', '0.3'].flatMap((version) =>
  ['jsonrpc', 'rest'].map((binding) => ({ version, binding })),
);

/** A `security` for `sdkAgent` or for an agent's config. */
export const API_KEY_SECURITY = {
  schemes: { key: { type: 'apiKey', in: 'header', name: 'X-API-Key' } },
  requirements: [{ key: [] }],
};

const ENDINGS = { ask: 'input_required', login: 'auth_required', fail: 'failed', reject: 'rejected' };

/**
 * An agent on the official SDK. Options: `version`, `bindings`, `security`, `name`, `description`, `skills`, `port`,
 * `tls`, and `behave` (see `agentApp`). Without `behave`, the message's text says what happens:
 *
 * - `reply`: a direct message and no task
 * - `ask`, `login`, `fail`, `reject`: working, then input_required, auth_required, failed or rejected
 * - `hold`: working until `agent.release(taskId)` or a cancel, then as below
 * - anything else: working, an artifact `echo: TEXT`, completed
 *
 * `turns` and `canceled` record what the executor acted on, and `requests` what arrived. With the binding `grpc`, its
 * calls are in `grpc.calls`.
 */
export async function sdkAgent({ port, tls, behave, ...options } = {}) {
  const turns = [];
  const canceled = [];
  const held = new Map();

  async function obey(turn) {
    if (turn.text === 'reply') return turn.reply('echo: reply');
    turn.status('working');
    if (Object.hasOwn(ENDINGS, turn.text)) return turn.status(ENDINGS[turn.text]);
    if (turn.text === 'hold') await new Promise((resolve) => held.set(turn.taskId, resolve));
    turn.artifact(`echo: ${turn.text}`);
    turn.status('completed');
  }

  const running = await server((request, response) => app(request, response), { port, tls, takesProbes: true });
  const grpc = options.bindings?.includes('grpc')
    ? await (await import('./grpc.js')).sdkGrpcServer(options.version, tls)
    : undefined;
  const app = agentApp({
    grpcAddress: grpc?.address,
    name: 'Echo',
    description: 'Repeats what it is told.',
    skills: [skill('echo', 'Repeats a message.')],
    ...options,
    url: running.url,
    onCancel: (taskId) => canceled.push(taskId),
    behave(turn) {
      turns.push(turn);
      return (behave ?? obey)(turn);
    },
  });
  grpc?.serve(app.locals.requestHandler);
  return { ...running, grpc, turns, canceled, release: (taskId) => held.get(taskId)(), calls: () => callsTo(running) };
}

/**
 * An agent on bare node:http. `handler({ request, response, body, json, result })` gets every request but those for
 * the card; `result(value)` answers a JSON-RPC call. `card` adds to a card that offers JSON-RPC at /rpc and HTTP+JSON
 * at /rest in 0.3 and 1.0, or is a function from the agent's URL to the whole card, called for each fetch.
 * `options` are those of `server`.
 */
export async function scriptedAgent(handler, card = {}, options = {}) {
  const running = await server(async (request, response) => {
    if (isCardFetch(request)) {
      return sendJson(
        response,
        typeof card === 'function' ? card(running.url) : { ...plainCard(running.url), ...card },
      );
    }
    const body = await buffer(request).catch(() => undefined);
    if (!body) return;
    const json = await new Response(body).json().catch(() => undefined);
    const result = (value) => sendJson(response, { jsonrpc: '2.0', id: json.id, result: value });
    await handler({ request, response, body, json, result });
  }, options);
  return { ...running, calls: () => callsTo(running) };
}

export function plainCard(url) {
  return {
    name: 'Scripted',
    description: 'Does as the test says.',
    version: '1.0.0',
    supportedInterfaces: ['1.0', '0.3'].flatMap((protocolVersion) => [
      { url: `${url}/rpc`, protocolBinding: 'JSONRPC', protocolVersion },
      { url: `${url}/rest`, protocolBinding: 'HTTP+JSON', protocolVersion },
    ]),
    capabilities: { streaming: true, pushNotifications: true },
    defaultInputModes: ['text/plain'],
    defaultOutputModes: ['text/plain'],
    skills: [],
  };
}

const isCardFetch = ({ method, url }) => method === 'GET' && url.startsWith('/.well-known/agent');

const callsTo = ({ requests }) => requests.filter((request) => !isCardFetch(request));
