import type { RequestOptions } from 'node:https';
import {
  type ConfigurationOptions,
  CoreV1Api,
  DiscoveryV1Api,
  KubeConfig,
  type KubernetesObject,
  Observable,
  Watch,
} from '@kubernetes/client-node';
import type { KubernetesSettings } from '../config/settings.js';
import { messageOf } from '../util/logger.js';

const MAX_GRACE_MS = 5000;

/** Some objects of one kind in one namespace. */
export interface Collection {
  readonly kind: 'services' | 'endpointslices' | 'pods';
  readonly namespace: string;
  readonly labelSelector: string;
}

interface WatchHandler {
  opened(): void;
  event(type: string, object: KubernetesObject): void;
}

/** A failed request, in words that name the remedy. */
export class ApiError extends Error {
  readonly status: number | undefined;

  constructor(cause: unknown, verb: string, { kind, namespace }: Collection) {
    const { code, statusCode = code } = cause as { code?: unknown; statusCode?: unknown };
    const status = typeof statusCode === 'number' && statusCode >= 400 ? statusCode : undefined;
    const known: Record<number, string> = {
      400: 'the API server refuses the selector; check discovery.kubernetes.selector',
      401: "the API server refuses the gateway's credentials; check its service account or kubeconfig",
      403: "it is forbidden; add a Role and RoleBinding there that let the gateway's service account list and watch them",
    };
    const problem = status ? `the API server answered ${status}` : problemOf(cause);
    const why = known[status ?? 0] ?? `${problem}; check that the API server is up and can be reached`;
    const otherwise = status === 403 && kind === 'pods' ? ', or set discovery.kubernetes.verifyPods to false' : '';
    super(`cannot ${verb} ${kind} in ${namespace}: ${why}${otherwise}`);
    this.status = status;
  }
}

function problemOf(cause: unknown): string {
  const { name, type } = cause as { name?: string; type?: string };
  if (name === 'AbortError' || type === 'request-timeout') return 'the API server is silent';
  return messageOf(cause).replace(/^request to \S+ failed, reason: /, '');
}

/** `Watch` can be aborted only once it is answered, so the wait for the answer needs a limit of its own. */
class TimedConfig extends KubeConfig {
  timeout = 0;

  override async applyToFetchOptions(options: RequestOptions) {
    return { ...(await super.applyToFetchOptions(options)), timeout: this.timeout };
  }
}

/** Lists and watches, each with a deadline. The constructor throws when there are no credentials to use. */
export class KubernetesApi {
  readonly #config = new TimedConfig();
  readonly #watchSeconds: number;
  readonly #deadlineMs: number;

  constructor({ kubeconfig, watchTimeout }: KubernetesSettings) {
    this.#watchSeconds = Math.ceil(watchTimeout / 1000);
    this.#config.timeout = Math.min(this.#watchSeconds * 1000, MAX_GRACE_MS);
    this.#deadlineMs = this.#watchSeconds * 1000 + this.#config.timeout;
    if (kubeconfig !== undefined) this.#load(kubeconfig);
    else if (process.env.KUBERNETES_SERVICE_HOST) this.#config.loadFromCluster();
    else throw new Error('the gateway is not in a Kubernetes pod; set discovery.kubernetes.kubeconfig');
  }

  get server(): string | undefined {
    return this.#config.getCurrentCluster()?.server;
  }

  async list(collection: Collection): Promise<{ items: KubernetesObject[]; version: string }> {
    const signal = AbortSignal.timeout(this.#deadlineMs);
    const pass = <T>(value: T) => new Observable(Promise.resolve(value));
    const options: ConfigurationOptions = {
      middleware: [{ pre: (request) => pass(Object.assign(request, { getSignal: () => signal })), post: pass }],
    };
    const core = this.#config.makeApiClient(CoreV1Api);
    const lists = {
      services: () => core.listNamespacedService(collection, options),
      pods: () => core.listNamespacedPod(collection, options),
      endpointslices: () => this.#config.makeApiClient(DiscoveryV1Api).listNamespacedEndpointSlice(collection, options),
    };
    try {
      const { items, metadata } = await lists[collection.kind]();
      return { items, version: metadata?.resourceVersion ?? '' };
    } catch (error) {
      throw new ApiError(error, 'list', collection);
    }
  }

  /** Resolves when the server ends the watch, as it is asked to. One that outlasts its time is dead, and rejects. */
  async watch(collection: Collection, version: string, handler: WatchHandler, stop: AbortSignal): Promise<void> {
    const { kind, namespace, labelSelector } = collection;
    const path = `/${kind === 'endpointslices' ? 'apis/discovery.k8s.io' : 'api'}/v1/namespaces/${namespace}/${kind}`;
    const query = {
      labelSelector,
      resourceVersion: version,
      allowWatchBookmarks: true,
      timeoutSeconds: this.#watchSeconds,
    };
    let end: (error?: unknown) => void = () => {};
    const ended = new Promise<unknown>((resolve) => {
      end = resolve;
    });
    const onEvent = (type: string, object: KubernetesObject) =>
      type === 'ERROR' ? end(object) : stop.aborted || handler.event(type, object);
    const request = await new Watch(this.#config).watch(path, query, onEvent, end).catch((error) => {
      throw new ApiError(error, 'watch', collection);
    });
    const timer = setTimeout(end, this.#deadlineMs, { name: 'AbortError' });
    stop.addEventListener('abort', end);
    if (stop.aborted) end();
    else if (!request.signal.aborted) handler.opened();
    const failure = await ended;
    clearTimeout(timer);
    stop.removeEventListener('abort', end);
    request.abort();
    if (failure && !stop.aborted) throw new ApiError(failure, 'watch', collection);
  }

  #load(file: string): void {
    try {
      this.#config.loadFromFile(file);
    } catch (error) {
      // The parser's further lines quote the file, which holds credentials.
      const [cause] = messageOf(error).split('\n');
      throw new Error(`discovery.kubernetes.kubeconfig is unusable (${cause}); check it with kubectl`);
    }
    if (!this.server) throw new Error('discovery.kubernetes.kubeconfig names no cluster; set its current-context');
  }
}
