import fastifySwagger from '@fastify/swagger';
import type { FastifyInstance } from 'fastify';
import { VERSION } from '../../util/package.js';
import type { AdminSources } from '../sources.js';
import { actionRoutes } from './action-routes.js';
import { agentRoutes } from './agent-routes.js';
import { callRoutes } from './call-routes.js';
import { configRoutes } from './config-routes.js';
import { fleetRoutes } from './fleet-routes.js';
import { toJsonSchemas, withZodSchemas } from './routing.js';
import { shareRoutes } from './share-routes.js';
import { taskRoutes } from './task-routes.js';
import { usageRoutes } from './usage-routes.js';

export async function serveApi(app: FastifyInstance, { sources }: { sources: AdminSources }): Promise<void> {
  await app.register(fastifySwagger, {
    openapi: {
      openapi: '3.1.0',
      info: {
        title: 'a2a-gateway admin API',
        version: VERSION,
        description: 'Agents, tasks and calls, and the actions of operators.',
      },
      components: {
        securitySchemes: {
          bearer: { type: 'http', scheme: 'bearer', description: "`admin.token`, or an issuer's token." },
          basic: { type: 'http', scheme: 'basic', description: 'Any user name, and either token as the password.' },
        },
      },
      security: [{ bearer: [] }, { basic: [] }, {}],
    },
    transform: ({ schema, url }) => ({ url, schema: toJsonSchemas(schema) }),
  });
  const api = withZodSchemas(app);
  for (const addRoutes of [
    fleetRoutes,
    agentRoutes,
    taskRoutes,
    callRoutes,
    shareRoutes,
    usageRoutes,
    configRoutes,
    actionRoutes,
  ])
    addRoutes(api, sources);
  app.get('/api/openapi.json', { schema: { hide: true } }, async () => app.swagger());
}
