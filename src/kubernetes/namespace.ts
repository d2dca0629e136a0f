import type { Compile } from '../config/settings.js';
import type { KubernetesApi } from './api.js';
import { podOf, RELEASE, SERVICE_NAME, type Slice, serviceOf, sliceOf } from './objects.js';
import { Reflector } from './reflector.js';
import { serviceId, serviceSource } from './service.js';

const MAX_SERVICES = 1000;
const TURN_MS = 5;

/** Takes each source's versions. */
export interface SourceSink {
  set(id: string, compile: Compile): void;
  delete(id: string): void;
}

/** Makes a source of each labelled Service in one namespace. The namespace is one too, to carry its own problems. */
export class NamespaceWatch {
  readonly #namespace: string;
  readonly #sink: SourceSink;
  readonly #onProgress: () => void;
  readonly #slicesOf = new Map<string, Map<string, Slice>>();
  readonly #served = new Map<string, { service: unknown; compile: Compile }>();
  readonly #changed = new Set<string>();
  #problems = '';
  #verifyPods = false;
  #turn: NodeJS.Immediate | undefined;
  #watching = new AbortController();

  readonly #services = new Reflector(
    serviceOf,
    (name) => this.#change(name),
    () => this.#schedule(),
  );

  readonly #slices = new Reflector(
    sliceOf,
    (name, before, after) => {
      const siblings = before && this.#slicesOf.get(before.service);
      if (before && siblings?.delete(name) && siblings.size === 0) this.#slicesOf.delete(before.service);
      if (after) this.#slicesOf.set(after.service, (this.#slicesOf.get(after.service) ?? new Map()).set(name, after));
      for (const slice of [before, after]) if (slice && this.#served.has(slice.service)) this.#change(slice.service);
    },
    () => this.#schedule(),
  );

  readonly #pods = new Reflector(
    podOf,
    (name) => {
      for (const { service, endpoints } of this.#served.size > 0 ? this.#slices.items.values() : [])
        if (this.#served.has(service) && endpoints.some(({ pod }) => pod?.name === name)) this.#change(service);
    },
    () => {
      for (const [name, { weights }] of this.#services.items) if (weights || this.#verifyPods) this.#change(name);
      this.#schedule();
    },
  );

  readonly #isStale = () => this.#failure !== undefined;

  constructor(namespace: string, sink: SourceSink, onProgress: () => void) {
    this.#namespace = namespace;
    this.#sink = sink;
    this.#onProgress = onProgress;
  }

  /** Whether every Service of the first list has been handed on. */
  isListed = false;

  get isForbidden(): boolean {
    const needed = [this.#services, this.#slices, ...(this.#verifyPods ? [this.#pods] : [])];
    return needed.some(({ failure }) => failure?.status === 403);
  }

  get isTried(): boolean {
    return !this.#turn && [this.#services, this.#slices, this.#pods].every(({ isTried }) => isTried);
  }

  /** Unless they are verified, pods only add releases and weights, so a Role may leave them out. */
  get arePodsForbidden(): boolean {
    return !this.#verifyPods && this.#pods.failure?.status === 403;
  }

  /** Watches afresh. What is served stays until the new lists say otherwise. */
  watch(api: KubernetesApi, labelSelector: string, verifyPods: boolean): void {
    this.stop();
    // The list so far has only the pods with a release.
    if (verifyPods && !this.#verifyPods) this.#pods.isListed = false;
    this.#verifyPods = verifyPods;
    this.#watching = new AbortController();
    const [namespace, { signal }] = [this.#namespace, this.#watching];
    void this.#services.follow(api, { kind: 'services', namespace, labelSelector }, signal);
    void this.#slices.follow(api, { kind: 'endpointslices', namespace, labelSelector: SERVICE_NAME }, signal);
    void this.#pods.follow(api, { kind: 'pods', namespace, labelSelector: verifyPods ? '' : RELEASE }, signal);
  }

  stop(): void {
    this.#watching.abort();
    clearImmediate(this.#turn);
    this.#turn = undefined;
  }

  /** Stops, and serves nothing more. */
  remove(): void {
    this.stop();
    for (const name of this.#served.keys()) this.#sink.delete(serviceId(this.#namespace, name));
    this.#sink.delete(`namespace:${this.#namespace}`);
  }

  get #failure() {
    return this.#services.failure ?? this.#slices.failure ?? (this.arePodsForbidden ? undefined : this.#pods.failure);
  }

  #change(service: string): void {
    this.#changed.add(service);
    this.#schedule();
  }

  #schedule(): void {
    this.#turn ??= setImmediate(() => {
      this.#turn = undefined;
      // With half of the lists, an agent would be served with no pods, or a canary at the wrong weight.
      if (this.#services.isListed && this.#slices.isListed && (this.#pods.isListed || this.arePodsForbidden))
        this.#serve();
      this.#report();
      this.#onProgress();
    });
  }

  #serve(): void {
    const until = performance.now() + TURN_MS;
    for (const name of this.#changed) {
      if (performance.now() > until) break;
      this.#changed.delete(name);
      this.#serveOne(name);
    }
    if (this.#changed.size > 0) this.#schedule();
    else this.isListed = true;
  }

  #serveOne(name: string): void {
    const id = serviceId(this.#namespace, name);
    const [service, known] = [this.#services.items.get(name), this.#served.get(name)];
    if (!service) {
      if (!this.#served.delete(name)) return;
      this.#sink.delete(id);
      if (this.#served.size < MAX_SERVICES - 1) return;
      for (const other of this.#services.items.keys()) if (!this.#served.has(other)) this.#changed.add(other);
    } else if (known || this.#served.size < MAX_SERVICES) {
      const endpoints = {
        slices: () => this.#slicesOf.get(name)?.values() ?? [],
        pods: this.#pods.items,
        arePodsForbidden: () => this.arePodsForbidden,
        verifiesPods: () => this.#verifyPods && this.#pods.isListed,
        isStale: this.#isStale,
      };
      const compile =
        known?.service === service ? known.compile : serviceSource(this.#namespace, name, service, endpoints);
      this.#served.set(name, { service, compile });
      this.#sink.set(id, compile);
    }
  }

  #report(): void {
    const id = `namespace:${this.#namespace}`;
    const excess =
      this.#services.items.size > MAX_SERVICES &&
      `only ${MAX_SERVICES} Services are served; remove the label from some`;
    const problems = [this.#failure?.message, excess].flatMap((problem) => (problem ? `${id}: ${problem}` : []));
    if (JSON.stringify(problems) === this.#problems) return;
    this.#problems = JSON.stringify(problems);
    this.#sink.set(id, () => ({ agents: {}, consumers: {}, problems, warnings: [] }));
  }
}
