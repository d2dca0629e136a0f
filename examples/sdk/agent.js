import express from 'express';
import { SDKS, TRANSPORTS } from './versions.js';

const PATHS = { jsonrpc: '/a2a/jsonrpc', rest: '/a2a/rest' };

/**
 * An Express app for an agent on the official SDK, of either version, that is reached at `url`.
 *
 * `behave(turn)` handles one message. A turn has `text`, `taskId`, `contextId`, `referenceTaskIds`, `resumed`,
 * `headers` and a `signal` that is aborted on cancel. It answers with `reply(text)`, or runs a task with
 * `status(state, text?, usage?)` and `artifact(text, { id, append, lastChunk, filename })`. A `filename` makes it a file.
 *
 * The binding `grpc` is only listed, at `grpcAddress`. Serve it with the app's `locals.requestHandler`.
 */
export function agentApp({ url, version = '1.0', bindings = ['jsonrpc', 'rest'], behave, onCancel, ...about }) {
  const sdk = SDKS[version];
  const interfaces = bindings.map((binding) => ({
    url: binding === 'grpc' ? about.grpcAddress : url + PATHS[binding],
    transport: TRANSPORTS[binding],
  }));
  const card = describe(about, interfaces);
  const extended = { ...card, skills: [...card.skills, skill('audit', 'Only on the extended card.')] };
  const requestHandler = sdk.requestHandler(sdk.card(card), sdk.card(extended), executor(sdk, behave, onCancel));

  // The user is the one thing that both SDKs carry from the request to the executor.
  const userBuilder = async ({ headers }) => ({ isAuthenticated: false, userName: '', headers });
  const options = { requestHandler, userBuilder };
  const app = express();
  app.locals.requestHandler = requestHandler;
  app.use('/.well-known/agent-card.json', sdk.express.agentCardHandler({ agentCardProvider: requestHandler }));
  if (bindings.includes('jsonrpc')) app.use(PATHS.jsonrpc, sdk.express.jsonRpcHandler(options));
  if (bindings.includes('rest')) app.use(PATHS.rest, sdk.express.restHandler(options));
  return app;
}

export const skill = (id, description, tags = [id]) => ({ id, name: id, description, tags });

function describe({ name, description, skills, security }, interfaces) {
  return {
    name,
    description,
    version: '1.0.0',
    url: interfaces[0].url,
    preferredTransport: interfaces[0].transport,
    additionalInterfaces: interfaces,
    capabilities: { streaming: true, pushNotifications: true },
    supportsAuthenticatedExtendedCard: true,
    defaultInputModes: ['text/plain'],
    defaultOutputModes: ['text/plain'],
    securitySchemes: security?.schemes,
    security: security?.requirements,
    skills,
  };
}

function executor({ events, partText }, behave, onCancel) {
  const open = new Map();
  return {
    async execute({ taskId, contextId, task, userMessage, context }, bus) {
      const ids = { taskId, contextId };
      const cancellation = new AbortController();
      const { signal } = cancellation;
      let announced = false;
      const publish = (event) => {
        if (signal.aborted) return;
        if (!announced) bus.publish(task ? events.resumed(task) : events.task(ids));
        announced = true;
        bus.publish(event());
      };
      open.set(taskId, { ids, cancellation });
      let waiting = false;
      try {
        await behave({
          ...ids,
          text: userMessage.parts.map(partText).join(''),
          referenceTaskIds: userMessage.referenceTaskIds ?? [],
          resumed: Boolean(task),
          headers: context.user.headers,
          signal,
          reply: (text) => bus.publish(events.message(contextId, text)),
          status(state, text, usage) {
            waiting = state.endsWith('_required');
            publish(() => events.status(ids, state, text, usage && { usage }));
          },
          artifact: (text, { id = 'result', append = false, ...more } = {}) =>
            publish(() => events.artifact(ids, text, { id, append, ...more })),
        });
      } catch (error) {
        if (!signal.aborted) throw error;
      } finally {
        if (!waiting) open.delete(taskId);
      }
    },
    async cancelTask(taskId, bus) {
      const { ids = { taskId }, cancellation } = open.get(taskId) ?? {};
      open.delete(taskId);
      onCancel?.(taskId);
      bus.publish(events.status(ids, 'canceled'));
      cancellation?.abort();
    },
  };
}
