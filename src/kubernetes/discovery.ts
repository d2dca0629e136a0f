import { readFileSync } from 'node:fs';
import type { KubernetesSettings } from '../config/settings.js';
import { KubernetesApi } from './api.js';
import { NamespaceWatch, type SourceSink } from './namespace.js';

/** The watches of the configured namespaces. Import it dynamically, since the client library is large. */
export class KubernetesDiscovery {
  readonly namespaces = new Map<string, NamespaceWatch>();
  /** Called when a namespace may have been listed, or may have failed. */
  onProgress: () => void = () => {};
  server: string | undefined;
  readonly #sink: SourceSink;
  #connection = '';

  constructor(sink: SourceSink) {
    this.#sink = sink;
  }

  /**
   * Whether the first list is in. Deleting a namespace deletes the Role in it, and that must not keep the other teams'
   * agents out of service. Forbidden everywhere, it is the gateway that is set up wrongly.
   */
  get isListed(): boolean {
    const watches = [...this.namespaces.values()];
    const isDone = watches.every(({ isListed, isForbidden }) => isListed || isForbidden);
    return isDone && (watches.length === 0 || watches.some(({ isListed }) => isListed));
  }

  /** Throws if the settings are unusable. Nothing changes until the function returned is called. */
  prepare(settings: KubernetesSettings | undefined): () => void {
    const { namespaces = [], kubeconfig, selector = '', verifyPods = false, watchTimeout } = settings ?? {};
    const api = settings && new KubernetesApi(settings);
    const connection = JSON.stringify([
      kubeconfig && readFileSync(kubeconfig, 'utf8'),
      selector,
      verifyPods,
      watchTimeout,
    ]);
    return () => {
      for (const [name, watch] of this.namespaces) {
        if (!api || !namespaces.includes(name)) {
          this.namespaces.delete(name);
          watch.remove();
        } else if (connection !== this.#connection) watch.watch(api, selector, verifyPods);
      }
      for (const name of namespaces) {
        if (!api || this.namespaces.has(name)) continue;
        const watch = new NamespaceWatch(name, this.#sink, () => this.onProgress());
        this.namespaces.set(name, watch);
        watch.watch(api, selector, verifyPods);
      }
      this.#connection = connection;
      this.server = api?.server;
      this.onProgress();
    };
  }

  stop(): void {
    for (const watch of this.namespaces.values()) watch.stop();
  }
}
