import { isIP } from 'node:net';
import { MAX_WEIGHT, POD_ID, type ReplicaSpec } from '../model/replica-spec.js';
import { forbiddenAddress } from '../util/reach.js';
import { hostAndPort } from '../util/url.js';
import { type Pod, type Service, type Slice, WEIGHT } from './objects.js';

const MAX_REPLICAS = 1000;

/** How a Service's endpoints become replicas. */
export interface Routing extends Pick<Service, 'family' | 'release'> {
  readonly name: string;
  readonly namespace: string;
  readonly port: Service['ports'][number];
  /** Each release's share of new work. */
  readonly shares: ReadonlyMap<string, number> | undefined;
}

export const isWeight = (value: unknown): value is number =>
  typeof value === 'number' && value >= 0 && value <= MAX_WEIGHT;

/** One replica for each pod, however many slices list it, and what was left out or ignored. */
export function replicasOf(
  routing: Routing,
  slices: Iterable<Slice>,
  pods: ReadonlyMap<string, Pod>,
  { ownPorts, verifyPods }: { ownPorts: readonly number[]; verifyPods: boolean },
): { replicas: ReplicaSpec[]; warnings: string[] } {
  const warnings = new Set<string>();
  const replicas = new Map<string, ReplicaSpec>();
  const isPreferred = ({ family }: Slice) => Number(family === routing.family);
  for (const slice of [...slices].sort((a, b) => isPreferred(b) - isPreferred(a))) {
    const port = slice.ports.find(({ name }) => name === routing.port.name)?.port;
    if (!port) continue;
    for (const { address, isReady, isTerminating, pod: ref } of slice.endpoints) {
      const refusal =
        (slice.family === 'FQDN' || !isIP(address) ? 'not an IP address' : undefined) ??
        (ref?.namespace && ref.namespace !== routing.namespace ? 'a pod of another namespace' : undefined) ??
        forbiddenAddress(address, port, ownPorts);
      if (refusal) {
        warnings.add(`the endpoint ${address} is ${refusal}, so it is left out; remove it from its EndpointSlice`);
        continue;
      }
      const named = ref && pods.get(ref.name);
      const pod = named && (ref.uid ?? named.uid) === named.uid ? named : undefined;
      if (verifyPods && !pod?.addresses.includes(address)) {
        warnings.add(`the endpoint ${address} is left out until a running pod of this namespace has that address`);
        continue;
      }
      const id = ref
        ? POD_ID + (ref.uid ?? `${routing.namespace}/${ref.name}`)
        : `endpoint:${hostAndPort(address, port)}`;
      const stated = Number(pod?.weight || 1);
      if (!isWeight(stated))
        warnings.add(`${WEIGHT} of the pod ${ref?.name} counts as 1; set it to a number from 0 to ${MAX_WEIGHT}`);
      const weight = !isReady || isTerminating ? 0 : isWeight(stated) ? stated : 1;
      const known = replicas.get(id);
      if (known) {
        // While a pod moves between slices, or one family's slice lags, the two may disagree.
        const terminating = known.terminating || isTerminating;
        const notReady = known.notReady && !isReady && !terminating;
        replicas.set(id, {
          ...known,
          terminating,
          notReady,
          weight: terminating ? 0 : Math.max(weight, known.weight ?? 0),
        });
      } else if (replicas.size < MAX_REPLICAS) {
        const release = pod?.release || routing.release || undefined;
        const name = ref?.name ?? hostAndPort(address, port);
        replicas.set(id, {
          ...addressOf(routing, address, port),
          id,
          name,
          weight,
          release,
          terminating: isTerminating,
          notReady: !isReady && !isTerminating,
        });
      } else warnings.add(`only ${MAX_REPLICAS} endpoints are used; make the Service select fewer pods`);
    }
  }
  const sorted = [...replicas].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, replica]) => replica);
  return { replicas: routing.shares ? shared(sorted, routing.shares) : sorted, warnings: [...warnings] };
}

/** A certificate names the Service, not a pod's address. */
function addressOf({ name, namespace, port: stated }: Routing, address: string, port: number) {
  const isTls = (stated.appProtocol ?? stated.name) === 'https';
  return isTls
    ? { url: `https://${name}.${namespace}.svc:${port}`, address }
    : { url: `http://${hostAndPort(address, port)}` };
}

/** Divides each release's share among its pods, so that scaling one release does not change its share. */
function shared(replicas: ReplicaSpec[], shares: ReadonlyMap<string, number>): ReplicaSpec[] {
  const totals = new Map<string, number>();
  for (const { release = '', weight = 0 } of replicas) totals.set(release, (totals.get(release) ?? 0) + weight);
  // An annotation that a later rollout has left behind must not stop the agent.
  const othersTakeOver = ![...shares].some(([release, share]) => share > 0 && totals.get(release));
  return replicas.map((replica) => {
    const { release = '', weight = 0 } = replica;
    const share = shares.get(release);
    if (share === undefined) return othersTakeOver ? replica : { ...replica, weight: 0 };
    return { ...replica, weight: (share * weight) / (totals.get(release) || 1) };
  });
}
