import { Refusal } from '../../model/refusal.js';
import { messageOf } from '../../util/logger.js';
import type { McpContext } from './context.js';

export function inFleet({ deps }: McpContext): boolean {
  return deps.current().settings.store.redis !== undefined;
}

/** Throws the refusal for a failure of the store. */
export function storeDown(error: unknown): never {
  const detail = messageOf(error);
  throw new Refusal('STORE_UNAVAILABLE', "The gateway's store is unavailable. Try again shortly.", { detail });
}
