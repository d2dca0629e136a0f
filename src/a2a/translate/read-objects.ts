import { Refusal } from '../../model/refusal.js';
import type { TaskState } from '../../model/task-state.js';
import { isObject, RawJson } from '../../util/json.js';
import type { Steps } from '../../util/turns.js';
import { isList, itemsOf, memberOf, textOf } from '../json/raw/open.js';
import { readTaskState } from '../json/task-states.js';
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
  State,
  StatusUpdate,
  Task,
  TaskPushConfig,
  TaskStatus,
  UserData,
} from './model.js';
import { isObjectData, unwrapData } from './user-data.js';

/** The fields of one type of object, by every spelling that any dialect has for them. */
export interface Shape<Name extends string> {
  readonly type: string;
  readonly names: ReadonlyMap<string, Name>;
}

export type Fields<Name extends string> = Partial<Record<Name, unknown>>;

export function shape<const Name extends string>(
  type: string,
  names: readonly Name[],
  aliases: Record<string, NoInfer<Name>> = {},
): Shape<Name> {
  const spellings = [...names.map((name) => [name, name] as const), ...Object.entries(aliases)];
  const snake = (name: string) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return { type, names: new Map(spellings.flatMap(([key, name]) => [key, snake(key)].map((it) => [it, name]))) };
}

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
const TASK = shape('Task', ['kind', 'id', 'contextId', 'status', 'artifacts', 'history', 'metadata'], {
  sessionId: 'contextId',
});
const STATUS_UPDATE = shape('TaskStatusUpdateEvent', ['kind', 'taskId', 'contextId', 'status', 'final', 'metadata'], {
  id: 'taskId',
});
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

/** In all the lists of one message. Each becomes an object, so this bounds memory and time. */
const MAX_ITEMS = 100_000;
const ROLES = new Map<unknown, Role>(
  (['unspecified', 'user', 'agent'] as const).flatMap((name, number) => {
    const role = `ROLE_${name.toUpperCase()}` as Role;
    return [name, name.toUpperCase(), role, number].map((spelling) => [spelling, role] as const);
  }),
);
const UTC_TIME = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(\.\d{1,9})?\d*(Z|[+-]\d\d:?\d\d)?$/i;

/** A longer list of parts, artifacts or messages is read in steps, and this is the size of a step. */
export const STEP_BYTES = 32 * 1024;
const ITEMS_PER_STEP = 1000;

/** Set while `readInSteps` starts a reader. It takes the work of filling each long list. */
let unfilled: Steps<void>[] | undefined;

/** Reads a message of any size. `read` must not look into the message's lists, which are filled after it returns. */
export function* readInSteps<Model>(read: () => Model): Steps<Model> {
  const lists: Steps<void>[] = [];
  let model: Model;
  try {
    unfilled = lists;
    model = read();
  } finally {
    unfilled = undefined;
  }
  for (const list of lists) yield* list;
  return model;
}

export function stateNamed(state: TaskState): State {
  return (state === 'unknown' ? 'TASK_STATE_UNSPECIFIED' : `TASK_STATE_${state.toUpperCase()}`) as State;
}

/**
 * Reads protocol objects into the model. Agents mix the dialects' spellings, so each is taken wherever it can mean only
 * one thing. A value of the wrong type refuses a request; in a reply it is dropped and counted.
 */
export class ObjectReader {
  readonly #form: FormName;
  readonly #losses: Losses;
  readonly #isRequest: boolean;
  readonly #unfilled = unfilled;
  #items = 0;

  constructor(form: FormName, losses: Losses, isRequest: boolean) {
    this.#form = form;
    this.#losses = losses;
    this.#isRequest = isRequest;
  }

  /** Null means unset, except for a part's `data`. */
  fields<Name extends string>(json: unknown, { type, names }: Shape<Name>): Fields<Name> {
    const fields: Fields<Name> = {};
    if (!isObject(json)) return this.#wrong(json, type, 'an object') ?? fields;
    for (const key in json) {
      const name = names.get(key);
      const value = json[key];
      if (value === undefined || (value === null && key !== 'data')) continue;
      if (name === undefined || fields[name] !== undefined) this.#losses.unknown(type, key);
      else fields[name] = value;
    }
    return fields;
  }

