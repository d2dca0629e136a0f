import fastifySwagger from '@fastify/swagger';
import type { FastifyInstance } from 'fastify';
import { VERSION } from '../../util/package.js';
import type { AdminSources } from '../sources.js';
import { actionRoutes } from './routes/actions.js';
import { agentRoutes } from './routes/agents.js';
import { callRoutes } from './routes/calls.js';
import { configRoutes } from './routes/config.js';
import { fleetRoutes } from './routes/fleet.js';
import { shareRoutes } from './routes/shares.js';
import { taskRoutes } from './routes/tasks.js';
import { usageRoutes } from './routes/usage.js';
import { toJsonSchemas, withZodSchemas } from './routing.js';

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
