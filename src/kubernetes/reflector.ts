import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { KubernetesObject } from '@kubernetes/client-node';
import type { ApiError, Collection, KubernetesApi } from './api.js';

const FIRST_RETRY_MS = 200;
const MAX_RETRY_MS = 5000;
const MAX_FORBIDDEN_RETRY_MS = 30_000;

/** A copy of a collection that follows the API server, and stays as it is while the server is away. */
export class Reflector<Raw extends KubernetesObject, Kept> {
  /** By name. */
  readonly items = new Map<string, Kept>();
  isListed = false;
  /** A watch has opened, or there is a `failure`. */
  isTried = false;
  /** Why the copy may be out of date. */
  failure: ApiError | undefined;

  readonly #keep: (object: Raw) => Kept;
  readonly #onChange: (name: string, before: Kept | undefined, after: Kept | undefined) => void;
  readonly #onStatus: () => void;

  /** `keep` picks what matters of an object, so that a change to the rest is no change. */
  constructor(
    keep: (object: Raw) => Kept,
    onChange: (name: string, before: Kept | undefined, after: Kept | undefined) => void,
    onStatus: () => void,
  ) {
    this.#keep = keep;
    this.#onChange = onChange;
    this.#onStatus = onStatus;
  }

  /** Runs until `stop`, and never rejects. */
  async follow(api: KubernetesApi, collection: Collection, stop: AbortSignal): Promise<void> {
    let version: string | undefined;
    let failures = 0;
    let openedAt = 0;
    const handler = {
      opened: () => {
        openedAt = performance.now();
        this.#setFailure(undefined);
      },
      event: (type: string, object: KubernetesObject) => {
        version = object.metadata?.resourceVersion;
        if (type !== 'BOOKMARK') this.#put(nameOf(object), type === 'DELETED' ? undefined : (object as Raw));
      },
    };
    while (!stop.aborted) {
      const began = performance.now();
      try {
        version ??= await this.#list(api, collection, stop);
        await api.watch(collection, version, handler, stop);
        failures = 0;
      } catch (error) {
        if (stop.aborted) return;
        // A list mends every cause: an expired version, and a cluster restored to an earlier one.
        version = undefined;
        // One broken watch is routine.
        if (openedAt > began && performance.now() - openedAt > MAX_RETRY_MS) failures = 0;
        if (++failures > 1 || !this.isListed) this.#setFailure(error as ApiError);
      }
      const longest = this.failure?.status === 403 ? MAX_FORBIDDEN_RETRY_MS : MAX_RETRY_MS;
      const gap = Math.min(longest, FIRST_RETRY_MS * 2 ** failures) * (0.5 + Math.random() / 2);
      await sleep(Math.max(0, began + gap - performance.now()), undefined, { signal: stop }).catch(() => {});
    }
  }

  async #list(api: KubernetesApi, collection: Collection, stop: AbortSignal): Promise<string> {
    const { items, version } = await api.list(collection);
    stop.throwIfAborted();
    const names = new Set(items.map(nameOf));
    for (const name of this.items.keys()) if (!names.has(name)) this.#put(name, undefined);
    for (const object of items) this.#put(nameOf(object), object as Raw);
    this.isListed = true;
    this.#onStatus();
    return version;
  }

  #put(name: string, object: Raw | undefined): void {
    const [before, after] = [this.items.get(name), object && this.#keep(object)];
    if (isDeepStrictEqual(before, after)) return;
    if (after) this.items.set(name, after);
    else this.items.delete(name);
    this.#onChange(name, before, after);
  }

  #setFailure(failure: ApiError | undefined): void {
    if (this.isTried && failure?.message === this.failure?.message) return;
    this.isTried = true;
    this.failure = failure;
    this.#onStatus();
  }
}

const nameOf = (object: KubernetesObject) => object.metadata?.name ?? '';
