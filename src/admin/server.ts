import { fileURLToPath } from 'node:url';
import fastifyStatic from '@fastify/static';
import { type FastifyInstance, fastify } from 'fastify';
import { MAX_ID_BYTES } from '../model/call.js';
import { guardAccess } from './access.js';
import { serveApi } from './api/api.js';
import { answerError } from './api/errors.js';
import type { AdminSources } from './sources.js';

const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  // No string can become markup, whatever the page's own code does.
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
];

const SECURITY_HEADERS = {
  'content-security-policy': CONTENT_SECURITY_POLICY.join('; '),
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'no-referrer',
  'cross-origin-resource-policy': 'same-origin',
  'cache-control': 'no-store',
};

/** The admin listener, ready to `listen`. Metrics and probes are open; the API and console are for the operator. */
export async function createAdminServer(sources: AdminSources): Promise<FastifyInstance> {
  const onError = answerError(sources.log);
  const app = fastify({
    forceCloseConnections: true,
    requestTimeout: 10_000,
    bodyLimit: 4096,
    frameworkErrors: onError,
    // Every byte of a task id may be percent-encoded.
    routerOptions: { maxParamLength: 3 * MAX_ID_BYTES },
  });
  app.setErrorHandler(onError);
  app.get('/metrics', async (request, reply) => {
    const { contentType, body } = await sources.scrape(request.headers.accept);
    return reply.type(contentType).send(body);
  });
  app.get('/healthz', async () => 'ok\n');
  app.get('/readyz', async (_request, reply) => (sources.isReady() ? 'ready\n' : reply.code(503).send('not ready\n')));

  await app.register(async (operator) => {
    operator.addHook('onRequest', async (_request, reply) => void reply.headers(SECURITY_HEADERS));
    operator.addHook('onRequest', guardAccess(sources));
    operator.setNotFoundHandler((_request, reply) =>
      reply.code(404).send({ error: 'There is no such route. GET /api/openapi.json lists them.' }),
    );
    await operator.register(serveApi, { sources });
    // What scripts/build.js makes of console/.
    const root = fileURLToPath(new URL('public', import.meta.url));
    await operator.register(fastifyStatic, { root, wildcard: false, cacheControl: false });
  });
  return app;
}
