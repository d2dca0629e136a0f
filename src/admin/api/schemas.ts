import { z } from 'zod';
import { EVENT_KINDS } from '../../model/agent-event.js';
import { BINDINGS } from '../../model/call.js';
import { STREAM_ENDS } from '../../model/call-report.js';
import { SHORT_RESOURCES, SHORTAGE_ACTIONS } from '../../model/metrics-sink.js';
import { OUTCOMES } from '../../model/refusal.js';
import { TASK_STATES } from '../../model/task-state.js';

// The replies of the admin API. The console takes its types from here, so this file needs nothing of Node.

const list = <Item extends z.ZodType>(item: Item) => z.array(item).readonly();
const count = z.int().min(0);
const time = (what: string) => z.number().describe(`${what}, in epoch milliseconds.`);
const now = time("The gateway's clock");
export const taskState = z.enum(TASK_STATES);

const figures = z.object({
  calls: count,
  failed: count.describe('The agent erred, was silent, or could not be used.'),
  refused: count.describe("The gateway turned the call down, or the agent turned down a caller's mistake."),
  p50Ms: z.number().nullable().describe('Estimated from a histogram. For a stream, the wait for its first event.'),
  p95Ms: z.number().nullable(),
});

const traffic = figures
  .extend({
    callsPerSecond: z.number(),
    from: time('The start of the first step'),
    stepMs: count,
    steps: list(figures).describe('Oldest first. The last is still filling.'),
  })
  .describe('The calls that this process finished in the last five minutes.');

const taskCounts = z
  .object({
    open: z.partialRecord(taskState, count).describe('By the state last seen, the unobserved included.'),
    waiting: count.optional().describe('Last seen waiting on their caller, the unobserved included.'),
    stuck: count,
    unobserved: count,
    failed: count.describe('In the last five minutes.'),
    completed: count.describe('In the last five minutes.'),
  })
  .optional()
  .describe('Missing while the store cannot be read.');

const advice = z.object({ message: z.string(), remedy: z.string() });

const callerUse = z.object({ caller: z.string(), calls: count, errors: count });

const health = z
  .enum(['up', 'degraded', 'down', 'starting'])
  .describe(
    'down: calls cannot be served. degraded: they can, but a replica is down, the card is stale or most tasks fail.',
  );

const agentSummary = z.object({
  name: z.string(),
  title: z.string().optional().describe('The name in its card.'),
  url: z.string().describe('The URL to give to clients.'),
  health,
  problems: list(advice).describe('Why it is down or degraded.'),
  warnings: list(advice),
  versions: list(z.string()).describe('Protocol versions, newest first.'),
  bindings: list(z.string()),
  auth: z.string().optional().describe('The effective auth in plain words. Missing until a card has been read.'),
  public: z.boolean().describe('Callers with no credential are admitted.'),
  replicas: list(
    z.object({
      id: z.string().describe('What its tasks are tied to.'),
      name: z.string().describe("Its pod's name, or else its id."),
      url: z.string(),
      release: z.string().optional(),
      weight: z.number(),
      draining: z.boolean().describe('It has weight 0 or is terminating, so it gets no new work.'),
      healthy: z.boolean(),
      busy: count.describe('Calls in flight from this process.'),
      problem: z.string().optional(),
    }),
  ),
  traffic,
  tasks: taskCounts,
});

export const agentPage = z.object({
  agents: list(agentSummary),
  total: count.describe('How many agents match, on all pages.'),
});

const rollout = z
  .object({
    openTasks: z.record(z.string(), count).describe('By the id of the replica that holds them.'),
    orphanedTasks: count.describe('Open tasks whose replica has left.'),
    partial: z.boolean().describe('There are too many open tasks to read them all, so their counts may be too low.'),
    releases: z
      .array(
        z.object({
          name: z.string(),
          replicas: count,
          share: z.number().describe('Its part of new work by weight, from 0 to 1.'),
          open: count,
          completed: count,
          failed: count,
          canceled: count,
          rejected: count,
          abandoned: count,
        }),
      )
      .describe("Each release's open tasks, and how its tasks ended in the last hour, on all gateways."),
  })
  .describe('Missing for one fixed replica with no release, and while the store is down.');

