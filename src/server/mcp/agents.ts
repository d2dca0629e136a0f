import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { valuesFor } from '../../a2a/card/spelling.js';
import type { CardSummary } from '../../a2a/card/summary.js';
import type { Access } from '../../auth/authenticator.js';
import { GET_CARD } from '../../model/access-rule.js';
import { Refusal } from '../../model/refusal.js';
import { admitsAnonymous } from '../../model/security.js';
import type { ServedAgent, Snapshot } from '../../registry/snapshot.js';
import { nextTurn } from '../../util/turns.js';
import type { McpContext, McpDeps } from './context.js';

const AGENTS_PER_TURN = 100;
/** Callers whose verdicts are kept. Each has at most one for every agent. */
const MAX_REMEMBERED = 64;

const UNDECIDED = "The store or the token's issuer is unavailable.";

/** An agent that one caller may send messages to. */
export interface UsableAgent {
  readonly name: string;
  /** Unset when the caller may not read the card. */
  readonly card: CardSummary | undefined;
  readonly tenant: string | undefined;
  readonly streams: boolean;
}

/** The caller's agents by name, of those that are `wanted`. A large fleet is gone through in turns. */
export async function usableAgents(
  context: McpContext,
  most = Infinity,
  wanted = (_agent: ServedAgent) => true,
): Promise<UsableAgent[]> {
  const { deps, share, downstream } = context;
  const snapshot = deps.current();
  const verdicts = verdictsFor(context, snapshot);
  const usable: UsableAgent[] = [];
  let judged = 0;
  for (const agent of snapshot.agents.values()) {
    if (usable.length >= most) break;
    if (!wanted(agent)) continue;
    const card = agent.cards.current;
    let known = verdicts.get(agent);
    if (!known || known.card !== card) {
      if (judged++ % AGENTS_PER_TURN === 0) {
        await nextTurn();
        await share.turn(downstream.signal);
      }
      const began = performance.now();
      known = { card, verdict: await judge(context, agent) };
      share.spend(performance.now() - began);
      if (known.verdict !== UNDECIDED) verdicts.set(agent, known);
    }
    if (typeof known.verdict !== 'string') usable.push(known.verdict);
  }
  return usable.sort((a, b) => (a.name < b.name ? -1 : 1));
}

type Verdicts = Map<ServedAgent, { readonly card: unknown; readonly verdict: UsableAgent | string }>;

const remembered = new WeakMap<Snapshot, LRUCache<string, Verdicts>>();

/** A verdict depends only on the config, the card, the credentials and the address. Those are verified each time. */
function verdictsFor({ credentials, info }: McpContext, snapshot: Snapshot): Verdicts {
  const callers = remembered.get(snapshot) ?? new LRUCache({ max: MAX_REMEMBERED });
  remembered.set(snapshot, callers);
  const held = credentials.map((it) => [
    it.kind === 'token' ? [it.token, it.claims] : it.kind === 'key' ? it.digest : it.certificate,
    it.caller,
    [...(it.scopes ?? [])],
  ]);
  const key = hash('sha256', JSON.stringify([held, info.address]));
  const verdicts = callers.get(key) ?? new Map();
  callers.set(key, verdicts);
  return verdicts;
}

/** Undefined alike for an agent that is unknown, unlisted or forbidden. Only the log says which. */
export async function usableAgent(context: McpContext, name: string): Promise<UsableAgent | undefined> {
  const { deps, info, caller } = context;
  const agent = deps.current().agents.get(name);
  const verdict = agent && (await judge(context, agent));
  if (typeof verdict !== 'string') return verdict;
  const fields = { agent: name, caller: caller?.name, requestId: info.requestId, detail: verdict };
  deps.services.log.info(fields, 'an MCP caller asked for an agent that is hidden from it');
  return undefined;
}

const warnedOf = new WeakSet<object>();

/** The operator did not ask to hide this agent, and so is told, once for each of its configs. */
function hiddenFromAll({ services }: McpDeps, { name, settings }: ServedAgent, detail: string): string {
  if (!warnedOf.has(settings)) services.log.warn({ agent: name, detail }, 'an agent cannot be offered over MCP');
  warnedOf.add(settings);
  return detail;
}

/** The agent, or why it is hidden. The pipeline judges each call again. */
async function judge({ head, info, credentials, deps }: McpContext, agent: ServedAgent): Promise<UsableAgent | string> {
  const { name, settings } = agent;
  const card = agent.cards.current;
  if (!settings.listed) return 'It is not listed.';
  if (!card) return 'It has no card yet.';
  if (settings.auth === 'delegate' && !admitsAnonymous(card.security)) {
    return hiddenFromAll(deps, agent, 'It checks credentials itself, and those of an MCP caller are never passed on.');
  }
  const { targets, translates } = card.table;
  const target = targets.find(({ binding, generation }) => binding === 'jsonrpc' && generation === 'modern');
  if (!target && !translates) {
    return hiddenFromAll(deps, agent, 'It lacks A2A 1.0 over JSON-RPC. Remove its `translate: false`.');
  }
  const tenant = (target ?? targets.find(({ generation }) => generation === 'modern'))?.tenant;
  const { address } = info;
  const authenticator = agent.authenticatorFor(card.security);
  try {
    const identity = await authenticator.authenticate({ ...head, address, verified: credentials });
    const may = (access: Access) => {
      try {
        authenticator.authorize(identity, access);
        return true;
      } catch {
        return false;
      }
    };
    const [capabilities] = valuesFor(card.originals.modern, 'capabilities');
    const streams =
      valuesFor(capabilities, 'streaming').includes(true) &&
      may({ operation: 'SendStreamingMessage', tenant, address });
    if (!streams) authenticator.authorize(identity, { operation: 'SendMessage', tenant, address });
    const showsCard = !settings.card.requireCredential || may({ operation: GET_CARD, address });
    return { name, card: showsCard ? card.summary : undefined, tenant, streams };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return error.reason === 'STORE_UNAVAILABLE' || error.reason === 'ISSUER_UNAVAILABLE'
      ? UNDECIDED
      : (error.detail ?? error.message);
  }
}
