import type { AgentSettings } from '../config/settings.js';
import { isStreaming, type Method, OPERATIONS } from '../model/call.js';
import type { Caller } from '../model/caller.js';
import { addressKey, clientKey } from '../model/client-key.js';
import type { ReplyHeaders } from '../model/http.js';
import { Refusal } from '../model/refusal.js';
import type { LimitResult, LimitStore, Rate } from './limit-store.js';

export interface Admission {
  /** For the reply, whatever it turns out to be. */
  readonly headers?: ReplyHeaders;
  /** Frees the call's stream slot. Call it when the call ends, or when a later phase refuses it. */
  release(): void;
  /** Takes the call off the rates again, when another check has refused it. */
  refund?(): void;
}

export interface Limits {
  /** Rejects with a Refusal. A refused call counts against no limit. */
  admit(method: Method, caller: Caller | undefined, address: string): Promise<Admission>;
  /** Rejects as `admit` would, and counts nothing. */
  check(method: Method, caller: Caller | undefined, address: string): Promise<void>;
}

/** One entry of an agent's `limits`, as it applies to one call. */
interface NamedRate extends Rate {
  /** The policy's name in the RateLimit headers. */
  readonly name: string;
  /** Completes "Over the limit of 100". */
  readonly description: string;
}

type RateFor = (caller: Caller | undefined, address: string) => NamedRate;

const UNLIMITED: Admission = { release() {} };

/** An agent's rate limits and stream slots. */
export function compileLimits(agent: AgentSettings, store: LimitStore): Limits {
  const byMethod = ratesByMethod(agent);
  const max = agent.maxStreamsPerCaller;

  const ratesOf = (method: Method, caller: Caller | undefined, address: string) =>
    byMethod.get(method)?.map((rateFor) => rateFor(caller, address)) ?? [];
  const slotOf = (method: Method, caller: Caller | undefined, address: string) =>
    max !== undefined && isStreaming(method)
      ? { key: `{${agent.name}}:streams:${clientKey(caller, address)}`, max }
      : undefined;

  return {
    async admit(method, caller, address) {
      const rates = ratesOf(method, caller, address);
      const streams = slotOf(method, caller, address);
      if (rates.length === 0 && !streams) return UNLIMITED;

      const { refusedBy, windows, release = UNLIMITED.release } = await store.take(rates, streams);
      const tightest = tightestOf(rates, windows);
      if (!refusedBy) return { headers: headersOf(tightest), release, refund: () => store.refund(rates) };
      throw refusedBy === 'rate' && tightest ? rateLimited(tightest) : tooManyStreams(max, tightest);
    },

    async check(method, caller, address) {
      const rates = ratesOf(method, caller, address);
      const streams = slotOf(method, caller, address);
      // A store counts a call against all its rates or none, so with one that allows nothing it only reports.
      const none = { key: `{${agent.name}}:none`, max: 0, windowMs: 1000 };
      const tightest = rates.length > 0 ? tightestOf(rates, (await store.take([...rates, none])).windows) : undefined;
      if (tightest?.remaining === 0) throw rateLimited(tightest);
      if (!streams) return;
      const { refusedBy, release } = await store.take([], streams);
      release?.();
      if (refusedBy) throw tooManyStreams(max, tightest);
    },
  };
}

type Tightest = NonNullable<ReturnType<typeof tightestOf>>;

/** As in draft-ietf-httpapi-ratelimit-headers. */
function headersOf(tightest: Tightest | undefined): ReplyHeaders | undefined {
  if (!tightest) return undefined;
  const { rate, remaining, resetsInSeconds } = tightest;
  return {
    'ratelimit-policy': `"${rate.name}";q=${rate.max};w=${Math.ceil(rate.windowMs / 1000)}`,
    ratelimit: `"${rate.name}";r=${remaining};t=${resetsInSeconds}`,
  };
}

function rateLimited(tightest: Tightest): Refusal {
  const { rate, resetsInSeconds } = tightest;
  const message = `Over the limit of ${rate.max} ${rate.description}. Retry in ${resetsInSeconds} s.`;
  const headers = { ...headersOf(tightest), 'retry-after': `${resetsInSeconds}` };
  return new Refusal('RATE_LIMITED', message, { headers });
}

function tooManyStreams(max: number | undefined, tightest: Tightest | undefined): Refusal {
  const message = `Over the limit of ${max} open streams per caller. Close one, or retry when one has ended.`;
  return new Refusal('TOO_MANY_STREAMS', message, { headers: { ...headersOf(tightest), 'retry-after': '1' } });
}

/** The rate with the fewest calls left. Among equals the last to reset, so that Retry-After satisfies them all. */
function tightestOf(rates: readonly NamedRate[], windows: LimitResult['windows']) {
  const usages = windows.flatMap(({ used, resetsInMs }, index) => {
    const rate = rates[index];
    const resetsInSeconds = Math.max(Math.ceil(resetsInMs / 1000), 1);
    return rate ? { rate, remaining: Math.max(rate.max - used, 0), resetsInSeconds } : [];
  });
  return usages.sort((a, b) => a.remaining - b.remaining || b.resetsInSeconds - a.resetsInSeconds).at(0);
}

/**
 * A caller at its limit can still cancel: CancelTask is subject only to limits that name it, and has a count of its
 * own in those, which no other operation can use up.
 */
function ratesByMethod(agent: AgentSettings): ReadonlyMap<Method, readonly RateFor[]> {
  const byMethod = new Map<Method, RateFor[]>();
  const nameFor = numbering();
  const counterFor = numbering();
  for (const { per, requests, window: windowMs, operations, overrides } of agent.limits) {
    const name = nameFor(per);
    const named = operations && [...new Set(operations)].sort();
    const maxOf = new Map(Object.entries(overrides));
    const add = (methods: readonly Method[]) => {
      // The key leaves out `requests` and the limit's place in the list, so that editing either resets no count.
      const counter = counterFor(`${per}:${windowMs}:${named ? methods.join('+') : 'all'}`);
      const calls = named ? `${methods.join(' or ')} calls` : 'calls';
      const description = `${calls} in ${windowMs / 1000} s per ${per === 'ip' ? 'address' : per}`;
      const rateFor: RateFor = (caller, address) => {
        const counted = per === 'caller' ? clientKey(caller, address) : per === 'ip' ? addressKey(address) : '';
        const max = (caller && maxOf.get(caller.name)) ?? requests;
        return { key: `{${agent.name}}:${counter}:${counted}`, max, windowMs, name, description };
      };
      for (const method of methods) byMethod.set(method, [...(byMethod.get(method) ?? []), rateFor]);
    };
    add((named ?? [...OPERATIONS, '_OTHER' as const]).filter((method) => method !== 'CancelTask'));
    if (named?.includes('CancelTask')) add(['CancelTask']);
  }
  return byMethod;
}

/** Tells repeats of a name apart: x, x-2, x-3. */
function numbering(): (name: string) => string {
  const counts = new Map<string, number>();
  return (name) => {
    const count = (counts.get(name) ?? 0) + 1;
    counts.set(name, count);
    return count === 1 ? name : `${name}-${count}`;
  };
}
