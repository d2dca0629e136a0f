import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { clientKey } from '../../model/client-key.js';
import type { KeyValueStore } from '../../model/key-value-store.js';
import type { McpContext } from './context.js';
import { storeDown } from './store.js';

const DAY_MS = 86_400_000;
/** A handle opens for at least this long. */
export const HANDLE_LIFE_MS = 7 * DAY_MS;
/** A key in use is written again this often, in case the store has lost it. */
const REWRITE_MS = 60_000;
const [ID_BYTES, IV_BYTES, TAG_BYTES] = [9, 12, 16];

/** Where a conversation stands. */
export interface Handle {
  readonly agent: string;
  readonly taskId: string | undefined;
  readonly contextId: string | undefined;
  readonly isOver: boolean;
  readonly createdAt: number;
}

export type Seal = (handle: Handle) => string;

/**
 * Seals handles for one caller each. Every gateway makes keys of its own and leaves them in the store, where the others
 * find them by id, so a fleet has no key to agree on.
 */
export class Handles {
  readonly #store: KeyValueStore;
  readonly #known = new LRUCache<string, Buffer>({ max: 1000, ttl: DAY_MS });
  #own = newKey();

  constructor(store: KeyValueStore) {
    this.#store = store;
  }

  /** Await it before starting a task, so that an outage of the store cannot leave one with no handle. */
  async sealerFor(context: McpContext): Promise<Seal> {
    if (Date.now() - this.#own.madeAt > DAY_MS) this.#own = newKey();
    const own = this.#own;
    const id = own.id.toString('base64url');
    if (Date.now() - own.storedAt > REWRITE_MS) {
      try {
        await this.#store.write(nameOf(id), own.key.toString('base64'), HANDLE_LIFE_MS + DAY_MS);
        own.storedAt = Date.now();
      } catch (error) {
        if (own.storedAt === 0) storeDown(error);
      }
      this.#known.set(id, own.key);
    }
    return ({ agent, taskId, contextId, isOver, createdAt }) => {
      const iv = randomBytes(IV_BYTES);
      const cipher = createCipheriv('aes-256-gcm', own.key, iv).setAAD(ownerOf(context));
      const text = JSON.stringify([agent, taskId, contextId, Number(isOver), createdAt]);
      const sealed = Buffer.concat([cipher.update(text), cipher.final()]);
      return Buffer.concat([own.id, iv, cipher.getAuthTag(), sealed]).toString('base64url');
    };
  }

  /** Undefined alike for a handle that is made up, changed, expired or someone else's. */
  async open(text: string, context: McpContext): Promise<Handle | undefined> {
    const bytes = Buffer.from(text, 'base64url');
    const [tagAt, sealedAt] = [ID_BYTES + IV_BYTES, ID_BYTES + IV_BYTES + TAG_BYTES];
    const key = bytes.length > sealedAt && (await this.#keyOf(bytes.toString('base64url', 0, ID_BYTES)));
    if (!key) return undefined;
    const decipher = createDecipheriv('aes-256-gcm', key, bytes.subarray(ID_BYTES, tagAt));
    decipher.setAAD(ownerOf(context)).setAuthTag(bytes.subarray(tagAt, sealedAt));
    try {
      const opened = Buffer.concat([decipher.update(bytes.subarray(sealedAt)), decipher.final()]);
      const [agent, taskId, contextId, isOver, createdAt] = JSON.parse(opened.toString());
      return { agent, taskId: taskId ?? undefined, contextId: contextId ?? undefined, isOver: isOver === 1, createdAt };
    } catch {
      return undefined;
    }
  }

  async #keyOf(id: string): Promise<Buffer | undefined> {
    const known = this.#known.get(id);
    if (known) return known;
    const stored = await this.#store.read(nameOf(id)).catch(storeDown);
    if (stored) this.#known.set(id, Buffer.from(stored, 'base64'));
    return this.#known.get(id);
  }
}

function newKey() {
  return { id: randomBytes(ID_BYTES), key: randomBytes(32), madeAt: Date.now(), storedAt: 0 };
}

function nameOf(id: string): string {
  return `mcp-key:${id}`;
}

/** An anonymous caller is known by its address. */
function ownerOf({ caller, info }: McpContext): Buffer {
  return Buffer.from(clientKey(caller, info.address));
}
