import { RawJson } from '../../util/json.js';
import { memberOf, textOf } from '../json/raw/open.js';
import { readReportedState } from '../json/task-states.js';
import type { FormName } from './form.js';
import type { Losses } from './losses.js';
import type {
  Artifact,
  ArtifactUpdate,
  Authentication,
  LongText,
  Message,
  Part,
  Role,
  StatusUpdate,
  Task,
  TaskPushConfig,
  TaskStatus,
} from './model.js';
import { stateNamed } from './model.js';
import { type Fields, shape, ValueReader } from './read-values.js';
import { unwrapData } from './user-data.js';

// `type` and `sessionId` are 0.1's, and linger in early 0.2 agents.
const PART = shape('Part', ['kind', 'text', 'raw', 'url', 'data', 'file', 'metadata', 'filename', 'mediaType'], {
  type: 'kind',
});
const FILE = shape('File', ['bytes', 'uri', 'mimeType', 'name'], { fileWithBytes: 'bytes', fileWithUri: 'uri' });
const NO_FILE: Fields<'bytes' | 'uri' | 'mimeType' | 'name'> = {};
const MESSAGE = shape(
  'Message',
  ['kind', 'messageId', 'contextId', 'taskId', 'role', 'parts', 'metadata', 'extensions', 'referenceTaskIds'],
  { content: 'parts' },
);
const ARTIFACT = shape('Artifact', ['artifactId', 'name', 'description', 'parts', 'metadata', 'extensions']);
const STATUS = shape('TaskStatus', ['state', 'message', 'timestamp'], { update: 'message' });
const TASK = shape('Task', ['kind', 'id', 'contextId', 'status', 'state', 'artifacts', 'history', 'metadata'], {
  sessionId: 'contextId',
});
const STATUS_UPDATE = shape(
  'TaskStatusUpdateEvent',
  ['kind', 'taskId', 'contextId', 'status', 'state', 'final', 'metadata'],
  {
    id: 'taskId',
  },
);
const ARTIFACT_UPDATE = shape(
  'TaskArtifactUpdateEvent',
  ['kind', 'taskId', 'contextId', 'artifact', 'append', 'lastChunk', 'metadata'],
  { id: 'taskId' },
);
const AUTHENTICATION = shape('AuthenticationInfo', ['scheme', 'schemes', 'credentials']);
const PUSH_CONFIG = shape(
  'PushNotificationConfig',
  ['tenant', 'id', 'taskId', 'url', 'token', 'authentication', 'name', 'parent', 'config'],
  { configId: 'id', pushNotificationConfig: 'config' },
);

const ROLES = new Map<unknown, Role>(
  (['unspecified', 'user', 'agent'] as const).flatMap((name, number) => {
    const role = `ROLE_${name.toUpperCase()}` as Role;
    return [name, name.toUpperCase(), role, number].map((spelling) => [spelling, role] as const);
  }),
);
const UTC_TIME = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(\.\d{1,9})?\d*(Z|[+-]\d\d:?\d\d)?$/i;

/**
 * Reads protocol objects into the model. Agents mix the dialects' spellings, so each is taken wherever it can mean only
 * one thing.
 */
export class ObjectReader extends ValueReader {
  readonly #form: FormName;

  constructor(form: FormName, losses: Losses, isRequest: boolean) {
    super(losses, isRequest);
    this.#form = form;
  }

  message(json: unknown): Message {
    const fields = this.fields(json, MESSAGE);
    return {
      messageId: this.#id(fields.messageId, 'messageId'),
      contextId: this.#id(fields.contextId, 'contextId'),
      taskId: this.#id(fields.taskId, 'taskId'),
      role: ROLES.get(fields.role) ?? this.wrong(fields.role, 'role', 'a user or an agent') ?? 'ROLE_UNSPECIFIED',
      parts: this.#parts(fields.parts),
      metadata: this.metadata(fields.metadata),
      extensions: this.texts(fields.extensions, 'extensions'),
      referenceTaskIds: this.texts(fields.referenceTaskIds, 'referenceTaskIds'),
    };
  }

  task(json: unknown): Task {
    const fields = this.fields(json, TASK);
    return {
      id: this.#id(fields.id, 'id') ?? '',
      contextId: this.#id(fields.contextId, 'contextId'),
      status: this.#status(fields),
      artifacts: this.longList(fields.artifacts, 'artifacts', (item) => this.#artifact(item)),
      history: this.longList(fields.history, 'history', (item) => this.message(item)),
      metadata: this.metadata(fields.metadata),
    };
  }

  statusUpdate(json: unknown): StatusUpdate {
    const fields = this.fields(json, STATUS_UPDATE);
    return {
      taskId: this.#id(fields.taskId, 'taskId') ?? '',
      contextId: this.#id(fields.contextId, 'contextId'),
      status: this.#status(fields),
      metadata: this.metadata(fields.metadata),
      final: this.flag(fields.final, 'final') || undefined,
    };
  }

  artifactUpdate(json: unknown): ArtifactUpdate {
    const fields = this.fields(json, ARTIFACT_UPDATE);
    return {
      taskId: this.#id(fields.taskId, 'taskId') ?? '',
      contextId: this.#id(fields.contextId, 'contextId'),
      artifact: this.#artifact(fields.artifact),
      append: this.flag(fields.append, 'append') || undefined,
      lastChunk: this.flag(fields.lastChunk, 'lastChunk') || undefined,
      metadata: this.metadata(fields.metadata),
    };
  }

  /** 1.0's flat config, or one inside the wrappers of 0.3, whose ids fill in for those that it lacks. */
  pushConfig(json: unknown): TaskPushConfig {
    const fields = this.fields(json, PUSH_CONFIG);
    const inner = fields.config === undefined ? {} : this.pushConfig(fields.config);
    const name = this.text(fields.name ?? fields.parent, 'name') ?? '';
    const [, taskId, id] = /^tasks\/([^/]+)(?:\/push\w+\/([^/]+))?/.exec(name) ?? [];
    return {
      id: inner.id ?? this.text(fields.id, 'id') ?? id,
      taskId: inner.taskId ?? this.text(fields.taskId, 'taskId') ?? taskId,
      url: inner.url ?? this.text(fields.url, 'url'),
      token: inner.token ?? this.text(fields.token, 'token'),
      authentication: inner.authentication ?? this.#authentication(fields.authentication),
    };
  }

  #authentication(json: unknown): Authentication | undefined {
    if (json === undefined) return undefined;
    const fields = this.fields(json, AUTHENTICATION);
    const [scheme = this.text(fields.scheme, 'scheme'), ...others] = this.texts(fields.schemes, 'schemes') ?? [];
    const credentials = this.text(fields.credentials, 'credentials');
    return { scheme, otherSchemes: others.length > 0 ? others : undefined, credentials };
  }

