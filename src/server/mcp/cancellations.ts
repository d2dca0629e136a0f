import { hash } from 'node:crypto';
import type { McpContext } from './context.js';
import { inFleet, storeDown } from './store.js';

const CHECK_MS = 1000;
const KEEP_MS = 30_000;

/**
 * A client of 2025 cancels with a request of its own, which in a fleet may reach another gateway than its call did.
 * That one leaves a note in Redis, and each such call looks for its note while it waits.
 */
export class Cancellations {
  readonly #running = new Map<string, AbortController>();

  /** Aborts `cancel` when the request is canceled. Returns the function that stops watching. */
  watch(context: McpContext, requestId: unknown, cancel: AbortController): () => void {
    const name = nameOf(context, requestId);
    if (!name) return () => {};
    this.#running.set(name, cancel);
    const check = async () => {
      if (await context.deps.services.keyValues.read(name).catch(() => undefined)) cancel.abort();
    };
    const timer = inFleet(context) ? setInterval(check, CHECK_MS) : undefined;
    return () => {
      clearInterval(timer);
      if (this.#running.get(name) === cancel) this.#running.delete(name);
    };
  }

  async cancel(context: McpContext, requestId: unknown): Promise<void> {
    const name = nameOf(context, requestId);
    if (!name) return;
    const running = this.#running.get(name);
    if (running) running.abort();
    else if (inFleet(context)) {
      const { keyValues } = context.deps.services;
      await keyValues.write(name, 'canceled', KEEP_MS).catch(storeDown);
    }
  }
}

/** Every client numbers its requests from 0, so its session id tells one caller's clients apart. */
function nameOf({ head, caller }: McpContext, requestId: unknown): string | undefined {
  const session = head.headers['mcp-session-id'];
  return session && `mcp-cancel:${hash('sha256', JSON.stringify([caller?.id, session, requestId]), 'base64url')}`;
}
