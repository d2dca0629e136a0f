import type { EventKind } from '../../model/agent-event.js';
import { isTerminal, isWaitingOnCaller, type TaskState } from '../../model/task-state.js';
import type { ModelTokens, TokenReport, UsageKey, UsageReport } from '../../model/usage.js';
import { asText, isObject, type JsonObject, RawJson } from '../../util/json.js';
import { snakeCase } from '../../util/text.js';
import { itemsOf, membersOf, plain } from './raw/open.js';

/** No task uses this many. */
const ABSURD_TOKENS = 1e9;
/** These bound the time spent on one `metadata` or one list. */
const MAX_BYTES = 4 * 2 ** 20;
const MAX_MEMBERS = 1000;
const MAX_ITEMS = 10_000;
const MAX_MODELS = 32;

const CALL_KEYS = ['adk_usage_metadata', 'kagent_usage_metadata', 'kagent.dev/a2a/usage'];
const TOTAL_KEYS = ['https://kagent.dev/extensions/usage/v1', 'usage'];
const PARTIAL_KEYS = ['adk_partial', 'kagent_partial', 'kagent_adk_partial'];
/** Every known key has this in it. */
const KNOWN_MARK = Buffer.from('usage');
const USER_ROLES: readonly unknown[] = ['user', 'ROLE_USER', 1];

const spellings = (...names: string[]) => names.flatMap((it) => [it, snakeCase(it)]);
const INPUT = spellings('inputTokens', 'promptTokenCount', 'promptTokens');
const OUTPUT = spellings('outputTokens', 'candidatesTokenCount', 'completionTokens');
const THOUGHTS = spellings('thoughtsTokenCount');
const REASONING = spellings('reasoningTokens');
const TOTAL = spellings('totalTokens', 'totalTokenCount');

type Place = Pick<TokenReport, 'carrierId' | 'endingId'> & { readonly isMerged?: boolean };

/** The tokens that one event reports. Parts are not read: usage in a data part is a sub-agent's. */
export function readUsage(
  kind: EventKind,
  event: JsonObject,
  state: TaskState | undefined,
  custom: UsageKey,
): UsageReport[] | undefined {
  const reader = new UsageReader(custom);
  if (kind === 'message') reader.read({ carrierId: messageIdOf(event) }, event.metadata);
  else if (kind === 'artifact') {
    const artifact = isObject(event.artifact) ? event.artifact : {};
    reader.read({ carrierId: artifactIdOf(artifact) }, event.metadata, artifact.metadata);
  } else {
    const { message: said } = isObject(event.status) ? event.status : event;
    const message = isObject(said) && !USER_ROLES.includes(said.role) ? said : undefined;
    const id = message && messageIdOf(message);
    const ends = event.final === true || (state !== undefined && (isTerminal(state) || isWaitingOnCaller(state)));
    const place = ends ? { endingId: id ?? state } : { carrierId: id };
    if (kind === 'status') reader.read(place, event.metadata, message?.metadata);
    else {
      reader.readHistory(event.history, id);
      for (const artifact of reader.itemsOf(event.artifacts))
        reader.read({ carrierId: artifactIdOf(artifact) }, artifact.metadata);
      reader.read(place, message?.metadata);
      // SDKs merge each event's metadata into the task's, so the ids there may be those of a later event.
      reader.read({ isMerged: true }, event.metadata);
    }
  }
  return reader.reports;
}

const NONE: readonly JsonObject[] = [];

class UsageReader {
  reports: UsageReport[] | undefined;
  readonly #custom: UsageKey;

  constructor(custom: UsageKey) {
    this.#custom = custom;
  }