  #artifact(json: unknown): Artifact {
    const fields = this.fields(json, ARTIFACT);
    return {
      artifactId: this.#id(fields.artifactId, 'artifactId'),
      name: this.text(fields.name, 'name'),
      description: this.text(fields.description, 'description'),
      parts: this.#parts(fields.parts),
      metadata: this.metadata(fields.metadata),
      extensions: this.texts(fields.extensions, 'extensions'),
    };
  }

  /** Some agents give the state as a bare string, under `status` or `state`. */
  #status({ status, state: bare }: Fields<'status' | 'state'>): TaskStatus {
    if (status !== undefined && bare !== undefined) this.losses.unknown('Task', 'state');
    const json = status ?? bare;
    const { state, message, timestamp } = this.fields(typeof json === 'string' ? { state: json } : json, STATUS);
    return {
      state: stateNamed(readReportedState(state) ?? this.wrong(state, 'state', 'a task state') ?? 'unknown'),
      message: message === undefined ? undefined : this.message(message),
      timestamp: timestamp === undefined ? undefined : this.#timestamp(timestamp),
    };
  }

  /** 0.3 takes any string, and Python agents write UTC with no zone. Protobuf parsers fail on both. */
  #timestamp(value: unknown): string | undefined {
    const [, day, time, fraction = '', zone = 'Z'] = (typeof value === 'string' && UTC_TIME.exec(value)) || [];
    const instant = new Date(`${day}T${time}${zone}`);
    if (day && !Number.isNaN(instant.getTime())) return `${instant.toISOString().slice(0, 19)}${fraction}Z`;
    this.losses.add('timestamp');
    return undefined;
  }

  #parts(json: unknown): Part[] {
    return this.longList(json, 'parts', (item) => this.#part(item)) ?? [];
  }

  #part(json: unknown): Part | undefined {
    const fields = this.fields(json, PART);
    const file = fields.file === undefined ? NO_FILE : this.fields(fields.file, FILE);
    const { text, raw = file.bytes, url = file.uri, data } = fields;
    // Some serializers write the unset members of a choice as empty strings, and unset data as null.
    const hasData = data !== undefined && data !== null;
    const count = Number(hasData) + Number(Boolean(text)) + Number(Boolean(raw)) + Number(Boolean(url));
    const content = hasData ? undefined : text || raw || url || (text ?? raw ?? url);
    const isData = content === undefined && data !== undefined;
    if (count > 1 || !(isData || isText(content))) return this.wrong(json, 'part', 'one of text, a file or data');
    const given = isText(content) ? content : undefined;
    const isRaw = given !== undefined && given !== text && given === raw;
    const part = {
      text: given === text ? given : undefined,
      raw: isRaw ? standardBase64(given) : undefined,
      url: given === text || isRaw ? undefined : given,
      data: isData ? data : undefined,
      metadata: this.metadata(fields.metadata),
      filename: this.text(fields.filename ?? file.name, 'filename'),
      mediaType: this.text(fields.mediaType ?? file.mimeType, 'mediaType'),
    };
    if (!isData || this.#form === '1.0') return part;
    // Some agents answer 0.3's HTTP+JSON with the objects of its JSON-RPC, which have a `kind`.
    const isNested = this.#form === '0.3-proto' && fields.kind === undefined;
    return unwrapData(isNested ? { ...part, data: memberOf(data, 'data') ?? {} } : part);
  }

  /** Some agents number their tasks. */
  #id(value: unknown, name: string): string | undefined {
    const isNumber = typeof value === 'number' || (value instanceof RawJson && value.type === 'number');
    return isNumber ? String(value) : this.text(value, name);
  }
}

/** ProtoJSON also takes the URL alphabet, and no padding. What is no base64 at all stays as it is. */
function standardBase64(text: LongText): LongText {
  const written = typeof text === 'string' ? text : text.bytes.subarray(text.start + 1, text.end - 1);
  const isStandard = written.length % 4 === 0 && !['-', '_', '\\', '\n'].some((it) => written.includes(it));
  if (isStandard) return text;
  const given = textOf(text) ?? '';
  return /[^\w\s+/=-]|=[^\s=]/.test(given) ? text : Buffer.from(given, 'base64').toString('base64');
}

function isText(value: unknown): value is LongText {
  return typeof value === 'string' || (value instanceof RawJson && value.type === 'string');
}
