import type { AgentSettings } from '../config/settings.js';
import { isStreaming, type Method } from '../model/call.js';
import type { Caller } from '../model/caller.js';
import { clientKey } from '../model/client-key.js';
import type { ReplyHeaders } from '../model/http.js';
import { Refusal } from '../model/refusal.js';
import type { LimitResult, LimitStore, Rate } from './limit-store.js';
import { type Rule, rulesByMethod } from './rules.js';

export interface Admission {
  /** For the reply, whatever it turns out to be. */
  readonly headers?: ReplyHeaders;
  /** Frees the call's stream slot. Call it when the call ends, or when a later phase refuses it. */
  release(): void;
}

export interface Limits {
  /** Rejects with a Refusal. A refused call counts against no limit. */
  admit(method: Method, caller: Caller | undefined, address: string): Promise<Admission>;
}

const UNLIMITED: Admission = { release() {} };

/** An agent's rate limits and stream slots. */
export function compileLimits(agent: AgentSettings, store: LimitStore): Limits {
  const rulesFor = rulesByMethod(agent);
  const maxStreams = agent.maxStreamsPerCaller;
  const streamKey = `{${agent.name}}:streams:`;

  return {
    async admit(method, caller, address) {
      const rules = rulesFor.get(method) ?? [];
      const streams =
        maxStreams !== undefined && isStreaming(method)
          ? { key: streamKey + clientKey(caller, address), max: maxStreams }
          : undefined;
      if (rules.length === 0 && !streams) return UNLIMITED;

      const rates = rules.map((rule) => rule.rateFor(caller, address));
      return admissionFor(await store.take(rates, streams), rules, rates, maxStreams);
    },
  };
}

function admissionFor(
  result: LimitResult,
  rules: readonly Rule[],
  rates: readonly Rate[],
  maxStreams?: number,
): Admission {
  const tightest = tightestOf(result, rules, rates);
  const headers = tightest && rateLimitHeaders(tightest);
  if (!result.refusedBy) return { headers, release: result.release ?? UNLIMITED.release };

  if (result.refusedBy === 'rate' && tightest) {
    const { rule, max, resetsInSeconds } = tightest;
    const message = `Over the limit of ${max} ${rule.description}. Retry in ${resetsInSeconds} s.`;
    throw new Refusal('RATE_LIMITED', message, { headers: { ...headers, 'retry-after': `${resetsInSeconds}` } });
  }
  const message = `Over the limit of ${maxStreams} open streams per caller. Close one, or retry when one has ended.`;
  throw new Refusal('TOO_MANY_STREAMS', message, { headers: { ...headers, 'retry-after': '1' } });
}

interface Quota {
  readonly rule: Rule;
  readonly max: number;
  readonly remaining: number;
  readonly resetsInSeconds: number;
}

/** The limit with the fewest calls left. Among equals the last to reset, so that Retry-After satisfies them all. */
function tightestOf({ windows }: LimitResult, rules: readonly Rule[], rates: readonly Rate[]): Quota | undefined {
  let tightest: Quota | undefined;
  for (let index = 0; index < rules.length; index++) {
    const rule = rules[index];
    const rate = rates[index];
    const window = windows[index];
    if (!rule || !rate || !window) continue;
    const remaining = Math.max(rate.max - window.used, 0);
    const resetsInSeconds = Math.max(Math.ceil(window.resetsInMs / 1000), 1);
    if (!tightest || (tightest.remaining - remaining || resetsInSeconds - tightest.resetsInSeconds) > 0) {
      tightest = { rule, max: rate.max, remaining, resetsInSeconds };
    }
  }
  return tightest;
}

/** As in draft-ietf-httpapi-ratelimit-headers. */
function rateLimitHeaders({ rule, max, remaining, resetsInSeconds }: Quota): ReplyHeaders {
  return {
    'ratelimit-policy': `"${rule.name}";q=${max};w=${rule.windowSeconds}`,
    ratelimit: `"${rule.name}";r=${remaining};t=${resetsInSeconds}`,
  };
}