export type Rollout = z.infer<typeof rollout>;

export const agentDetail = agentSummary.extend({
  now,
  description: z.string().optional(),
  version: z.string().optional().describe("The agent's own version."),
  skills: list(z.object({ id: z.string(), name: z.string(), description: z.string(), tags: list(z.string()) })),
  translated: list(z.string()).describe('Each dialect that the gateway adds, and the one that the agent is asked in.'),
  maintainer: z.string().optional(),
  source: z.string().optional().describe('The included file or Service that it comes from. Missing for the main file.'),
  host: z.string().optional().describe('The host name at whose root it is served too.'),
  listed: z.boolean().describe('Whether the catalog shows it.'),
  ownership: z.enum(['strict', 'adopt', 'off']).describe('In effect, so off for an agent that requires no credential.'),
  allow: list(z.string()).optional().describe('The only callers admitted.'),
  require: z.string().optional().describe('The CEL rule that every call must meet.'),
  push: z.enum(['passthrough', 'relay', 'off']),
  cardSource: z.string().optional().describe('The URL or file where its card was found.'),
  cardFetchedAt: time('When its card was last accepted').optional(),
  rollout: rollout.optional(),
  callers: list(callerUse).describe('Who called it through this process in the last five minutes, busiest first.'),
});

const card = z.record(z.string(), z.unknown());

export const cardPair = z.object({
  original: card.describe('As the agent gives it.'),
  published: card.describe('As clients get it.'),
});

export const fleet = z.object({
  agents: z.record(health, count).describe('How many agents are in each health.'),
  troubled: list(agentSummary.pick({ name: true, health: true, problems: true })).describe(
    'Up to five agents that are down, or else degraded.',
  ),
  traffic,
  tasks: taskCounts,
  uses: list(
    callerUse.extend({
      agent: z.string(),
      callerCalls: count.describe("All of the caller's calls."),
      agentCalls: count.describe("All of the agent's calls."),
    }),
  ).describe('The busiest pairs of caller and agent that this process saw in the last five minutes.'),
  omittedUses: count,
  delegations: list(
    callerUse.extend({
      agent: z.string(),
      callerCalls: count.describe("All of the calling agent's sends."),
      agentCalls: count.describe('All the sends that the agent got from agents.'),
    }),
  ).describe('The same for agents that call agents. `caller` is the agent whose work made the sends.'),
  page: agentPage.describe('Up to 20 agents, counted at the same moment as the totals.'),
});

export const gatewayInfo = z.object({
  instance: z.string().describe('The host name of this process.'),
  startedAt: time('When this process started'),
  now,
  config: z.object({
    failedAt: time('When the latest reload failed, so that an older config is served').optional(),
    problems: list(z.string()).describe('Why it failed.'),
    needsRestart: list(z.string()).describe('Settings that were changed, and are read only at start-up.'),
  }),
  brokenSources: count.describe('How many included files and Services have a mistake.'),
  store: z.enum(['embedded', 'redis']).describe('With redis, tasks are those of every gateway that shares it.'),
  user: z.object({ name: z.string(), isOperator: z.boolean() }).describe('Who is asking, and whether they may act.'),
  agents: list(z.string()).describe('The names of its agents.'),
  publicUrl: z.string().describe('Where clients reach the data listener.'),
  traceUrl: z.string().optional().describe('A link to a trace, with {traceId} in it.'),
});

