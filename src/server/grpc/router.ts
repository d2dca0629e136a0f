import type { Rpc } from '../../a2a/grpc/services.js';
import type { RequestInfo } from '../../model/call-report.js';
import { Refusal } from '../../model/refusal.js';
import type { AgentRoute } from '../../pipeline/context.js';
import type { Snapshot } from '../../registry/snapshot.js';
import { hostedAgent, publicBaseOf } from '../router.js';

/** `tenant` is the agent's own, or empty. */
export type GrpcRoute = AgentRoute & { readonly tenant: string };

type Origin = Pick<RequestInfo, 'scheme' | 'host'>;

/** A gRPC path cannot name an agent. The tenant does, as `NAME` or `NAME/TENANT`, or else the host. */
export function findGrpcRoute(
  snapshot: Snapshot,
  rpc: Rpc,
  given: string,
  origin: Origin,
  dataPort: number,
): GrpcRoute {
  const { agents } = snapshot;
  const hosted = hostedAgent(snapshot, origin.host);
  const [name = '', ...own] = given.split('/');
  const isOwnTenant = hosted?.cards.current?.tenants.has(given);
  // A team writes its own host and card, so neither may draw the calls that name another agent.
  const named = isOwnTenant && (!hosted?.settings.source || hosted.name === name) ? undefined : agents.get(name);
  const unnamed = hosted ?? (agents.size === 1 ? agents.values().next().value : undefined);
  const isForAnother = unnamed?.settings.source && given !== '' && !unnamed.cards.current?.tenants.has(given);
  const agent = named ?? (isForAnother ? undefined : unnamed);
  if (!agent) {
    const remedy =
      rpc.tenantField === undefined
        ? "A2A 0.3 names an agent only by host, so call the gRPC address in its card. It has one if the agent's host is set."
        : "Send the tenant of the gRPC interface in the agent's card, before any large field.";
    throw new Refusal('ROUTE_NOT_FOUND', `No agent is served for this call. ${remedy}`);
  }
  // The caller came to this port, and an extended card names the other.
  const host = origin.host.replace(/(?::\d+)?$/, `:${dataPort}`);
  const publicBase = publicBaseOf(snapshot, { scheme: origin.scheme, host }, agent, agent === hosted);
  return { kind: 'grpc', agent, publicBase, tenant: named ? own.join('/') : given };
}
