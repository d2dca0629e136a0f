import { API_KEY_SECURITY, sdkAgent, sdkClient } from '../../support/agents.js';
import { grpcGateway } from '../../support/grpc.js';
import { ANN, BOB, webhook } from '../push/setup.js';

export { ANN, BOB };

export const DIALECTS = ['1.0', '0.3'].flatMap((version) =>
  ['jsonrpc', 'rest', 'grpc'].map((binding) => ({ version, binding })),
);

export const nameOf = ({ version, binding }) => `${binding}-${version.replace('.', '')}`;

/** Every client dialect with every agent dialect, for `describe.each`. */
export const PAIRS = DIALECTS.flatMap((client) =>
  DIALECTS.map((agent) => ({ client, agent, title: `${nameOf(client)} to ${nameOf(agent)}` })),
);

/** One gateway, with ownership and the relay, before an official agent of each dialect that speaks nothing else. */
export async function mixedFleet() {
  const agents = {};
  for (const dialect of DIALECTS) {
    agents[nameOf(dialect)] = await sdkAgent({ version: dialect.version, bindings: [dialect.binding] });
  }
  const settings = { security: API_KEY_SECURITY, push: { mode: 'relay', allowPrivate: true } };
  const site = await grpcGateway(({ url }) => ({
    publicUrl: url,
    consumers: { ann: { apiKeys: [ANN['x-api-key']] }, bob: { apiKeys: [BOB['x-api-key']] } },
    agents: Object.fromEntries(
      Object.entries(agents).map(([name, agent]) => [
        name,
        { url: agent.url, host: `${name}.agents.test`, ...settings },
      ]),
    ),
  }));
  const connect = (client, agent, headers = ANN) => sdkClient(site.agentUrl(nameOf(agent)), { ...client, headers });
  return { site, agents, connect, hook: await webhook() };
}

/** The client's operations on push configs, with each result as a flat config. */
export function pushConfigsOf({ sdk }, { version }, taskId) {
  if (version === '1.0') {
    return {
      create: (config) => sdk.createTaskPushNotificationConfig({ taskId, tenant: '', token: '', ...config }),
      get: (id) => sdk.getTaskPushNotificationConfig({ taskId, id }),
      list: async () => (await sdk.listTaskPushNotificationConfig({ taskId, pageSize: 0, pageToken: '' })).configs,
      delete: (id) => sdk.deleteTaskPushNotificationConfig({ taskId, id }),
    };
  }
  const flat = ({ pushNotificationConfig }) => pushNotificationConfig;
  return {
    create: (pushNotificationConfig) =>
      sdk.setTaskPushNotificationConfig({ taskId, pushNotificationConfig }).then(flat),
    get: (id) => sdk.getTaskPushNotificationConfig({ id: taskId, pushNotificationConfigId: id }).then(flat),
    list: async () => (await sdk.listTaskPushNotificationConfig({ id: taskId })).map(flat),
    delete: (id) => sdk.deleteTaskPushNotificationConfig({ id: taskId, pushNotificationConfigId: id }),
  };
}
