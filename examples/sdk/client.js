import { SDKS, TRANSPORTS } from './versions.js';

/**
 * The official client of either version, after it has discovered the agent at `url`.
 * Results are `{ kind, taskId, contextId, state, text, raw }` whatever the version, and `sdk` is the client itself.
 * For the binding `grpc`, pass the SDK's factory as `transport`.
 */
export async function connect(url, { version = '1.0', binding = 'jsonrpc', headers = {}, dispatcher, transport } = {}) {
  const sdk = SDKS[version];
  const { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory, RestTransportFactory } = sdk.client;
  const fetchImpl = (input, init) =>
    fetch(input, { ...init, dispatcher, headers: { ...Object.fromEntries(new Headers(init?.headers)), ...headers } });
  const card = await new DefaultAgentCardResolver({ fetchImpl }).resolve(url);
  const Transport = binding === 'rest' ? RestTransportFactory : JsonRpcTransportFactory;
  const factory = new ClientFactory({
    transports: [transport ?? new Transport({ fetchImpl })],
    preferredTransports: [TRANSPORTS[binding]],
  });
  const client = await factory.createFromAgentCard(card);

  const request = (text, options) => sdk.sendRequest(text, { wait: true, ...options });
  const one = async (result) => summarize(sdk, await result);
  async function* each(stream) {
    for await (const event of stream) yield summarize(sdk, event);
  }
  return {
    card,
    sdk: client,
    /** Options: `taskId`, `contextId`, `referenceTaskIds`, `push: { url, token }`, `wait: false`, `signal`. */
    send: (text, { signal, ...options } = {}) => one(client.sendMessage(request(text, options), { signal })),
    stream: (text, { signal, ...options } = {}) => each(client.sendMessageStream(request(text, options), { signal })),
    subscribe: (id, options) => each(client.resubscribeTask({ id }, options)),
    get: (id) => one(client.getTask({ id })),
    cancel: (id) => one(client.cancelTask({ id })),
    extendedCard: () => client.getAgentCard(),
  };
}

function summarize(sdk, raw) {
  const { kind, value } = sdk.unwrap(raw);
  const holders = [value, value.artifact, ...(value.artifacts ?? []), value.status?.message];
  return {
    kind,
    taskId: (kind === 'task' ? value.id : value.taskId) || undefined,
    contextId: value.contextId,
    state: value.status && sdk.stateName(value.status.state),
    text: holders
      .flatMap((holder) => holder?.parts ?? [])
      .map(sdk.partText)
      .join(''),
    raw,
  };
}
