import type { Codec, DecodeOptions } from '../../a2a/codec.js';
import { DIALECTS } from '../../a2a/dialects.js';
import { Losses } from '../../a2a/translate/losses.js';
import type { CardSnapshot } from '../../cards/snapshot.js';
import type { AgentEvent } from '../../model/agent-event.js';
import { isGuarded } from '../../model/guardrail.js';
import type { MetricsSink } from '../../model/metrics-sink.js';
import { Refusal } from '../../model/refusal.js';
import type { Snapshot } from '../../registry/snapshot.js';
import type { Share, Shares } from '../../shares/shares.js';
import { overloaded } from '../../shares/shortages.js';
import type { TaskAddress } from '../../tasks/address.js';
import type { PollAgent } from '../../tasks/types.js';
import { keyedLimit } from '../../util/per-key.js';
import { checkedReason } from '../guardrails/failure-reason.js';
import { callAsOwner, getTask } from './get-task.js';

const POLL_TIMEOUT_MS = 30_000;
const CANCEL_TIMEOUT_MS = 10_000;
/** An agent's replies over this size are read one at a time, or together they would fill the budget and all fail. */
const LARGE_BYTES = 1024 * 1024;

interface Reading {
  readonly signal: AbortSignal;
  readonly share: Share;
  onBytes(bytes: number): Promise<void> | undefined;
}

/** How the ledger asks about a task while its caller is away. */
export function agentPoller(current: () => Snapshot, shares: Shares, metrics: MetricsSink): PollAgent {
  const budgeted = budgetedReads(shares, POLL_TIMEOUT_MS);
  return async (name, task, decoding?: DecodeOptions) => {
    const found = await findAgent(current(), name, task, 'a2a-gateway follow-up');
    if (typeof found === 'string') return found;
    const { agent, card, headers } = found;
    const ask = (address: TaskAddress) =>
      budgeted(name, (reading) => getTask(agent, card, address, { headers, decoding, historyLength: 0, ...reading }));
    try {
      let { status, reply } = await ask(task);
      // Asked in 0.3, the Python SDK 1.1 reports a task that it does not know as an internal error.
      if (isAgentFault(status, reply.facts) && alsoSpeaks10(card, task)) {
        const dialect = DIALECTS[task.dialect.binding]['1.0'];
        ({ status, reply } = await ask({ ...task, dialect }));
      }
      const { facts } = reply;
      const wantsReason =
        (decoding ?? agent.settings).recordContent && ['failed', 'rejected'].includes(facts.state ?? '');
      if (facts.kind === 'task' && wantsReason && isGuarded(agent.settings, 'reply')) {
        const occasion = { agent: agent.settings, share: shares.own(name), metrics };
        return { ...facts, reason: await checkedReason(occasion, task, reply) };
      }
      if (facts.kind === 'task') return facts;
      if (facts.taskNotFound) return 'gone';
      if (status === 429 || isAgentFault(status, facts)) throw new Error(`GetTask failed with ${facts.errorCode}`);
    } catch (error) {
      if (!(error instanceof Refusal && error.reason === 'UPSTREAM_AUTH_FAILED')) throw error;
    }
    return 'cannot_ask';
  };
}

/** Sends CancelTask for an operator, as the task's owner would. An agent's error is an event too. */
export function agentCanceler(current: () => Snapshot, shares: Shares): PollAgent {
  const budgeted = budgetedReads(shares, CANCEL_TIMEOUT_MS);
  return async (name, task) => {
    const found = await findAgent(current(), name, task, 'a2a-gateway operator');
    if (typeof found === 'string') return found;
    const { agent, card, headers } = found;
    const request = { operation: 'CancelTask', tenant: task.tenant, params: { id: task.id } } as const;
    const encode = (codec: Codec) => codec.encodeRequest(request, task.dialect, new Losses());
    const { reply } = await budgeted(name, (reading) =>
      callAsOwner(agent, card, task, encode, { method: 'CancelTask', headers, ...reading }),
    );
    return reply.facts.taskNotFound ? 'gone' : reply.facts;
  };
}

/** What it takes to ask about a task with no caller at hand, or why that cannot be done. */
async function findAgent({ agents }: Snapshot, name: string, task: TaskAddress, userAgent: string) {
  const agent = agents.get(name);
  if (!agent || agent.credentials.needsCaller) return 'cannot_ask';
  if (agent.upstream.hasLostTasksOf(task.replica)) return 'gone';
  const card = await agent.cards.ensure();
  return { agent, card, headers: { ...(await agent.credentials.own()), 'user-agent': userAgent } };
}

function isAgentFault(status: number, { errorCode, taskNotFound }: AgentEvent): boolean {
  return !taskNotFound && (status >= 500 || errorCode === -32603);
}

function alsoSpeaks10(card: CardSnapshot, { dialect, tenant }: TaskAddress): boolean {
  return (
    dialect.version !== '1.0' &&
    card.table.targets.some(
      (it) => it.binding === dialect.binding && it.generation === 'modern' && it.tenant === tenant,
    )
  );
}

/** Runs requests of the gateway's own with their replies inside the byte budget, and charges them to the agent. */
function budgetedReads(shares: Shares, timeoutMs: number) {
  const oneAtATime = keyedLimit(1);
  return async <Result>(agent: string, read: (reading: Reading) => Promise<Result>): Promise<Result> => {
    const share = shares.own(agent);
    const controller = new AbortController();
    const timer = setTimeout(() => controller.abort(new Error(`no answer within ${timeoutMs} ms`)), timeoutMs);
    const lease = share.lease({ evict: () => controller.abort(overloaded()) });
    let size = 0;
    let endTurn: (() => void) | undefined;

    function takeTurn(): Promise<void> {
      const ended = new Promise<void>((resolve) => {
        endTurn = resolve;
      });
      return new Promise((start) => void oneAtATime(agent, () => Promise.resolve(start()).then(() => ended)));
    }

    function onBytes(bytes: number): Promise<void> | undefined {
      size += bytes;
      share.moved(bytes);
      if (!lease.resize(size)) throw overloaded();
      return size > LARGE_BYTES && !endTurn ? takeTurn() : share.turn(controller.signal);
    }

    share.begin();
    try {
      await share.turn(controller.signal);
      return await read({ signal: controller.signal, share, onBytes });
    } finally {
      clearTimeout(timer);
      lease.resize(0);
      endTurn?.();
      share.end();
    }
  };
}
