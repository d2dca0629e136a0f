import { Agent } from 'undici';
import { isList, textOf } from '../../a2a/json/raw/open.js';
import { readAhead } from '../../a2a/json/raw/read.js';
import { parseReply } from '../../a2a/json/reply.js';
import { Losses } from '../../a2a/translate/losses.js';
import type { Part } from '../../a2a/translate/model.js';
import { ObjectReader } from '../../a2a/translate/read-objects.js';
import type { AgentSettings } from '../../config/settings.js';
import type { Share } from '../../shares/shares.js';
import { isConnectionReset } from '../../upstream/failures.js';
import { ByteList } from '../../util/byte-list.js';
import { isObject } from '../../util/json.js';
import { keyedLimit } from '../../util/per-key.js';
import { readModel } from './read-model.js';

export type Guardrail = AgentSettings['guardrails'][number];

export type HookAnswer =
  | { readonly action: 'pass' }
  | { readonly action: 'replace'; readonly parts: readonly Part[] }
  | { readonly action: 'deny'; readonly reason: string | undefined };

const MAX_REASON_LENGTH = 200;

// Nested, so that neither one caller nor one agent can take all of a hook's turns.
const perCaller = keyedLimit(16);
const perAgent = keyedLimit(64);
const perHook = keyedLimit(128);

let connections: Agent | undefined;

/** Runs a check when the hook has a turn for it. Resolves to undefined if none comes within the timeout. */
export function inTurn<Result>({ url, timeout }: Guardrail, { user }: Share, check: () => Promise<Result>) {
  return new Promise<Result | undefined>((resolve) => {
    let waiting: typeof check | undefined = check;
    const timer = setTimeout(() => {
      waiting = undefined;
      resolve(undefined);
    }, timeout);
    const run = async () => {
      clearTimeout(timer);
      const result = waiting?.();
      resolve(result);
      await result?.catch(() => {});
    };
    void perCaller(`${url} ${user.key}`, () => perAgent(`${url} ${user.agent}`, () => perHook(url, run)));
  });
}

/** Rejects with the cause of a failure, in words that quote neither the check nor the answer. */
export async function askHook(guardrail: Guardrail, body: Buffer, share?: Share): Promise<HookAnswer> {
  const { timeout, maxSize } = guardrail;
  if (body.length > maxSize) throw new Error('the message is larger than its maxSize');
  const signal = AbortSignal.timeout(timeout);
  const lease = share?.lease();
  try {
    lease?.hold(body.length);
    // A connection can close just as it is used again, and a check changes nothing.
    const send = () => post(guardrail, body, signal);
    const response = await send().catch((error) => (isConnectionReset(error) ? send() : Promise.reject(error)));
    const bytes = new ByteList();
    for await (const chunk of response.body) {
      bytes.add(chunk);
      if (bytes.size > maxSize) throw new Error('its answer is larger than its maxSize');
      lease?.hold(body.length + bytes.size);
    }
    if (response.statusCode !== 200) throw new Error(`it answered HTTP ${response.statusCode}`);
    const whole = bytes.take();
    share?.moved(body.length + whole.length);
    await readAhead(whole, share);
    return await readAnswer(whole, share);
  } catch (error) {
    throw signal.aborted ? new Error(`it did not answer within ${timeout} ms`) : error;
  } finally {
    lease?.resize(0);
  }
}

function post({ url, headers: own }: Guardrail, body: Buffer, signal: AbortSignal) {
  const { origin, pathname, search } = new URL(url);
  const headers = { ...own, 'content-type': 'application/json' };
  connections ??= new Agent({ keepAliveTimeout: 1_000 });
  const request = connections.request({ origin, path: pathname + search, method: 'POST', headers, body, signal });
  // undici does not give up while it connects.
  return new Promise<Awaited<typeof request>>((resolve, reject) => {
    signal.addEventListener('abort', () => reject(signal.reason), { once: true });
    request.then(resolve, reject);
  });
}

async function readAnswer(bytes: Buffer, share?: Share): Promise<HookAnswer> {
  const json = parseReply(bytes);
  const { action, parts, reason } = isObject(json) ? json : ({} as Record<string, unknown>);
  if (action === 'pass') return { action };
  if (action === 'deny') return { action, reason: textOf(reason, MAX_REASON_LENGTH) };
  if (action !== 'replace') throw new Error('its answer is not JSON with the action pass, replace or deny');
  try {
    if (!isList(parts)) throw new Error('no list');
    const read = () => new ObjectReader('1.0', new Losses(), true).message({ parts });
    return { action, parts: (await readModel(bytes, read, share)).parts };
  } catch {
    throw new Error('its `parts` is not a list of parts in the form of A2A 1.0');
  }
}
