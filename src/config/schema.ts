import { z } from 'zod';
import {
  hostPattern,
  httpUrl,
  listenAddress,
  origin,
  proxyRange,
  publicAddress,
  redisUrl,
  rootUrl,
  traceUrl,
} from './addresses.js';
import { agentSchema, callerSelector } from './schemas/agent.js';
import { consumerSchema } from './schemas/consumer.js';
import { discoverySchema } from './schemas/discovery.js';
import { mcpSchema } from './schemas/mcp.js';
import { issuerSchema } from './schemas/oauth.js';
import { budgetSchema, priceSchema } from './schemas/usage.js';
import { duration, durationOrZero, filePath, longDuration, secret, sizeUpTo, text } from './values.js';

const storeSchema = z.strictObject({
  path: filePath.optional().describe('Folder of the embedded store. Unset: .a2a-gateway in the working directory.'),
  maxSize: sizeUpTo('1024GiB')
    .optional()
    .describe("The most that the store may hold. Unset: what its disk or Redis's maxmemory allows."),
  redis: z
    .union([redisUrl, z.array(redisUrl).min(1)], 'write a redis:// URL, or a list of them')
    .transform((url) => [url].flat())
    .optional()
    .describe('redis:// or rediss:// URL; several for Cluster nodes or Sentinels.'),
  cluster: z.boolean().default(false).describe('The `redis` URLs are Cluster nodes.'),
  sentinel: z
    .strictObject({
      name: text.describe("The master's name."),
      username: text.optional().describe('The user on the master.'),
      password: secret.optional().describe('The password on the master.'),
    })
    .optional()
    .describe('The `redis` URLs are Sentinels.'),
  ca: filePath.optional().describe('CA for rediss://.'),
  prefix: z.string().default('a2a-gateway:').describe('Starts every Redis key.'),
  timeout: duration.prefault('1s').describe('The longest wait for Redis.'),
});

