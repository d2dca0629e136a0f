import { randomUUID } from 'node:crypto';
import { createParser } from 'eventsource-parser';
import { Pool } from 'undici';
import { atRate, nowMs } from './clock.js';

export const CONNECTIONS = 32;

const QUESTION = 'What will the weather be in Lisbon tomorrow afternoon, and should I take an umbrella? '.repeat(3);
/** More than the dialects' spellings of one message differ by. */
const ENVELOPE_BYTES = 100;
const PATIENCE_MS = 120_000;

/** The load: it calls each path with each token in turn, checks every answer, and counts what it did. */
export class Caller {
  made = { calls: 0, tasks: 0 };
  #lastTaskId;

  constructor(url, { tokens, paths = ['/'] }) {
    this.url = url;
    this.paths = paths;
    this.headers = tokens.map((token) => ({
      'content-type': 'application/json',
      'a2a-version': '1.0',
      authorization: `Bearer ${token}`,
    }));
    this.pool = this.#newPool();
  }

  #newPool() {
    return new Pool(this.url, { headersTimeout: PATIENCE_MS, bodyTimeout: PATIENCE_MS });
  }

  #request(method, { parts = [{ text: QUESTION }], metadata, caller, legacy } = {}) {
    const id = this.made.calls++;
    const spelled = legacy
      ? { kind: 'message', role: 'user', parts: parts.map((part) => ({ kind: 'text', ...part })) }
      : { role: 'ROLE_USER', parts };
    const message = { messageId: randomUUID(), ...spelled };
    const body = JSON.stringify({
      jsonrpc: '2.0',
      id,
      method: legacy ? 'message/send' : method,
      params: { message, metadata },
    });
    const [lap, place] = [Math.floor(id / this.paths.length), id % this.paths.length];
    const headers = this.headers[(caller ?? lap + place) % this.headers.length];
    return { id, message, options: { method: 'POST', path: this.paths[place], headers, body } };
  }

  /** One SendMessage, in 0.3 if `content.legacy`. Resolves to the milliseconds it took. */
  async call(content) {
    const { id, message, options } = this.#request('SendMessage', content);
    const start = nowMs();
    const { status, text } = await this.#exchange(options);
    const took = nowMs() - start;
    const reply = status === 200 ? JSON.parse(text) : undefined;
    const legacy = content?.legacy;
    const task = legacy ? reply?.result : reply?.result?.task;
    const isRight =
      reply?.id === id &&
      task?.status.state === (legacy ? 'completed' : 'TASK_STATE_COMPLETED') &&
      task.id !== this.#lastTaskId &&
      task.metadata.messageId === message.messageId &&
      (legacy
        ? task.metadata.receivedBytes > options.body.length - ENVELOPE_BYTES
        : task.metadata.receivedBytes === options.body.length) &&
      text.length > (content?.metadata?.replyBytes ?? 0);
    if (!isRight) throw new Error(`A wrong reply from ${this.url}: ${status} ${text.slice(0, 500)}`);
    this.#lastTaskId = task.id;
    this.made.tasks++;
    return took;
  }

  /** Any JSON-RPC request, neither checked nor counted. Resolves to the text of its reply. */
  async rpc(path, method, params, headers) {
    const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method, params });
    const options = { method: 'POST', path, headers: { 'content-type': 'application/json', ...headers }, body };
    return (await this.#exchange(options)).text;
  }

  /** A SendMessage in 1.0, in the same way. */
  send(agent, params, authorization) {
    return this.rpc(`/agents/${agent}/`, 'SendMessage', params, { authorization, 'a2a-version': '1.0' });
  }

  // The lowest level of undici, because the load shares its core with the agent.
  #exchange(options) {
    return new Promise((resolve, reject) => {
      const chunks = [];
      let status;
      this.pool.dispatch(options, {
        onRequestStart() {},
        onResponseStart(_, statusCode) {
          status = statusCode;
        },
        onResponseData: (_, chunk) => chunks.push(chunk),
        onResponseEnd: () => resolve({ status, text: Buffer.concat(chunks).toString() }),
        onResponseError: (_, error) => reject(error),
      });
    });
  }

  /** Calls as fast as the answers come, for `seconds` or until `count` calls are made. */
  async saturate({ seconds = Infinity, count = Infinity, connections = CONNECTIONS, content }) {
    const start = nowMs();
    let calls = 0;
    const loop = async () => {
      while (calls < count && nowMs() - start < seconds * 1000) {
        calls++;
        await this.call(content);
      }
    };
    await Promise.all(Array.from({ length: connections }, loop));
    return { calls, seconds: (nowMs() - start) / 1000 };
  }

  /** Calls at a fixed rate without waiting for answers, so that a stall delays every call it should. */
  async steady({ rate, seconds }) {
    const calls = [];
    await atRate(rate, Math.ceil(rate * seconds), () => {
      const call = this.call();
      call.catch(() => {});
      calls.push(call);
    });
    return Promise.all(calls);
  }

  /** Sends a message and hangs up after `ms`. The agent answers later. */
  async abandonCall(ms, { caller }) {
    const { options } = this.#request('SendMessage', { caller, metadata: { afterMs: 2 * ms } });
    const reply = await this.pool.request({ ...options, signal: AbortSignal.timeout(ms) }).catch((error) => {
      if (error.name !== 'TimeoutError') throw error;
    });
    if (reply) throw new Error(`${this.url} answered ${reply.statusCode} for an agent that had not answered`);
  }

  /**
   * Resolves once the first event is in. `onChunk(artifactUpdate)` sees the chunks, whose order is checked, and
   * `done` resolves when the stream has completed or `hangUp` was called.
   */
  async openStream({ onChunk, caller } = {}) {
    const { id, options } = this.#request('SendStreamingMessage', { caller });
    const { statusCode, body } = await this.pool.request({ ...options, bodyTimeout: 0 });
    if (statusCode !== 200) throw new Error(`${this.url} refused a stream: ${statusCode} ${await body.text()}`);
    let chunks = 0;
    let over = false;
    return new Promise((opened, failed) => {
      const parser = createParser({
        onEvent: ({ data }) => {
          const { id: echoed, result } = JSON.parse(data);
          if (echoed !== id || !result)
            body.destroy(new Error(`A wrong event from ${this.url}: ${data.slice(0, 500)}`));
          else if (result.task) {
            this.made.tasks++;
            opened({ done, hangUp });
          } else if (result.statusUpdate) over = true;
          else if (result.artifactUpdate.metadata.index === chunks++) onChunk?.(result.artifactUpdate);
          else body.destroy(new Error(`${this.url} lost or repeated an event`));
        },
      });
      const done = new Promise((resolve, reject) => {
        let cause;
        body.on('data', (chunk) => parser.feed(chunk.toString('ascii')));
        body.on('error', (error) => {
          cause = error;
        });
        body.on('close', () => (over ? resolve() : reject(cause ?? new Error(`${this.url} ended a stream early`))));
      });
      done.catch(failed);
      function hangUp() {
        over = true;
        body.destroy();
      }
    });
  }

  /** A few at a time, so that no listen queue overflows. */
  async openStreams(count, options) {
    const streams = [];
    while (streams.length < count) {
      const batch = Array.from({ length: Math.min(50, count - streams.length) }, () => this.openStream(options));
      streams.push(...(await Promise.all(batch)));
    }
    return streams;
  }

  /** Closes the connections. Later calls open new ones. */
  async close() {
    await this.pool.destroy();
    this.pool = this.#newPool();
  }
}
