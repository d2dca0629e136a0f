import { z } from 'zod';
import { OPERATIONS } from '../../model/call.js';
import { MAX_WEIGHT, type ReplicaEntry } from '../../model/replica-spec.js';
import { agentUrl, grpcAddress, hostName, pathOrUrl, rootUrl, webhookHost } from '../addresses.js';
import { duration, durationOrZero, filePath, filePathOrUrl, longDuration, scopes, sizeUpTo, text } from '../values.js';
import { guardrailSchema } from './guardrail.js';
import { upstreamAuthSchema } from './oauth.js';
import { agentUsageSchema } from './usage.js';

const names = z.array(text);
const count = z.int().positive();
// A body is parsed as one string, and a string cannot be much longer.
const bodySize = sizeUpTo('500MiB');

export const callerSelector = z.union(
  [
    text,
    z.strictObject({
      issuer: text.optional().describe('Callers with a token of this entry under `issuers`.'),
      group: text.optional().describe('Callers in this group.'),
      team: text.optional().describe('Callers of this team.'),
    }),
  ],
  'write a consumer, "issuer:subject", or a mapping such as { group: finance }',
);

/** The session and user headers of Bedrock AgentCore, kagent's user header, and the usual name of a session's. */
const TASK_HEADERS = [
  'x-amzn-bedrock-agentcore-runtime-session-id',
  'x-amzn-bedrock-agentcore-runtime-user-id',
  'x-user-id',
  'x-session-id',
];
const CREDENTIAL_NAME =
  /authorization|cookie|token|secret|passw|credential|jwt|signature|bearer|dpop|assertion|oidc[-_]data|(api|access|auth|app|application|client|functions|private|subscription)[-_]?key|(^|[-_])auth(entication)?$/;

