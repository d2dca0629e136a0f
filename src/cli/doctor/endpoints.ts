import { randomUUID } from 'node:crypto';
import { BINDING_LABELS } from '../../a2a/card/interfaces.js';
import { DIALECTS } from '../../a2a/dialects.js';
import { forwardsAll } from '../../auth/forwarding.js';
import type { Advice } from '../../cards/advice.js';
import type { InterfaceTarget } from '../../cards/endpoint-table.js';
import type { CardSnapshot } from '../../cards/snapshot.js';
import { Refusal } from '../../model/refusal.js';
import { getTask } from '../../pipeline/get-task.js';
import type { CredentialHeaders } from '../../upstream/credentials-grant.js';
import { causeOf } from '../../upstream/failures.js';
import type { Replica } from '../../upstream/upstream.js';
import { isObject } from '../../util/json.js';
import { adviceFrom, error, type Finding, warning } from './finding.js';
import type { AgentProbe } from './probe.js';

const PROBE_TIMEOUT_MS = 5_000;
/** A card can list any number of interfaces. */
const MAX_PROBES = 8;
/** Method not found, and version not supported. */
const WRONG_VERSION_CODES = [-32601, -32009];
const SEE_LOG = "See the agent's own log.";

/** Asks each endpoint for a task that cannot exist, which shows whether A2A is spoken there and starts nothing. */
export async function endpointFindings(probe: AgentProbe): Promise<Finding[]> {
  const snapshot = probe.cards.current;
  const replica = probe.upstream.byId(probe.replicas.find(({ reachable }) => reachable)?.url ?? '');
  if (!snapshot || !replica) return [];
  let headers: CredentialHeaders;
  try {
    headers = await probe.credentials.own();
  } catch (thrown) {
    return [error(adviceFrom(causeOf(thrown), 'Check `upstreamAuth`.'))];
  }
  const distinct = new Map(
    snapshot.table.targets.map((target) => [target.binding + target.generation + addressOf(target, replica), target]),
  );
  const targets = [...distinct.values()].slice(0, MAX_PROBES);
  return (await Promise.all(targets.map((target) => probeEndpoint(probe, snapshot, target, replica, headers)))).flat();
}

/** Without the query, which can hold a credential. */
export function addressOf({ endpoints }: InterfaceTarget, replica: Replica): string {
  const endpoint = endpoints.get(replica);
  return endpoint ? endpoint.origin + endpoint.path : replica.id;
}

async function probeEndpoint(
  probe: AgentProbe,
  snapshot: CardSnapshot,
  target: InterfaceTarget,
  replica: Replica,
  own: CredentialHeaders,
) {
  const { binding, generation, tenant } = target;
  const dialect = DIALECTS[binding][generation === 'modern' ? '1.0' : '0.3'];
  const where = `The ${BINDING_LABELS[binding]} endpoint ${addressOf(target, replica)}`;
  const remedy = `Set \`endpoints.${binding}\` to the path at which the agent listens.`;
  const signal = AbortSignal.timeout(PROBE_TIMEOUT_MS);
  try {
    const task = { id: randomUUID(), dialect, tenant, replica: replica.id };
    const headers = { ...own, 'user-agent': 'a2a-gateway doctor' };
    const { status, reply } = await getTask(probe, snapshot, task, { headers, signal });
    const { taskNotFound, errorCode } = reply.facts;
    if (taskNotFound) return [];
    if (status === 401) return refusalAdvice(probe, snapshot, status).map(error);
    // Only a warning: an agent may also answer 403 for a task that is not the caller's.
    if (status === 403) return refusalAdvice(probe, snapshot, status).map(warning);
    if (WRONG_VERSION_CODES.includes(errorCode ?? 0)) {
      const message = `${where} does not take GetTask in A2A ${dialect.version}, which the card offers there (error ${errorCode}).`;
      const remedy =
        'Have the card state the `protocolVersion` that the agent speaks. An agent that starts no tasks needs no GetTask.';
      return [warning({ message, remedy })];
    }
    if (status >= 500) return [warning({ message: `${where} answers GetTask with HTTP ${status}.`, remedy: SEE_LOG })];
    if (speaksA2a(reply.value, binding)) return [];
    return [warning({ message: `${where} does not answer as an A2A agent does (HTTP ${status}).`, remedy })];
  } catch (thrown) {
    if (thrown instanceof Refusal && thrown.reason === 'UPSTREAM_AUTH_FAILED')
      return refusalAdvice(probe, snapshot, 401).map(error);
    if (!signal.aborted) return [error({ message: `${where} cannot be used (${causeOf(thrown)}).`, remedy })];
    const message = `${where} did not answer GetTask within ${PROBE_TIMEOUT_MS / 1000} s.`;
    return [warning({ message, remedy: SEE_LOG })];
  }
}

/** Over HTTP+JSON an unknown task and an unknown path are both 404, and only the wording tells them apart. */
function speaksA2a(json: unknown, binding: InterfaceTarget['binding']): boolean {
  if (!isObject(json)) return false;
  // Many servers repeat the path in their own 404.
  return binding === 'jsonrpc' ? 'jsonrpc' in json : /(?<!\/)task/i.test(JSON.stringify(json));
}

function refusalAdvice({ settings, credentials }: AgentProbe, { declared }: CardSnapshot, status: number): Advice[] {
  const { upstreamAuth } = settings;
  if (typeof upstreamAuth === 'object') {
    if (credentials.needsCaller) return [];
    const message = `The agent answers ${status} to the gateway's own credential.`;
    return [{ message, remedy: 'Give it one that it accepts in `upstreamAuth`.' }];
  }
  const getsCallers = forwardsAll(settings) || (upstreamAuth === 'declared' && declared.requirements.length > 0);
  if (getsCallers || declared.fault) return [];
  const why = upstreamAuth === 'declared' ? 'its card asks for none' : `\`upstreamAuth\` is ${upstreamAuth ?? 'unset'}`;
  const mode = declared.requirements.length > 0 ? 'declared' : 'forward';
  const remedy = `Give the gateway a credential in \`upstreamAuth\`, or pass on the callers' with \`upstreamAuth: ${mode}\`.`;
  return [{ message: `The agent answers ${status} without a credential, and is sent none because ${why}.`, remedy }];
}
