import { BINDING_LABELS } from '../../a2a/card/interfaces.js';
import type { Codec, EncodedRequest } from '../../a2a/codec.js';
import { Losses } from '../../a2a/translate/losses.js';
import { type Advice, replicaAdvice } from '../../cards/advice.js';
import type { InterfaceTarget } from '../../cards/endpoint-table.js';
import type { CardSnapshot } from '../../cards/snapshot.js';
import { causeOf, Refusal } from '../../model/refusal.js';
import { isCallerError } from '../../model/verdict.js';
import { denialOf, getsCallersCredential } from '../../pipeline/own-requests/denials.js';
import { callAsOwner, getTask } from '../../pipeline/own-requests/get-task.js';
import { probeOrder, unknownTaskAt } from '../../pipeline/own-requests/probe.js';
import type { TaskAddress } from '../../tasks/address.js';
import type { CredentialHeaders } from '../../upstream/credentials-grant.js';
import type { Replica } from '../../upstream/replica.js';
import { isObject } from '../../util/json.js';
import { adviceFrom, error, type Finding, warning } from './finding.js';
import type { AgentProbe, ReplicaState } from './probe.js';

/** A card can list any number of interfaces. */
const MAX_PROBES = 8;
/** Method not found, and version not supported. */
const WRONG_VERSION_CODES = [-32601, -32009];
const SEE_LOG = "See the agent's own log.";
const DENIAL_REMEDIES = {
  forbidden: 'Give the gateway a credential that the agent accepts, in `upstreamAuth`.',
  throttled: "Raise the agent's own rate limit or quota.",
  unsupported:
    'Have the card state the URL and the `protocolVersion` at which the agent serves A2A, or set `endpoints`.',
};

/** An endpoint fails or hangs, whoever calls. How grave that is depends on the rest of the agent. */
interface Outage extends Advice {
  readonly level: 'outage';
}

const outage = (message: string, remedy = SEE_LOG): Outage => ({ level: 'outage', message, remedy });

/**
 * Asks each endpoint of each replica for a task that cannot exist, which shows whether A2A works there and starts
 * nothing. Resolves to the findings, and to the replicas' states with what was learned.
 */
export async function checkEndpoints(probe: AgentProbe): Promise<{ findings: Finding[]; replicas: ReplicaState[] }> {
  const snapshot = probe.cards.current;
  if (!snapshot) return { findings: [], replicas: probe.replicas.map((state) => ({ ...state, up: false })) };
  let headers: CredentialHeaders;
  try {
    headers = await probe.credentials.own();
  } catch (thrown) {
    return { findings: [error(adviceFrom(causeOf(thrown), 'Check `upstreamAuth`.'))], replicas: [...probe.replicas] };
  }
  const checked = await Promise.all(
    probe.replicas.map(async (state) => {
      const replica = probe.upstream.byId(state.url);
      const found = replica && state.reachable ? await checkReplica(probe, snapshot, replica, headers) : undefined;
      return { findings: found?.findings ?? [], state: { ...state, up: found?.isUp === true } };
    }),
  );
  const level = checked.some(({ state }) => state.up) ? warning : error;
  return {
    findings: checked.flatMap(({ findings }) => findings.map((it) => (it.level === 'outage' ? level(it) : it))),
    replicas: checked.map(({ state }) => state),
  };
}

async function checkReplica(probe: AgentProbe, snapshot: CardSnapshot, replica: Replica, headers: CredentialHeaders) {
  if (replica.cardProblem !== undefined) {
    const { message, remedy } = replicaAdvice(replica.id, replica.cardProblem);
    return { isUp: false, findings: [outage(message, remedy)] };
  }
  const distinct = new Map(
    probeOrder(snapshot.tableOf(replica)).map((it) => [it.binding + it.generation + addressOf(it, replica), it]),
  );
  const targets = [...distinct.values()].slice(0, MAX_PROBES);
  const results = await Promise.all(targets.map((target) => probeEndpoint(probe, snapshot, target, replica, headers)));
  // The first is the one that a running gateway probes.
  return { isUp: !results[0]?.some(({ level }) => level === 'outage' || level === 'error'), findings: results.flat() };
}

/** Without the query, which can hold a credential. */
export function addressOf({ endpoints }: InterfaceTarget, replica: Replica): string {
  const endpoint = endpoints.get(replica);
  return endpoint ? endpoint.origin + endpoint.path : replica.url;
}