/** Each key on its own. What keys say about each other is checked in `checks/`. */
export const configSchema = z.strictObject({
  $schema: z.string().optional().describe('For editors. The gateway ignores it.'),
  listen: listenAddress.prefault('127.0.0.1:8080').describe('HOST:PORT on which clients reach the agents.'),
  publicUrl: rootUrl.optional().describe("May have a path. Unset: the request's own scheme and Host."),
  grpc: z
    .strictObject({
      listen: listenAddress.describe('HOST:PORT on which clients reach the agents over gRPC. `tls` applies to it too.'),
      publicAddress: publicAddress
        .optional()
        .describe("The HOST:PORT in cards. Unset: the card's own host, and this listener's port."),
    })
    .optional()
    .describe('Serve gRPC. Unset: no gRPC listener.'),
  mcp: mcpSchema.prefault({}).describe('The agents as tools for MCP clients.'),
  tls: z
    .strictObject({
      cert: filePath.describe('The certificate chain, in PEM.'),
      key: filePath.describe('Its private key, in PEM.'),
      clientCa: filePath.optional().describe("The CA that signs callers' certificates."),
    })
    .optional()
    .describe('Serve HTTPS on `listen`.'),
  trustedProxies: z.array(proxyRange).prefault([]).describe('CIDRs whose X-Forwarded-* is believed.'),
  admin: z
    .strictObject({
      listen: listenAddress.prefault('127.0.0.1:9464').describe('HOST:PORT of metrics, probes, the API and console.'),
      token: secret.optional().describe('A shared secret that may read /api and the console.'),
      allow: z.array(callerSelector).optional().describe("Whose issuers' tokens may read. Unset: nobody's."),
      operators: z
        .array(callerSelector)
        .optional()
        .describe(
          'Who may also cancel, block and drain. Write admin.token for its holders, or (local) for this machine.',
        ),
      auditRetention: longDuration.prefault('90d').describe('How long audit records are kept.'),
      traceUrl: traceUrl.optional().describe('Link to a trace, with {traceId} in it.'),
    })
    .prefault({})
    .describe('The admin listener.'),
  store: storeSchema.prefault({}).describe('Where tasks, owners and limits are kept.'),
  tracing: z
    .strictObject({
      endpoint: httpUrl.optional().describe('An OTLP collector. Unset and no OTEL_* variable: no export.'),
      sampleRatio: z.number().min(0).max(1).optional().describe('The share of new traces that is kept.'),
    })
    .prefault({})
    .describe('OpenTelemetry traces.'),
  log: z
    .strictObject({
      level: z.enum(['debug', 'info', 'warn', 'error']).default('info').describe('The least severe level written.'),
      access: z.boolean().default(true).describe('One line for each call.'),
    })
    .prefault({})
    .describe('The log on standard output.'),
  cardSigning: z
    .strictObject({ key: filePath.describe('The private key.') })
    .optional()
    .describe('Sign published cards. Needs `publicUrl`.'),
  cors: z
    .strictObject({ origins: z.array(origin).prefault([]).describe('Web origins that may call agents, or "*".') })
    .prefault({})
    .describe('Calls from browsers.'),
  requestTimeout: duration.prefault('10s').describe('To receive a request, plus a second for each 32 KiB received.'),
  keepAliveTimeout: duration.prefault('75s').describe("How long a caller's idle connection is kept."),
  overload: z
    .strictObject({
      maxBufferedBytes: sizeUpTo('1024GiB')
        .prefault('512MiB')
        .describe('All requests, replies and events held at once.'),
      maxEventLoopDelay: durationOrZero
        .prefault('1s')
        .describe("The heaviest users' calls are shed beyond this. 0s: never."),
      maxConnections: z
        .int()
        .positive()
        .optional()
        .describe("Callers' connections. Unset: what the limit on open files allows."),
    })
    .prefault({})
    .describe('What callers and agents share.'),
  delegation: z
    .strictObject({
      maxDepth: z.int().min(0).max(100).default(12).describe('The most levels of sends below a root.'),
      maxCalls: z.int().min(0).default(1000).describe('The most sends under one root.'),
    })
    .prefault({})
    .describe('Limits on agents that call agents.'),
  shutdownDelay: durationOrZero.prefault('0s').describe('After SIGTERM: not ready, still accepting.'),
  drainTimeout: durationOrZero.prefault('20s').describe('How long calls in flight then get to finish.'),
  consumers: z
    .record(z.string(), consumerSchema)
    .prefault({})
    .describe('Callers known by API key, Basic password or client certificate, by name.'),
  issuers: z.record(z.string(), issuerSchema).prefault({}).describe('Trusted token issuers, by name.'),
  prices: z.record(z.string(), priceSchema).prefault({}).describe('By model name. `default` is for every other.'),
  budgets: z.array(budgetSchema).prefault([]).describe('New sends are refused once one of these is spent.'),
  defaults: agentSchema
    .omit({ url: true, host: true, card: true, endpoints: true })
    .prefault({})
    .describe("For every agent. An agent's push, timeouts and tasks merge with it; its other values replace it."),
  agents: z.record(z.string(), agentSchema).optional().describe('The agents, by name.'),
  include: z
    .array(text)
    .prefault([])
    .describe("Teams' files, as globs from this file's folder. Each holds `agents` and `consumers`."),
  discovery: discoverySchema.prefault({}).describe('Agents that appear by themselves.'),
  sources: z
    .strictObject({
      allowKeys: z.array(text).prefault([]).describe('More agent keys that teams may set, such as push.mode.'),
      allowHosts: z
        .array(hostPattern)
        .optional()
        .describe('The names, *.suffixes and CIDRs that included files may reach. Unset: any.'),
      allowShared: z
        .array(rootUrl)
        .prefault([])
        .describe("URLs at and below which an included file may use another source's address."),
    })
    .prefault({})
    .describe('What included files and Services may do.'),
});
