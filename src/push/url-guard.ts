import type { LookupAddress } from 'node:dns';
import { lookup } from 'node:dns/promises';
import { LRUCache } from 'lru-cache';
import type { AgentSettings } from '../config/settings.js';
import { Refusal } from '../model/refusal.js';
import { keyedLimit } from '../util/per-key.js';
import { addressProblem, hostNameIn, urlProblem } from './url-rules.js';

const LOOKUP_TIMEOUT_MS = 5_000;

const pending = new Map<string, Promise<LookupAddress[]>>();

/** One lookup at a time for a name: lookups share a few threads, which one slow name would otherwise fill. */
export async function resolveName(hostname: string): Promise<LookupAddress[]> {
  const result = pending.get(hostname) ?? lookup(hostname, { all: true }).finally(() => pending.delete(hostname));
  pending.set(hostname, result);
  return result;
}

/** Applies the URL rules to a webhook that a caller names, and to the addresses of its host name. */
export class UrlGuard {
  readonly #addresses = new LRUCache<string, string[]>({ max: 1_000, ttl: 10_000 });
  // The gateway's own lookups need the same few threads, so one caller gets only one of them.
  readonly #perCaller = keyedLimit(1);

  /** Rejects with a Refusal. */
  async check(url: string, rules: AgentSettings['push'], callerId = ''): Promise<void> {
    const problem = urlProblem(url, rules) ?? (await this.#nameProblem(url, rules, callerId));
    if (problem) throw new Refusal('PUSH_URL_REFUSED', `The push notification URL is refused: ${problem}.`);
  }

  async #nameProblem(url: string, rules: AgentSettings['push'], callerId: string): Promise<string | undefined> {
    const name = hostNameIn(url);
    if (name === undefined || rules.allowPrivate) return undefined;
    const addresses = this.#addresses.get(name) ?? (await this.#lookUp(name, callerId));
    // In relay mode the sender picks among the addresses, and checks them again at every attempt.
    const isCheckedLater = rules.mode === 'relay';
    if (!addresses) {
      if (isCheckedLater || rules.allow) return undefined;
      return "its host name was not resolved in time. Try again, or list the host in the gateway's `push.allow`";
    }
    const problems = addresses.map((address) => addressProblem(address, rules));
    return isCheckedLater && problems.includes(undefined) ? undefined : problems.find(Boolean);
  }

  /** Undefined if it takes too long. A failed lookup gives no addresses, since a gateway may have no public DNS. */
  #lookUp(name: string, callerId: string): Promise<string[] | undefined> {
    const deadline = Date.now() + LOOKUP_TIMEOUT_MS;
    const lookUp = async () => {
      if (this.#addresses.has(name) || Date.now() >= deadline) return this.#addresses.get(name);
      const addresses = (await resolveName(name).catch(() => [])).map(({ address }) => address);
      if (addresses.length > 0) this.#addresses.set(name, addresses);
      return addresses;
    };
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => resolve(undefined), LOOKUP_TIMEOUT_MS);
      this.#perCaller(callerId, lookUp)
        .then(resolve, reject)
        .finally(() => clearTimeout(timer));
    });
  }
}