const call = z.object({
  sequence: count.describe('Rises with each call that this process finishes.'),
  requestId: z.string().describe('Its X-Request-Id.'),
  at: time('When it arrived'),
  endedAt: time('When it ended'),
  agent: z.string().optional().describe('Missing when its path named no agent.'),
  httpMethod: z.string(),
  path: z.string(),
  address: z.string().describe("The client's address."),
  userAgent: z.string().optional(),
  method: z.string().optional().describe('The 1.0 name of its operation. Missing when it was not read as one.'),
  binding: z.enum(BINDINGS),
  version: z.string(),
  caller: z.string().optional(),
  status: count.describe('The HTTP status, or 499 when the caller left before one was sent.'),
  outcome: z.enum(OUTCOMES),
  reason: z.string().optional().describe("The stable reason of the gateway's refusal."),
  explanation: z.string().optional().describe('What went wrong, in plain words.'),
  detail: z.string().optional().describe('More about it, which the caller was not told.'),
  remedy: z.string().optional(),
  errorCode: z.number().optional().describe("The code of the agent's own error."),
  durationMs: z.number(),
  replica: z.string().optional(),
  taskId: z.string().optional(),
  state: taskState.optional().describe('The last state that the agent reported in it.'),
  streamEvents: count.optional(),
  streamEnd: z.enum(STREAM_ENDS).optional(),
  guardrails: z.string().optional().describe('What guardrails decided, and how often.'),
  traceId: z.string().optional(),
});

export const callPage = z.object({
  calls: list(call),
  total: count.describe(
    'How many match. With `recent`, that is the figure, which includes calls that are no longer kept.',
  ),
  kept: count.describe('How many of those can be listed, on all pages.'),
  incomplete: z.boolean().describe('With `recent`: calls were dropped, and no figure says how many of them matched.'),
  next: z.string().optional().describe('The cursor of the next page.'),
});

const taskSummary = z.object({
  agent: z.string(),
  id: z.string(),
  contextId: z.string().optional(),
  state: taskState,
  owner: z.string().optional().describe('The caller whose task it is. Missing when it is anonymous.'),
  replica: z.string().optional(),
  release: z.string().optional().describe('The release on which it began.'),
  startedAt: time('When it was first seen'),
  changedAt: time('When it entered its state'),
  finishedAt: time('When it finished').optional(),
  stuck: z
    .boolean()
    .describe('The agent has shown no progress for `tasks.stuckAfter`, or has worked for `tasks.maxAge`.'),
  unobserved: z.boolean().describe('It has gone quiet, and the gateway cannot ask the agent about it.'),
  abandoned: z.boolean().describe('It never finished: the agent lost it, or its retention ran out.'),
  unnamed: z
    .literal(true)
    .optional()
    .describe("A blocking send that is running. The agent has not named its task, so `id` is the gateway's own."),
});

export const taskPage = z.object({
  now,
  tasks: list(taskSummary),
  next: z.string().optional().describe('The cursor of the next page. A short or empty page can have one.'),
});

const step = z.object({
  state: taskState,
  at: time('When it was seen'),
  durationMs: z.number().optional().describe('The time in this state. Missing on the last step.'),
  via: z
    .enum(['call', 'list', 'webhook', 'follow_up', 'implied'])
    .describe('How it was seen. implied: the agent reported nothing while a caller waited.'),
  traceId: z.string().optional(),
});

const streamEvent = z.object({
  requestId: z.string().describe('The call whose stream carried it.'),
  at: time('When it passed'),
  kind: z.enum(EVENT_KINDS),
  state: taskState.optional(),
  artifactId: z.string().optional(),
  size: count.describe('In bytes.'),
});

const delivery = z.object({
  webhook: z.string().describe("The webhook's origin. Its path can be a secret."),
  receivedAt: time('When the agent sent it'),
  kind: z.enum(EVENT_KINDS),
  state: taskState.optional(),
  result: z.enum(['queued', 'retrying', 'delivered', 'gave_up', 'canceled']),
  attempts: count,
  settledAt: time('When it was delivered, given up or canceled').optional(),
  nextAttemptAt: time('When it is tried again').optional(),
  problem: z.string().optional().describe('Why the last attempt failed.'),
});

const taskUsage = z
  .object({ inputTokens: count, outputTokens: count })
  .optional()
  .describe('Unset: the agent reported none.');

