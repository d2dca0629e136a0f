import { hash } from 'node:crypto';
import type { CallToolResult } from '@modelcontextprotocol/server';
import { LRUCache } from 'lru-cache';
import { resultTooLarge } from '../calls/agent-call.js';
import type { McpContext } from '../context.js';
import { inFleet, storeDown } from '../store.js';
import { failureOf } from './results.js';

const KEEP_MS = 10 * 60_000;
const MAX_BYTES = 64 * 1024;
const MAX_KEPT = 256;

/**
 * An agent may answer a form with a bare message. Its task does not hold that, and the reply to `tasks/update` has no
 * place for it, so it waits for the client's next `tasks/get`: in memory, or in a fleet in Redis.
 */
export class Answers {
  readonly #kept = new LRUCache<string, string>({ max: MAX_KEPT, ttl: KEEP_MS });

  async keep(context: McpContext, taskId: string, result: CallToolResult): Promise<void> {
    let text = JSON.stringify(result);
    if (Buffer.byteLength(text) > MAX_BYTES) text = JSON.stringify(failureOf(resultTooLarge(`${MAX_BYTES} bytes`)));
    if (!inFleet(context)) return void this.#kept.set(nameOf(taskId), text);
    await context.deps.services.keyValues.write(nameOf(taskId), text, KEEP_MS).catch(storeDown);
  }

  async of(context: McpContext, taskId: string): Promise<CallToolResult | undefined> {
    const name = nameOf(taskId);
    const text = inFleet(context)
      ? await context.deps.services.keyValues.read(name).catch(storeDown)
      : this.#kept.get(name);
    return text === undefined ? undefined : JSON.parse(text);
  }
}

function nameOf(taskId: string): string {
  return `mcp-answer:${hash('sha256', taskId, 'base64url')}`;
}
