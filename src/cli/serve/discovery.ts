import type { Settings } from '../../config/settings.js';
import type { KubernetesDiscovery } from '../../kubernetes/discovery.js';
import type { Sources } from '../../registry/sources/sources.js';

/** Runs Kubernetes discovery, and loads its code only once a config asks for it. */
export class Discovery {
  readonly #sources: Sources;
  #kubernetes: KubernetesDiscovery | undefined;

  constructor(sources: Sources) {
    this.#sources = sources;
  }

  /** Rejects if the settings are unusable. Nothing changes until the function that it resolves to is called. */
  async prepare({ discovery }: Settings): Promise<() => void> {
    if (discovery.kubernetes && !this.#kubernetes) {
      const { KubernetesDiscovery } = await import('../../kubernetes/discovery.js');
      this.#kubernetes = new KubernetesDiscovery(this.#sources);
    }
    return this.#kubernetes?.prepare(discovery.kubernetes) ?? (() => {});
  }

  /** Keeps a starting gateway from being ready before its first list. */
  holdReadiness(): void {
    const kubernetes = this.#kubernetes;
    if (!kubernetes) return;
    const listed = this.#sources.expect();
    kubernetes.onProgress = () => {
      if (kubernetes.isListed) listed();
    };
  }

  stop(): void {
    this.#kubernetes?.stop();
  }
}
