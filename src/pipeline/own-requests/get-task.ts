import type { Codec, DecodeOptions, EncodedRequest } from '../../a2a/codec.js';
import { codecFor, loadGrpc } from '../../a2a/codecs.js';
import { translatedHeaders } from '../../a2a/translate/headers.js';
import type { Losses } from '../../a2a/translate/losses.js';
import type { CardSnapshot } from '../../cards/snapshot.js';
import type { AgentSettings } from '../../config/settings.js';
import type { Operation } from '../../model/call.js';
import { isGuarded } from '../../model/guardrail.js';
import type { HeaderMap } from '../../model/http.js';
import { EXTENSION_HEADERS, VERSION_HEADER } from '../../model/task-scope.js';
import type { ServedAgent } from '../../registry/snapshot.js';
import type { Share } from '../../shares/shares.js';
import type { TaskAddress } from '../../tasks/address.js';
import { send } from '../../upstream/client.js';
import { unusableReply } from '../../upstream/failures.js';
import { ByteList } from '../../util/byte-list.js';
import { CALLER_HEADER, callerHeader } from '../request-headers.js';
import { endpointTarget } from '../targets.js';
import { isExtensionHeader, scopeHeaderNames } from '../task-scope.js';
import { OwnTranslation } from '../translation/own-request.js';

const TIMEOUT_MS = 30_000;

type Agent = Pick<ServedAgent, 'upstream' | 'credentials' | 'settings'>;

export interface OwnRequestOptions {
  /** Credentials, and for a list the headers of its caller. The task's own replace those that they name. */
  readonly headers: HeaderMap;
  readonly query?: string;
  readonly subjectToken?: string;
  readonly signal: AbortSignal;
  /** Unset: as the agent's settings say. */
  readonly decoding?: DecodeOptions;
  /** Takes what is dropped when the agent is asked in another dialect than the task's. */
  readonly losses?: Losses;
  /** What reading the reply is charged to. */
  readonly share?: Share;
  /** Told of each chunk's size. It may throw, to stop the request, or hold up the next chunk. */
  onBytes?(bytes: number): unknown;
}

export interface GetTaskOptions extends OwnRequestOptions {
  readonly historyLength?: number;
}

/**
 * The one way to call an agent about a task in a request of the gateway's own. It goes to the task's replica, with its
 * owner's name, tenant, version, extensions and `tasks.headers`.
 */
export async function callAsOwner(
  agent: Agent,
  card: CardSnapshot,
  task: TaskAddress,
  encode: (codec: Codec) => EncodedRequest,
  options: OwnRequestOptions & { readonly method: Operation; readonly isRead?: boolean },
) {
  const { method, signal, subjectToken, isRead } = options;
  // No text is kept that a guardrail has not seen.
  const decoding = isGuarded(agent.settings, 'reply')
    ? { usage: agent.settings.usage }
    : (options.decoding ?? agent.settings);
  // The task may be from before the gRPC listener was removed.
  if (task.dialect.binding === 'grpc') await loadGrpc();
  const codec = codecFor({ method, dialect: task.dialect });
  const original = encode(codec);
  let translation: OwnTranslation | undefined;
  const response = await send(agent, {
    replica: task.replica,
    among: card.replicasFor({ method: 'GetTask', dialect: task.dialect, tenant: task.tenant }),
    isRead,
    subjectToken,
    signal,
    async prepare(replica) {
      const table = card.tableOf(replica);
      const spoken = table.translationFor(task);
      const asked = spoken ? { ...task, dialect: spoken, tenant: table.tenantFor(task) } : task;
      translation = spoken && new OwnTranslation(original, codec, asked, options.losses);
      const request = translation?.request ?? original;
      const query = [request.query, options.query].filter(Boolean).join('&');
      const given = spoken ? translatedHeaders(options.headers) : options.headers;
      const headers = ownerHeaders(agent.settings, asked, given, request.headers);
      const { origin, path } = endpointTarget(card, asked, replica, request.path, query);
      return { method: request.method, origin, path, headers, body: request.body, timeoutMs: TIMEOUT_MS };
    },
  });
  try {
    const body = new ByteList();
    for await (const chunk of response.body) {
      body.add(chunk);
      if (body.size > agent.settings.maxResponseSize) throw unusableReply('a task is larger than maxResponseSize');
      await options.onBytes?.(chunk.length);
    }
    const { status, replica } = response;
    const bytes = body.take();
    if (translation) return { replica: replica.id, ...(await translation.decodeReply(status, bytes, decoding)) };
    await codec.readAhead?.(bytes, options.share);
    return { status, replica: replica.id, reply: codec.decodeReply(status, bytes, decoding) };
  } finally {
    response.close();
  }
}

function ownerHeaders(settings: AgentSettings, task: TaskAddress, given: HeaderMap, encoded: HeaderMap): HeaderMap {
  const { scope, ownerName, dialect } = task;
  const names = scopeHeaderNames(settings);
  const headers = { ...given };
  if (scope) for (const name of [CALLER_HEADER, ...names]) delete headers[name];
  const isModern = dialect.version === '1.0';
  for (const [name, value] of Object.entries(scope?.headers ?? {})) {
    if (names.has(name) || isExtensionHeader(name)) headers[name] = value;
  }
  // 1.0 renamed the header, and the task may have begun in the other version.
  const legacyExtensions = scope?.headers[EXTENSION_HEADERS.legacy];
  if (isModern && legacyExtensions) headers[EXTENSION_HEADERS.modern] ??= legacyExtensions;
  const modernExtensions = scope?.headers[EXTENSION_HEADERS.modern];
  if (!isModern && modernExtensions) headers[EXTENSION_HEADERS.legacy] ??= modernExtensions;
  Object.assign(headers, callerHeader(ownerName), encoded, { 'accept-encoding': 'identity' });
  // The reply to a list goes to the list's caller, so that caller's minor version comes first.
  const version = given[VERSION_HEADER] ?? scope?.headers[VERSION_HEADER];
  if (isModern && String(version).startsWith('1')) headers[VERSION_HEADER] = version;
  return headers;
}

/** Gets one task, for a list, a follow-up, the operator or doctor. */
export function getTask(agent: Agent, card: CardSnapshot, task: TaskAddress, options: GetTaskOptions) {
  const encode = (codec: Codec) => codec.encodeGetTask({ ...task, historyLength: options.historyLength });
  return callAsOwner(agent, card, task, encode, { ...options, method: 'GetTask', isRead: true });
}