const treeNode = z.object({
  agent: z.string(),
  task: taskSummary
    .extend({ usage: taskUsage })
    .optional()
    .describe('Missing for a send that was answered with a message, or has only just begun.'),
  depth: count,
  parent: count.optional().describe("Its parent's place in the list. Missing for the root."),
  beganFailure: z.literal(true).optional().describe('It failed, as its parent did, and nothing below it had.'),
});

export const taskDetail = taskSummary.extend({
  now,
  parent: z
    .object({ agent: z.string(), id: z.string().optional().describe('Missing while the parent has no task.') })
    .optional()
    .describe('The send during which its caller made this one. Missing for a root.'),
  children: list(z.object({ agent: z.string(), id: z.string(), state: taskState })).describe('The tasks it started.'),
  tree: list(treeNode).describe('Its whole tree. Each node comes before its descendants.'),
  treeIsPartial: z.boolean().describe('The tree has too many tasks to list them all.'),
  rootCaller: z.string().optional().describe('The caller at the root of its tree. Missing when that is anonymous.'),
  team: z.string().optional().describe("The root caller's team."),
  reason: z.string().optional().describe("Why it failed or was rejected, in the agent's words."),
  noReason: z.string().optional().describe('Why the agent gave no `reason` when it was asked.'),
  usage: taskUsage,
  timeline: list(step).describe('Its states, oldest first.'),
  omittedSteps: count.describe('Steps dropped from the middle of a long timeline.'),
  traceIds: list(z.string()).describe('The trace that started it comes first.'),
  calls: list(call).describe('Its latest calls that this process remembers, oldest first.'),
  events: list(streamEvent).describe('Its latest stream events that this process remembers, oldest first.'),
  deliveries: list(delivery).describe('Its relayed push notifications, oldest first.'),
});

const amount = z.object({ used: z.number(), max: z.number() });
const who = { agent: z.string(), caller: z.string().describe("A name, or an anonymous caller's address.") };

export const sharesReport = z.object({
  bytes: amount.describe('Buffered bytes, of overload.maxBufferedBytes.'),
  connections: amount.describe("Callers' connections, of overload.maxConnections."),
  calls: z.number().describe('Calls in flight.'),
  heaviest: z
    .array(
      z.object({
        ...who,
        bytes: z.number(),
        calls: z.number(),
        load: z.number().describe("The part of the event loop's recent time, from 0 to 1."),
      }),
    )
    .describe('Those who take the largest part of any resource now.'),
  shortages: z
    .array(
      z.object({
        ...who,
        resource: z.enum(SHORT_RESOURCES),
        action: z.enum(SHORTAGE_ACTIONS),
        detail: z.string(),
        count: z.number(),
        lastAt: z.number().describe('In epoch milliseconds.'),
      }),
    )
    .describe('Who was held back in the last five minutes, the latest first.'),
});

export type Advice = z.output<typeof advice>;
export type AgentDetail = z.output<typeof agentDetail>;
export type AgentPage = z.output<typeof agentPage>;
export type AgentSummary = z.output<typeof agentSummary>;
export type CardPair = z.output<typeof cardPair>;
export type Fleet = z.output<typeof fleet>;
export type GatewayInfo = z.output<typeof gatewayInfo>;
export type Health = z.output<typeof health>;
export type TaskCounts = z.output<typeof taskCounts>;
export type TrafficFigures = z.output<typeof figures>;
export type TrafficWindow = z.output<typeof traffic>;
export type Call = z.output<typeof call>;
export type CallPage = z.output<typeof callPage>;
export type Delivery = z.output<typeof delivery>;
export type SharesReport = z.output<typeof sharesReport>;
export type Step = z.output<typeof step>;
export type StreamEvent = z.output<typeof streamEvent>;
export type TaskDetail = z.output<typeof taskDetail>;
export type TaskPage = z.output<typeof taskPage>;
export type TaskSummary = z.output<typeof taskSummary>;