async function probeEndpoint(
  probe: AgentProbe,
  snapshot: CardSnapshot,
  target: InterfaceTarget,
  replica: Replica,
  own: CredentialHeaders,
): Promise<(Finding | Outage)[]> {
  const { binding } = target;
  const task = unknownTaskAt(target, replica);
  const where = `The ${BINDING_LABELS[binding]} endpoint ${addressOf(target, replica)}`;
  const remedy = `Set \`endpoints.${binding}\` to the ${binding === 'grpc' ? 'address' : 'path'} at which the agent listens.`;
  const timeoutMs = probe.settings.timeouts.connect;
  const signal = AbortSignal.timeout(timeoutMs);
  try {
    const headers = { ...own, 'user-agent': 'a2a-gateway doctor' };
    const { status, reply } = await getTask(probe, snapshot, task, { headers, signal });
    const { kind, taskNotFound, errorCode } = reply.facts;
    if (taskNotFound) return [];
    if (status === 401) return refusalAdvice(probe, snapshot, status).map(error);
    const denial = kind === 'error' ? denialOf(reply.facts, status) : undefined;
    if (denial && !(denial === 'forbidden' && getsCallersCredential(probe, snapshot))) {
      // That may be about GetTask alone, so a send is tried too.
      const options = { headers, signal, method: 'SendMessage' } as const;
      const sent = await callAsOwner(probe, snapshot, task, (codec) => emptySend(codec, task), options).catch(() => {});
      if (sent && denialOf(sent.reply.facts, sent.status) === denial) {
        return [
          outage(
            `${where} answers both GetTask and SendMessage with error ${errorCode ?? status}.`,
            DENIAL_REMEDIES[denial],
          ),
        ];
      }
    }
    // Only a warning: an agent may also answer 403 for a task that is not the caller's.
    if (status === 403) return refusalAdvice(probe, snapshot, status).map(warning);
    if (WRONG_VERSION_CODES.includes(errorCode ?? 0)) {
      const message = `${where} does not take GetTask in A2A ${task.dialect.version}, which the card offers there (error ${errorCode}).`;
      const remedy =
        'Have the card state the `protocolVersion` that the agent speaks. An agent that starts no tasks needs no GetTask.';
      return [warning({ message, remedy })];
    }
    const hasFailed = kind === 'error' && !isCallerError(reply.facts, status, binding);
    if (hasFailed && status >= 500) return [outage(`${where} answers GetTask with HTTP ${status}.`)];
    if (speaksA2a(reply.value, binding)) {
      return hasFailed ? [outage(`${where} answers GetTask with error ${errorCode ?? status}.`)] : [];
    }
    const message = `${where} does not answer as an A2A agent does (HTTP ${status}).`;
    // Such as a proxy's sign-in page, or a web app that answers every path.
    const isPage = status < 300 && /^\s*</.test(reply.bytes.toString('utf8', 0, 256));
    return [hasFailed || isPage ? outage(message, remedy) : warning({ message, remedy })];
  } catch (thrown) {
    if (thrown instanceof Refusal && thrown.reason === 'UPSTREAM_AUTH_FAILED')
      return refusalAdvice(probe, snapshot, 401).map(error);
    if (!signal.aborted) return [outage(`${where} cannot be used (${causeOf(thrown)}).`, remedy)];
    return [outage(`${where} did not answer GetTask within ${timeoutMs / 1000} s.`)];
  }
}

/** A send with no message, which a sound agent turns down as invalid and so starts nothing. */
function emptySend(codec: Codec, { dialect, tenant }: TaskAddress): EncodedRequest {
  const params = { message: { messageId: '', role: 'ROLE_USER' as const, parts: [] } };
  const request = codec.encodeRequest({ operation: 'SendMessage', tenant, params }, dialect, new Losses());
  if (dialect.binding === 'grpc') return { ...request, body: Buffer.alloc(0) };
  const json = dialect.binding === 'jsonrpc' ? { ...JSON.parse(String(request.body)), params: { tenant } } : {};
  return { ...request, body: Buffer.from(JSON.stringify(json)) };
}

/** Over HTTP+JSON an unknown task and an unknown path are both 404, and only the wording tells them apart. */
function speaksA2a(json: unknown, binding: InterfaceTarget['binding']): boolean {
  if (!isObject(json)) return false;
  // Many servers repeat the path in their own 404.
  return binding === 'jsonrpc' ? 'jsonrpc' in json : /(?<!\/)task/i.test(JSON.stringify(json));
}

function refusalAdvice(probe: AgentProbe, snapshot: CardSnapshot, status: number): Advice[] {
  if (getsCallersCredential(probe, snapshot)) return [];
  const { upstreamAuth } = probe.settings;
  const { declared } = snapshot;
  if (typeof upstreamAuth === 'object') {
    const message = `The agent answers ${status} to the gateway's own credential.`;
    return [{ message, remedy: 'Give it one that it accepts in `upstreamAuth`.' }];
  }
  if (declared.fault) return [];
  const why = upstreamAuth === 'declared' ? 'its card asks for none' : `\`upstreamAuth\` is ${upstreamAuth ?? 'unset'}`;
  const mode = declared.requirements.length > 0 ? 'declared' : 'forward';
  const remedy = `Give the gateway a credential in \`upstreamAuth\`, or pass on the callers' with \`upstreamAuth: ${mode}\`.`;
  return [{ message: `The agent answers ${status} without a credential, and is sent none because ${why}.`, remedy }];
}
