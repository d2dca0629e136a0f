import { API_KEY_SECURITY, sdkAgent, sdkClient } from '../../support/agents.js';
import { as, consumersNamed } from '../../support/fleet.js';

export const replica = (options = {}) => sdkAgent({ bindings: ['jsonrpc', 'grpc'], ...options });

export const configFor = (url, settings = {}, store = undefined) => ({
  ...(store && { store }),
  consumers: consumersNamed('ann'),
  agents: { a: { url, security: API_KEY_SECURITY, ...settings } },
});

export const clientOf = (gw, binding = 'jsonrpc') => sdkClient(gw.agentUrl('a'), { binding, ...as('ann') });

/** The position of the replica that ran a task. */
export const holderOf = (replicas, { taskId }) =>
  replicas.findIndex(({ turns }) => turns.some((turn) => turn.taskId === taskId));

export async function inTurn(count, act) {
  const results = [];
  for (let nth = 0; nth < count; nth++) results.push(await act(nth));
  return results;
}
