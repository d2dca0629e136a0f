import type { FastifyRequest } from 'fastify';
import { z } from 'zod';
import { ANONYMOUS_NAME } from '../../../model/caller.js';
import { Refusal } from '../../../model/refusal.js';
import { storeUnavailable } from '../../../tasks/ownership.js';
import { messageOf } from '../../../util/logger.js';
import { cancelAll } from '../../operator/cancel.js';
import { MAX_OVERRIDES } from '../../operator/overrides.js';
import type { AdminSources } from '../../sources.js';
import { HttpError, unknownTask } from '../errors.js';
import { type Api, pageSize, replies } from '../routing.js';
import {
  AUDIT_KINDS,
  type AuditRecord,
  auditPage,
  type Cancellation,
  cancelResults,
  overrides,
} from '../schemas/action.js';

const body = z.strictObject({ note: z.string().max(200).optional().describe('Why, for the audit record.') });

const cancelSchema = {
  operationId: 'cancelTask',
  summary: 'Cancels a task as its owner would, and gives the result for each',
  params: z.object({ agent: z.string(), id: z.string() }),
  body: body.extend({ descendants: z.boolean().default(false).describe('Also every task that it started.') }),
  response: replies(cancelResults),
};

const callerSchema = (operationId: string, summary: string) => ({
  operationId,
  summary,
  params: z.object({ name: z.string().min(1).max(400).describe("A consumer's name, or issuer:subject.") }),
  body,
  response: replies(overrides),
});

const replicaSchema = (operationId: string, summary: string) => ({
  operationId,
  summary,
  params: z.object({ agent: z.string(), id: z.string().describe("The replica's `id`.") }),
  body,
  response: replies(overrides),
});

const overridesSchema = {
  operationId: 'listOverrides',
  summary: 'The blocked callers and drained replicas',
  response: replies(overrides),
};

const auditSchema = {
  operationId: 'listAudit',
  summary: 'Actions, looks at content and failed sign-ins, the latest first',
  querystring: z.strictObject({
    kind: z.enum(AUDIT_KINDS).optional(),
    limit: pageSize,
    cursor: z
      .string()
      .regex(/^[!-~]{1,256}$/, 'pass `next` of the page before')
      .optional(),
  }),
  response: replies(auditPage),
};

const stored = <T>(work: Promise<T>) =>
  work.catch((error) => Promise.reject(error instanceof Refusal ? error : storeUnavailable(error)));

export function actionRoutes(api: Api, sources: AdminSources): void {
  const { audit, overrides, ledger } = sources;
  type Request = Pick<FastifyRequest, 'actor'> & { body: { note?: string } };
  type Entry = Pick<AuditRecord, 'action' | 'agent' | 'target'>;

  /** Runs an action only after its record is stored. */
  async function audited<T>({ actor, body }: Request, entry: Entry, run: () => Promise<T>, sum = (_: T) => 'done') {
    const finish = await audit.record(actor, { ...entry, note: body.note });
    try {
      const result = await stored(run());
      await finish(sum(result));
      return result;
    } catch (error) {
      await finish(`failed: ${messageOf(error)}`);
      throw error;
    }
  }

  async function change(request: Request, entry: Entry, run: () => Promise<void>) {
    await audited(request, entry, run);
    return listed();
  }

  const listed = () => ({
    blocks: overrides.blocks.map(({ callerId: _id, ...it }) => it),
    drains: [...overrides.drains],
  });
  const made = ({ actor, body }: Request) => ({ at: Date.now(), by: actor.name, note: body.note });

  api.post('/api/tasks/:agent/:id/cancel', { schema: cancelSchema }, async (request) => {
    const { agent, id } = request.params;
    const { descendants } = request.body;
    if (!(await ledger.record(agent, id))?.lifecycle) throw unknownTask();
    const entry = { action: descendants ? 'cancel_tree' : 'cancel', agent, target: id } as const;
    return audited(request, entry, () => cancelAll(sources, { agent, id }, descendants), tally);
  });

  const blockSchema = callerSchema('blockCaller', 'Refuses a caller at every agent, and ends its calls and webhooks');
  api.post('/api/callers/:name/block', { schema: blockSchema }, async (request) => {
    const { name } = request.params;
    const id = name.includes(':') || Object.hasOwn(sources.settings().consumers, name) ? sources.callerId(name) : '';
    if (name === ANONYMOUS_NAME)
      throw new HttpError(409, 'Anonymous callers cannot be blocked. Make the agent ask for a credential.');
    if (!id) throw new HttpError(404, "The config has no such caller. Give a consumer's name, or issuer:subject.");
    if (overrides.blocks.length >= MAX_OVERRIDES)
      throw new HttpError(409, `${MAX_OVERRIDES} callers are blocked. Unblock one.`);
    const block = { caller: name, ...made(request) };
    return change(request, { action: 'block', target: name }, () => overrides.setBlock(id, block));
  });

  api.post(
    '/api/callers/:name/unblock',
    { schema: callerSchema('unblockCaller', 'Lifts a block') },
    async (request) => {
      const { name } = request.params;
      await stored(overrides.refresh());
      const block = overrides.blocks.find((it) => it.caller === name || it.callerId === sources.callerId(name));
      if (!block) throw new HttpError(404, 'This caller is not blocked. GET /api/overrides lists those who are.');
      return change(request, { action: 'unblock', target: name }, () => overrides.setBlock(block.callerId, undefined));
    },
  );

  const drainSchema = replicaSchema('drainReplica', 'Gives a replica no new work. Its tasks stay with it');
  api.post('/api/agents/:agent/replicas/:id/drain', { schema: drainSchema }, async (request) => {
    const { agent, id } = request.params;
    const replicas = sources.agents().get(agent)?.upstream.replicas ?? [];
    if (!replicas.some((replica) => replica.id === id)) {
      throw new HttpError(404, "There is no such replica. GET /api/agents/NAME gives each one's `id`.");
    }
    if (overrides.drains.length >= MAX_OVERRIDES) {
      throw new HttpError(409, `${MAX_OVERRIDES} replicas are drained. Restore those that have left.`);
    }
    const drain = { agent, replica: id, ...made(request) };
    return change(request, { action: 'drain', agent, target: id }, () => overrides.setDrain(agent, id, drain));
  });

  const restoreSchema = replicaSchema('restoreReplica', 'Gives a drained replica its own weight again');
  api.post('/api/agents/:agent/replicas/:id/restore', { schema: restoreSchema }, async (request) => {
    const { agent, id } = request.params;
    await stored(overrides.refresh());
    if (!overrides.drains.some((it) => it.agent === agent && it.replica === id)) {
      throw new HttpError(404, 'No operator has drained this replica. A weight of 0 in the config is changed there.');
    }
    return change(request, { action: 'restore', agent, target: id }, () => overrides.setDrain(agent, id, undefined));
  });

  api.get('/api/overrides', { schema: overridesSchema }, async () => {
    if (!overrides.isKnown) await stored(overrides.refresh());
    return listed();
  });

  api.get('/api/audit', { schema: auditSchema }, async ({ query }) => ({
    ...(await stored(audit.list(query))),
    retentionMs: sources.settings().admin.auditRetention,
  }));
}

/** Such as `3 canceled, 1 already ended`. */
function tally({ results }: Cancellation): string {
  const names = results.map(({ result }) => result.replace('_', ' '));
  return Array.from(new Set(names), (name) => `${names.filter((it) => it === name).length} ${name}`).join(', ');
}
