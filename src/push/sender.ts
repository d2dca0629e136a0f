import type { LookupFunction } from 'node:net';
import { unescape as percentDecode } from 'node:querystring';
import { Agent } from 'undici';
import { resolveName } from './url-guard.js';
import { addressProblem, type UrlRules, urlProblem } from './url-rules.js';

interface WebhookRequest {
  readonly url: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: Buffer;
  readonly rules: UrlRules;
  /** For the whole exchange, in milliseconds. */
  readonly timeout: number;
  readonly signal?: AbortSignal;
}

export interface SendResult {
  readonly status?: number;
  /** Set unless the webhook answered 2xx. It quotes nothing of the URL or the answer. */
  readonly failure?: { readonly code: string; readonly problem: string };
  readonly retryAfterMs?: number;
}

const MAX_ANSWER_BYTES = 64 * 1024;

class RefusedAddress extends Error {}

/** Posts to callers' webhooks, under the URL rules. It follows no redirect, and uses no proxy, which would pick the address. */
export class Sender {
  // Apart, so that a connection opened under lenient rules is never reused under strict ones.
  readonly #pools = new Map<string, Agent>();

  /** Never rejects. */
  async send({ url: text, headers, body, rules, timeout, signal: stop }: WebhookRequest): Promise<SendResult> {
    // This also covers a literal IP address, for which no lookup is made.
    const problem = urlProblem(text, rules);
    if (problem) return refused(problem);
    const url = new URL(text);
    const deadline = new AbortController();
    const timer = setTimeout(() => deadline.abort(), timeout);
    const signal = AbortSignal.any(stop ? [stop, deadline.signal] : [deadline.signal]);
    try {
      signal.throwIfAborted();
      const request = this.#poolFor(rules).request({
        origin: url.origin,
        path: url.pathname + url.search,
        method: 'POST',
        headers: { ...basicAuthorization(url), ...headers },
        body,
        signal,
      });
      const answer = await untilAborted(request, signal);
      await answer.body.dump({ limit: MAX_ANSWER_BYTES, signal }).catch(() => {});
      return resultOf(answer.statusCode, answer.headers['retry-after']);
    } catch (error) {
      if (error instanceof RefusedAddress) return refused(error.message);
      if (signal.aborted) return { failure: { code: 'timeout', problem: 'no answer within `push.timeout`' } };
      const code = error instanceof Error && 'code' in error ? String(error.code) : 'error';
      return { failure: { code: 'unreachable', problem: `the connection failed (${code})` } };
    } finally {
      clearTimeout(timer);
    }
  }

  async close(): Promise<void> {
    await Promise.all(Array.from(this.#pools.values(), (pool) => pool.destroy()));
  }

  #poolFor({ allowPrivate, allowLoopback }: UrlRules): Agent {
    const key = `${allowPrivate} ${allowLoopback}`;
    const connect = { lookup: guardedLookup({ allowPrivate, allowLoopback }) };
    const pool = this.#pools.get(key) ?? new Agent({ connect, keepAliveMaxTimeout: 30_000 });
    this.#pools.set(key, pool);
    return pool;
  }
}

/** The socket connects only to what this returns, so a name cannot resolve one way for the check and another after. */
function guardedLookup(rules: UrlRules): LookupFunction {
  return (hostname, options, callback) => {
    resolveName(hostname)
      .then((addresses) => {
        const allowed = addresses.filter(({ address }) => !addressProblem(address, rules));
        const [first] = allowed;
        if (!first) throw new RefusedAddress(addressProblem(addresses[0]?.address ?? '', rules));
        callback(null, options.all ? allowed : first.address, first.family);
      })
      .catch((error) => callback(error, ''));
  };
}

/** undici notices an abort only once it has a connection. */
function untilAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    signal.addEventListener('abort', () => reject(signal.reason), { once: true });
    work.then(resolve, reject);
  });
}

function basicAuthorization({ username, password }: URL): { authorization?: string } {
  if (!username && !password) return {};
  return { authorization: `Basic ${Buffer.from(percentDecode(`${username}:${password}`)).toString('base64')}` };
}

function resultOf(status: number, retryAfter: string | string[] | undefined): SendResult {
  if (status >= 200 && status < 300) return { status };
  const problem = `the webhook answered ${status}${status < 400 ? ', and redirects are not followed' : ''}`;
  const retryAfterMs = Number(retryAfter) * 1000 || Date.parse(String(retryAfter)) - Date.now() || undefined;
  return { status, failure: { code: String(status), problem }, retryAfterMs };
}

function refused(problem: string): SendResult {
  return { failure: { code: 'PUSH_URL_REFUSED', problem: `the webhook is refused: ${problem}` } };
}