  /** `inner` is the metadata of the event's artifact or message. */
  read(place: Place, outer: unknown, inner?: unknown): void {
    if (!this.#mayReport(outer) && !this.#mayReport(inner)) return;
    const holders = [this.#open(outer), this.#open(inner)];
    if (holders.some((it) => PARTIAL_KEYS.some((key) => /^true$/i.test(scalarOf(it.get(key)))))) return;
    const [eventId] = place.isMerged ? [] : holders.flatMap((it) => asText(it.get('adk_event_id')) ?? []);
    const ids = { eventId, carrierId: place.carrierId, endingId: place.endingId };
    const { key, counts = 'total' } = this.#custom;
    for (const members of holders) {
      if (key !== undefined && this.#add(counts, this.#at(members, key), ids)) continue;
      CALL_KEYS.some((name) => this.#add('call', members.get(name), ids));
      TOTAL_KEYS.some((name) => this.#add('total', members.get(name), {}));
      // Mastra's is that of the latest run.
      this.#add('call', this.#at(members, 'execution.usage'), {});
    }
  }

  readHistory(history: unknown, statusMessageId: string | undefined): void {
    const messages = this.itemsOf(history);
    for (let nth = 0; nth < messages.length; nth++) {
      const message = messages[nth] as JsonObject;
      if (USER_ROLES.includes(message.role)) continue;
      const id = messageIdOf(message);
      // What a caller answered may be the status that ended a turn.
      const mayRepeat = id === statusMessageId || USER_ROLES.includes(messages[nth + 1]?.role);
      this.read({ carrierId: mayRepeat ? undefined : id }, message.metadata);
    }
  }

  itemsOf(list: unknown): readonly JsonObject[] {
    if (Array.isArray(list)) return list.filter(isObject);
    if (!this.#mayReport(list)) return NONE;
    const items: unknown[] = [];
    for (const item of itemsOf(this.#cut(list))) if (items.push(item) > MAX_ITEMS) break;
    if (items.length > MAX_ITEMS) this.#ignore('too_large', '');
    return items.filter(isObject);
  }

  /** One search of the bytes, which is all that a message with no usage costs. */
  #mayReport(value: unknown): boolean {
    if (!(value instanceof RawJson)) return isObject(value);
    const bytes = value.bytes.subarray(value.start, value.end);
    const { key } = this.#custom;
    // Any other character may be escaped.
    return bytes.includes(KNOWN_MARK) || (key !== undefined && bytes.includes(/\w*(?=\W*$)/.exec(key)?.[0] ?? ''));
  }

  #cut(value: unknown): unknown {
    if (!(value instanceof RawJson) || value.size <= MAX_BYTES) return value;
    const end = value.start + MAX_BYTES;
    if (this.#mayReport(new RawJson(value.bytes, end - 1024, value.end))) this.#ignore('too_large', '');
    return new RawJson(value.bytes, value.start, end);
  }

  #open(object: unknown): Map<string, unknown> {
    const members = new Map<string, unknown>();
    let count = 0;
    for (const [key, value] of membersOf(this.#cut(object))) {
      members.set(key, value);
      if (++count > MAX_MEMBERS) break;
    }
    if (count > MAX_MEMBERS) this.#ignore('too_large', '');
    return members;
  }

  /** A key may itself have dots in it. */
  #at(members: Map<string, unknown>, path: string): unknown {
    if (members.has(path)) return members.get(path);
    for (let dot = path.indexOf('.'); dot > 0; dot = path.indexOf('.', dot + 1)) {
      const outer = members.get(path.slice(0, dot));
      if (outer !== undefined) return this.#at(this.#open(outer), path.slice(dot + 1));
    }
    return undefined;
  }

  /** False when the value has no counts. */
  #add(kind: TokenReport['kind'], value: unknown, ids: Pick<TokenReport, 'eventId' | 'carrierId' | 'endingId'>) {
    if (value === undefined) return false;
    const fields = this.#open(value);
    const tokens = tokensOf(fields);
    if (tokens === undefined) return false;
    if (typeof tokens === 'string') this.#ignore('absurd', tokens);
    else this.#push({ kind, ...tokens, models: modelsOf(plain(fields.get('models')), tokens), ...ids });
    return true;
  }

  #ignore(reason: 'absurd' | 'too_large', id: string): void {
    this.#push({ kind: 'ignored', reason, id });
  }

  #push(report: UsageReport): void {
    this.reports ??= [];
    this.reports.push(report);
  }
}

/** Undefined when there are no counts. If one is absurd, all of them as text. */
function tokensOf(fields: Map<string, unknown>): ModelTokens | string | undefined {
  const given = [INPUT, OUTPUT, THOUGHTS, REASONING, TOTAL].map((names) =>
    names.map((name) => fields.get(name) ?? undefined).find((value) => value !== undefined),
  );
  if (given[0] === undefined && given[1] === undefined) return undefined;
  const counts = given.map((value) => (value === undefined ? 0 : Number(scalarOf(value).trim() || Number.NaN)));
  if (!counts.slice(0, 4).every((count) => count >= 0 && count < ABSURD_TOKENS)) return counts.join();
  const [input = 0, visible = 0, thoughts = 0, reasoning = 0, total] = counts.map(Math.round);
  // Thinking is billed as output. Gemini leaves it out of its count and others do not, unless the total says otherwise.
  const thinking = total === input + visible + reasoning + thoughts || (thoughts > 0 && total !== input + visible);
  const model = asText(fields.get('model') ?? fields.get('name'))?.slice(0, 200);
  return { input, output: visible + (thinking ? thoughts + reasoning : 0), model };
}

/** Parts that add up to more than the whole are not believed. */
function modelsOf(list: unknown, whole: ModelTokens): ModelTokens[] | undefined {
  if (!Array.isArray(list) || list.length > MAX_MODELS) return undefined;
  const parts = list.map((it) => tokensOf(new Map(membersOf(it)))).filter((it) => typeof it === 'object');
  const fits = (side: 'input' | 'output') => parts.reduce((sum, it) => sum + it[side], 0) <= whole[side];
  return fits('input') && fits('output') ? parts : undefined;
}

function scalarOf(value: unknown): string {
  if (value instanceof RawJson) return value.type === 'number' && value.size <= 64 ? value.toString() : '';
  return typeof value === 'object' ? '' : String(value);
}

function messageIdOf(message: JsonObject): string | undefined {
  return asText(message.messageId ?? message.message_id);
}

function artifactIdOf(artifact: JsonObject): string | undefined {
  return asText(artifact.artifactId ?? artifact.artifact_id);
}
