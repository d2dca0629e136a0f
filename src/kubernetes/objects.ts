import type { V1EndpointSlice, V1Pod, V1Service } from '@kubernetes/client-node';

export const CONFIG = 'a2a-gateway.dev/config';
export const RELEASE = 'a2a-gateway.dev/release';
export const WEIGHT = 'a2a-gateway.dev/weight';
export const WEIGHTS = 'a2a-gateway.dev/weights';
export const SERVICE_NAME = 'kubernetes.io/service-name';

/** What the gateway keeps of each kind of object. */
export type Service = ReturnType<typeof serviceOf>;
export type Slice = ReturnType<typeof sliceOf>;
export type Pod = ReturnType<typeof podOf>;

export function serviceOf({ metadata, spec }: V1Service) {
  return {
    config: metadata?.annotations?.[CONFIG],
    weights: metadata?.annotations?.[WEIGHTS],
    release: metadata?.labels?.[RELEASE],
    isExternalName: spec?.type === 'ExternalName',
    family: spec?.ipFamilies?.[0] ?? 'IPv4',
    ports: (spec?.ports ?? [])
      .filter(({ protocol = 'TCP' }) => protocol === 'TCP')
      .map(({ name = '', appProtocol }) => ({ name, appProtocol })),
  };
}

export function sliceOf({ metadata, addressType, ports, endpoints }: V1EndpointSlice) {
  return {
    service: metadata?.labels?.[SERVICE_NAME] ?? '',
    family: addressType,
    ports: (ports ?? []).map(({ name = '', port }) => ({ name, port })),
    endpoints: (endpoints ?? []).map(({ addresses, conditions, targetRef }) => ({
      // The API gives further addresses no meaning.
      address: addresses[0] ?? '',
      isReady: conditions?.ready ?? true,
      isTerminating: conditions?.terminating ?? false,
      pod: targetRef?.name ? { name: targetRef.name, uid: targetRef.uid, namespace: targetRef.namespace } : undefined,
    })),
  };
}

export function podOf({ metadata, status }: V1Pod) {
  // A pod that has ended still shows its addresses, which may be another's by now.
  const hasEnded = status?.phase === 'Succeeded' || status?.phase === 'Failed';
  return {
    uid: metadata?.uid,
    release: metadata?.labels?.[RELEASE],
    weight: metadata?.annotations?.[WEIGHT],
    addresses: hasEnded ? [] : (status?.podIPs ?? []).map(({ ip }) => ip),
  };
}
