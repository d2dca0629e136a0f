/** One replica of an agent, as a config or a discovery source describes it. */
export interface ReplicaSpec {
  readonly url: string;
  /** What tasks are pinned to, such as a pod's UID. Unset: the URL. Only discovery sets it. */
  readonly id?: string;
  /** What operators know it by, such as a pod's name. */
  readonly name?: string;
  /** The IP address to dial in place of the URL's host name, which stays in Host and in the TLS handshake. */
  readonly address?: string;
  /** Its share of new work. Unset: 1. */
  readonly weight?: number;
  readonly release?: string;
  /** It is about to stop, so it serves its tasks but starts no others, even in its own contexts. */
  readonly terminating?: boolean;
  /** Its pod is not ready, which is why its weight is 0. Unlike draining, nobody asked for that. */
  readonly notReady?: boolean;
}

export const MAX_WEIGHT = 1_000_000;

/** Starts the `id` of a pod. It is stored with the pod's tasks. */
export const POD_ID = 'pod:';

export type ReplicaEntry = string | ReplicaSpec;

export const specOf = (entry: ReplicaEntry): ReplicaSpec => (typeof entry === 'string' ? { url: entry } : entry);

interface ReplicaSettings {
  readonly url: readonly ReplicaEntry[];
  readonly resolve: 'name' | 'addresses';
  readonly affinity: 'context' | 'task' | 'off';
}

/** Whether an agent has several replicas, or may get more with no change to its settings. */
export function mayHaveSeveralReplicas({ url, resolve }: ReplicaSettings): boolean {
  const only = url.length === 1 ? url[0] : undefined;
  return only === undefined || resolve === 'addresses' || (typeof only !== 'string' && only.id !== undefined);
}

/** Whether a context's replica must be stored. */
export function pinsContexts(settings: ReplicaSettings): boolean {
  return settings.affinity === 'context' && mayHaveSeveralReplicas(settings);
}