const taskHeader = text
  .toLowerCase()
  .regex(/^[\w!#$%&'+.^`|~-]+$/, "write one header's whole name, such as X-Tenant-Id")
  .refine(
    (name) => !CREDENTIAL_NAME.test(name),
    "names a credential, and the gateway keeps none of a caller's; give it one of its own in upstreamAuth",
  );

const rateLimit = z.strictObject({
  per: z.enum(['caller', 'ip', 'agent']).default('caller').describe('Whose calls are counted together.'),
  requests: count.describe('Calls admitted in one window.'),
  window: duration.describe('The length of a window.'),
  operations: z.array(z.enum(OPERATIONS)).min(1).optional().describe('Unset: every call.'),
  overrides: z.record(z.string(), count).prefault({}).describe('Another `requests` for the named callers.'),
});

const weight = z.int().min(0).max(MAX_WEIGHT);
const releaseName = text.regex(/^\w[\w.+-]{0,62}$/, 'write up to 63 letters, digits and . _ + -, such as v2.1');

const replica = z.union(
  [
    agentUrl,
    z.strictObject({
      url: agentUrl.describe("The replica's base URL."),
      weight: weight.optional().describe('Its share of new work. 0 drains it. Unset: 1.'),
      release: releaseName.optional().describe('What it runs, by which metrics and the console compare replicas.'),
    }),
  ],
  'write a URL, or a mapping such as { url: "http://10.0.0.2:9000", weight: 1, release: v2 }',
);

export const agentSchema = z.strictObject({
  url: z
    .union([agentUrl, z.array(replica).min(1)], 'write a URL, or a list of URLs')
    .transform((url): ReplicaEntry[] => [url].flat())
    .describe('Base URL, or a list of replicas.'),
  resolve: z
    .enum(['name', 'addresses'])
    .default('name')
    .describe("`addresses`: every address of a URL's host name is a replica."),
  affinity: z
    .enum(['context', 'task', 'off'])
    .default('context')
    .describe('What stays on the replica where it began: a context with all its tasks, each task, or nothing.'),
  host: hostName.optional().describe('Also serve this agent at the root of that host name.'),
  maintainer: text
    .regex(/^[^\p{C}]{0,127}$/u, 'write up to 127 characters on one line')
    .optional()
    .describe('Who runs this agent, for the console and for routing alerts.'),
  card: z
    .strictObject({
      url: pathOrUrl.optional().describe('Path or URL of the card, when it is not at a well-known path.'),
      file: filePath.optional().describe('Read the card from this file.'),
      refresh: duration.prefault('60s').describe('How often the card is fetched again.'),
      trustedKeys: filePathOrUrl.optional().describe("JWKS file or URL that the card's signature must verify against."),
      requireCredential: z.boolean().default(false).describe('Serve the card to authenticated callers only.'),
    })
    .prefault({})
    .describe("Where the agent's card is found."),
  endpoints: z
    .strictObject({
      jsonrpc: pathOrUrl.optional().describe('The JSON-RPC endpoint.'),
      rest: pathOrUrl.optional().describe('The base of the HTTP+JSON routes.'),
      grpc: grpcAddress
        .optional()
        .describe('HOST:PORT of the gRPC server, or ":PORT" on each replica. With grpcs://, TLS.'),
    })
    .prefault({})
    .describe('Upstream paths or URLs, where the card misstates them.'),
  listed: z.boolean().default(true).describe('Show this agent in the catalog.'),
  tls: z
    .strictObject({
      ca: filePath.optional().describe("The CA that signed the agent's certificate."),
      cert: filePath.optional().describe('A client certificate to show the agent.'),
      key: filePath.optional().describe("That certificate's private key."),
    })
    .prefault({})
    .describe('TLS towards the agent.'),
  proxy: z
    .boolean()
    .default(false)
    .describe('Reach this agent through HTTPS_PROXY or HTTP_PROXY, subject to NO_PROXY.'),
  health: z
    .strictObject({
      path: pathOrUrl.optional().describe('A path that must answer 2xx. Unset: a connection is enough.'),
      interval: durationOrZero.prefault('10s').describe('Time between checks. 0s: only while a replica is down.'),
    })
    .prefault({})
    .describe('Active health checks.'),
  security: z
    .strictObject({
      schemes: z
        .record(z.string(), z.record(z.string(), z.unknown()))
        .prefault({})
        .describe('Security schemes by name, as in a card.'),
      requirements: z
        .array(z.record(z.string(), scopes))
        .optional()
        .describe('Alternatives, each a set of schemes with their scopes. Unset: any one scheme.'),
    })
    .optional()
    .describe('Replaces what the card declares, and is published in the card.'),
  auth: z.enum(['enforce', 'delegate']).default('enforce').describe('`delegate`: the agent checks credentials itself.'),
  issuers: names.optional().describe('Issuers whose tokens this agent accepts. Unset: all.'),
  allow: z.array(callerSelector).optional().describe('The callers admitted. Unset: whoever meets the requirements.'),
  require: text.optional().describe('A CEL expression that must be true of every call.'),
  operationScopes: z.partialRecord(z.enum(OPERATIONS), scopes).prefault({}).describe('Extra scopes, by operation.'),
  upstreamAuth: upstreamAuthSchema,
  ownership: z
    .enum(['strict', 'adopt', 'off'])
    .default('strict')
    .describe('A task that the gateway has never seen is refused (strict) or goes to its first caller (adopt).'),
  seeAllTasks: z.array(callerSelector).prefault([]).describe("Callers who may use every caller's tasks."),
  limits: z.array(rateLimit).prefault([]).describe('Rate limits. All that match a call must pass.'),
  maxConcurrentCalls: count.optional().describe('Calls and streams in flight to the agent from one gateway.'),
  maxStreamsPerCaller: count.optional().describe('Streams that one caller may have open.'),
  maxOpenTasksPerCaller: count.optional().describe('Unfinished tasks that one caller may have.'),
  maxBodySize: bodySize.prefault('16MiB').describe('The largest request.'),
  maxResponseSize: bodySize.prefault('64MiB').describe('The largest reply or single event that is read.'),
  timeouts: z
    .strictObject({
      connect: duration.prefault('5s').describe('To open a connection.'),
      response: duration.prefault('15m').describe("Until the agent's response headers."),
      idle: duration.prefault('1h').describe('Silence in a reply or stream.'),
      keepAlive: duration
        .prefault('1s')
        .describe("How long an unused connection is kept. Keep it below the agent's own."),
    })
    .prefault({})
    .describe('How long the agent is waited for. A stream has no total limit.'),
  heartbeat: durationOrZero.prefault('4s').describe('Silence after which a stream gets a comment line. 0s: never.'),
  tasks: z
    .strictObject({
      stuckAfter: longDuration.prefault('15m').describe('Time without a change after which a running task is stuck.'),
      maxAge: longDuration.optional().describe('Time after which a running task is stuck even if it reports progress.'),
      headers: z
        .array(taskHeader)
        .prefault(TASK_HEADERS)
        .describe("The caller's headers that the gateway repeats in its own requests about a task."),
      followUp: durationOrZero.prefault('30s').describe('Silence after which the gateway asks the agent. 0s: never.'),
      retention: longDuration.prefault('7d').describe('How long a task is remembered after its last use.'),
      contextRetention: longDuration.prefault('30d').describe('How long a context is remembered after its last use.'),
    })
    .prefault({})
    .describe('How tasks are followed.'),
  push: z
    .strictObject({
      mode: z
        .enum(['passthrough', 'relay', 'off'])
        .default('passthrough')
        .describe('Who calls the webhook: the agent (passthrough), the gateway (relay) or nobody.'),
      allow: z.array(webhookHost).optional().describe('Only these webhook hosts.'),
      allowPrivate: z.boolean().default(false).describe('Accept webhooks on private and loopback addresses.'),
      callbackUrl: rootUrl.optional().describe('Where agents reach the gateway. Unset: `publicUrl`.'),
      timeout: duration.prefault('15s').describe('For one delivery attempt.'),
      giveUpAfter: duration.prefault('24h').describe('How long a relayed notification is retried.'),
      maxQueued: count.default(1000).describe('Notifications that may wait for one webhook.'),
      maxQueueSize: sizeUpTo('1024GiB').prefault('256MiB').describe('All the notifications that wait for one agent.'),
    })
    .prefault({})
    .describe('Push notifications.'),
  translate: z.boolean().default(true).describe('Serve the A2A versions and bindings that the agent lacks.'),
  guardrails: z.array(guardrailSchema).prefault([]).describe('Hooks that pass, replace or deny messages, in order.'),
  usage: agentUsageSchema.prefault({}).describe('How its tokens are read and priced.'),
  recordContent: z
    .literal([false, 'failures', true], 'write false, failures or true')
    .default(false)
    .describe('`failures`: keep why a task failed, on the task and its span. `true`: also put message text on spans.'),
  extraMethods: names.prefault([]).describe('Extension RPC methods to let through.'),
  passthrough: names.prefault([]).describe('Non-A2A paths to proxy, such as /files/*.'),
});