  /** Protobuf cannot tell an empty string from none. */
  text(value: unknown, name: string): string | undefined {
    return (textOf(value) ?? this.#wrong(value, name, 'a string')) || undefined;
  }

  flag(value: unknown, name: string): boolean | undefined {
    return typeof value === 'boolean' ? value : this.#wrong(value, name, 'true or false');
  }

  /** ProtoJSON and query strings also write numbers as text. */
  count(value: unknown, name: string): number | undefined {
    const number = typeof value === 'string' && value !== '' ? Number(value) : value;
    const isCount = typeof number === 'number' && Number.isInteger(number) && number >= 0 && number < 2 ** 31;
    return isCount ? number : this.#wrong(value, name, 'a whole number, 0 or more');
  }

  list<Item>(value: unknown, name: string, read: (item: unknown) => Item | undefined): Item[] | undefined {
    if (!isList(value)) return this.#wrong(value, name, 'a list');
    const items: Item[] = [];
    for (const json of itemsOf(value)) {
      if (++this.#items > MAX_ITEMS) throw this.#tooLong();
      const item = read(json);
      if (item !== undefined) items.push(item);
    }
    return items.length > 0 ? items : undefined;
  }

  #longList<Item>(value: unknown, name: string, read: (item: unknown) => Item | undefined): Item[] | undefined {
    const isLong = value instanceof RawJson && value.type === 'array' && value.size > STEP_BYTES;
    if (!isLong || !this.#unfilled) return this.list(value, name, read);
    const items: Item[] = [];
    this.#unfilled.push(this.#fill(items, value, read));
    return items;
  }

  *#fill<Item>(items: Item[], list: RawJson, read: (item: unknown) => Item | undefined): Steps<void> {
    let pauseAt = this.#items + ITEMS_PER_STEP;
    for (const json of itemsOf(list)) {
      if (++this.#items > MAX_ITEMS) throw this.#tooLong();
      const item = read(json);
      if (item !== undefined) items.push(item);
      if (this.#items < pauseAt) continue;
      pauseAt = this.#items + ITEMS_PER_STEP;
      yield;
    }
  }

  texts(value: unknown, name: string): string[] | undefined {
    return value === undefined ? undefined : this.list(value, name, (item) => this.text(item, name));
  }

  metadata(value: unknown): UserData {
    return isObjectData(value) ? value : this.#wrong(value, 'metadata', 'an object');
  }

  message(json: unknown): Message {
    const fields = this.fields(json, MESSAGE);
    return {
      messageId: this.#id(fields.messageId, 'messageId'),
      contextId: this.#id(fields.contextId, 'contextId'),
      taskId: this.#id(fields.taskId, 'taskId'),
      role: ROLES.get(fields.role) ?? this.#wrong(fields.role, 'role', 'a user or an agent') ?? 'ROLE_UNSPECIFIED',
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
      status: this.#status(fields.status),
      artifacts: this.#longList(fields.artifacts, 'artifacts', (item) => this.#artifact(item)),
      history: this.#longList(fields.history, 'history', (item) => this.message(item)),
      metadata: this.metadata(fields.metadata),
    };
  }

  statusUpdate(json: unknown): StatusUpdate {
    const fields = this.fields(json, STATUS_UPDATE);
    return {
      taskId: this.#id(fields.taskId, 'taskId') ?? '',
      contextId: this.#id(fields.contextId, 'contextId'),
      status: this.#status(fields.status),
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

  #status(json: unknown): TaskStatus {
    const { state, message, timestamp } = this.fields(json, STATUS);
    return {
      state: stateNamed(readTaskState(state) ?? this.#wrong(state, 'state', 'a task state') ?? 'unknown'),
      message: message === undefined ? undefined : this.message(message),
      timestamp: timestamp === undefined ? undefined : this.#timestamp(timestamp),
    };
  }

  /** 0.3 takes any string, and Python agents write UTC with no zone. Protobuf parsers fail on both. */
  #timestamp(value: unknown): string | undefined {
    const [, day, time, fraction = '', zone = 'Z'] = (typeof value === 'string' && UTC_TIME.exec(value)) || [];
    const instant = new Date(`${day}T${time}${zone}`);
    if (day && !Number.isNaN(instant.getTime())) return `${instant.toISOString().slice(0, 19)}${fraction}Z`;
    this.#losses.add('timestamp');
    return undefined;
  }

  #parts(json: unknown): Part[] {
    return this.#longList(json, 'parts', (item) => this.#part(item)) ?? [];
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
    if (count > 1 || !(isData || isText(content))) return this.#wrong(json, 'part', 'one of text, a file or data');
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

  #tooLong(): Refusal {
    const limit = `more than ${MAX_ITEMS} parts, messages and other list items, which is too many to translate`;
    return this.#isRequest
      ? new Refusal('INVALID_PARAMS', `The request has ${limit}. Join some.`)
      : new Refusal('AGENT_REPLY_UNUSABLE', `The agent's reply has ${limit}. Ask for less history.`);
  }

  #wrong(value: unknown, name: string, expected: string): undefined {
    if (value === undefined) return undefined;
    if (this.#isRequest) throw new Refusal('INVALID_PARAMS', `\`${name}\` must be ${expected}.`);
    this.#losses.unknown(name, 'value');
    return undefined;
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
