import { applyEdits, type Edit, parseTree, visit } from 'jsonc-parser';
import type { Version } from '../../model/call.js';
import { Refusal } from '../../model/refusal.js';
import { isObject } from '../../util/json.js';
import { foldKey } from './fields.js';
import { type PushConfig, readPushConfig } from './push-config.js';
import { readJson } from './raw/read.js';

// Configs are cut out of the text and spliced back in, so that no other byte changes: parsing rounds large numbers.

const MAX_CONFIG_BYTES = 32 * 1024;
// An agent knows only a config's ids and callback URL, so these leave room for a thousand configs.
const MAX_REPLY_BYTES = 512 * 1024;
const MAX_REPLY_DEPTH = 16;
const MAX_QUOTES = 1000;

/** Slashes come plain, escaped by some JSON writers, or percent-encoded inside another URL. */
const TOKEN_IN_TEXT = /(?:\/|%2F)push(?:\\?\/|%2F)([\w-]{43})/g;

/** The members that an agent needs. Any other, a vendor's included, may be a secret. */
const SHARED = new Set(['id', 'taskId', 'tenant'].map(foldKey));
const SECRET = ['url', 'token', 'authentication'].map(foldKey);

interface Member {
  readonly name: string;
  readonly text: string;
  readonly value: unknown;
}

/** The part of a push config that is kept from the agent. */
interface WithheldConfig {
  /** A JSON object, its members as the caller wrote them. */
  readonly json: string;
  readonly version: Version;
}

/** A push config in an agent's reply. */
interface EchoedConfig {
  readonly url: string;
  /** The config's id as the agent knows it. */
  readonly id?: string;
}

/** An object or array that the parser has entered and not yet left. */
interface OpenNode {
  readonly offset: number;
  /** The member being read. */
  key?: string;
  url?: string;
  id?: string;
}

type Range = Pick<Edit, 'offset' | 'length'>;

/**
 * Points the config at `path` to another URL, and takes out everything else that the agent has no need of. Throws a
 * Refusal if the config is too large to keep.
 */
export function swapPushConfig(body: Buffer, path: readonly string[], url: string) {
  const { value, withUrl } = readJson(body);
  const config = withUrl?.get(path.reduce((object, key) => (isObject(object) ? object[key] : undefined), value));
  if (!config) throw new Refusal('INVALID_REQUEST', 'The push notification config could not be read. Send plain JSON.');
  if (config.size > MAX_CONFIG_BYTES) {
    throw new Refusal('INVALID_PARAMS', `A push notification config may be at most ${MAX_CONFIG_BYTES} bytes long.`);
  }
  const members = membersOf(config.toString());
  const shared = members.filter(({ name }) => SHARED.has(name));
  const swapped = Buffer.from(objectOf([...shared, member('url', url)]));
  return {
    body: Buffer.concat([body.subarray(0, config.start), swapped, body.subarray(config.end)]),
    withheld: objectOf(members.filter(({ name }) => !SHARED.has(name))),
  };
}

/** Puts back, in each config of a reply, what `withheldFrom` says was kept from the agent. */
export function restorePushConfigs(
  text: string,
  version: Version,
  withheldFrom: (echoed: EchoedConfig) => WithheldConfig | undefined,
): string {
  let edits: Edit[] = [];
  let count = 0;
  eachObject(text, (range, { url, id }) => {
    const withheld = url && withheldFrom({ url, id });
    if (!withheld) return;
    if (++count > MAX_QUOTES) throw tooManyConfigs();
    const own = callerMembers(withheld, version);
    const replaced = new Set([...SECRET, ...own.map(({ name }) => name)]);
    const kept = membersOf(textAt(text, range)).filter(({ name }) => !replaced.has(name));
    // Edits may not overlap, so an object takes the place of any that it holds.
    edits = [
      ...edits.filter(({ offset }) => offset < range.offset),
      { ...range, content: objectOf([...kept, ...own]) },
    ];
  });
  return applyEdits(text, edits);
}

/** Reports each object as it closes. */
function eachObject(text: string, report: (range: Range, object: OpenNode) => void): void {
  const open: OpenNode[] = [];
  const enter = (offset: number) => void open.push({ offset });
  visit(text, {
    onObjectBegin: enter,
    onArrayBegin: enter,
    onArrayEnd: () => void open.pop(),
    onObjectProperty(key) {
      const object = open.at(-1);
      if (object) object.key = key;
    },
    onLiteralValue(value) {
      const object = typeof value === 'string' ? open.at(-1) : undefined;
      if (object?.key === undefined) return;
      const name = foldKey(object.key);
      if (name === 'url' || name === 'id') object[name] ||= value;
    },
    onObjectEnd(end) {
      const object = open.pop();
      if (object) report({ offset: object.offset, length: end + 1 - object.offset }, object);
    },
  });
}

/** A config set in one version can be read in another, and 1.0 spells `authentication` differently. */
function callerMembers({ json, version }: WithheldConfig, readIn: Version): Member[] {
  const members = membersOf(json);
  if ((version === '1.0') === (readIn === '1.0')) return members;
  const { schemes, credentials } = readPushConfig(JSON.parse(json));
  const authentication = readIn === '1.0' ? { scheme: schemes[0], credentials } : { schemes, credentials };
  return members.map((own) =>
    own.name === 'authentication' && own.value !== null ? member(own.name, authentication) : own,
  );
}

function membersOf(object: string): Member[] {
  return (parseTree(object)?.children ?? []).map((property) => ({
    name: foldKey(String(property.children?.[0]?.value)),
    text: textAt(object, property),
    value: property.children?.[1]?.value,
  }));
}

function member(name: string, value: unknown): Member {
  return { name, text: `"${name}":${JSON.stringify(value)}`, value };
}

function objectOf(members: readonly Member[]): string {
  return `{${members.map(({ text }) => text).join(',')}}`;
}

function textAt(text: string, { offset, length }: Range): string {
  return text.slice(offset, offset + length);
}

export function readWithheld(withheld: string): PushConfig {
  return readPushConfig(JSON.parse(withheld));
}

/** The tokens of the gateway's callback URLs, wherever a message quotes them. */
export function callbackTokensIn(message: Buffer | string): string[] {
  if (message.length > MAX_REPLY_BYTES) {
    if (['/push/', '/push\\/', '%2Fpush%2F'].some((start) => message.includes(start))) throw tooManyConfigs();
    return [];
  }
  return [...new Set(Array.from(message.toString().matchAll(TOKEN_IN_TEXT), ([, token = '']) => token))];
}

/** Puts the caller's own config in place of each one that holds a callback URL. `id` is the agent's id for it. */
export function restoreCallerConfigs(
  reply: Buffer,
  version: Version,
  withheldFor: (token: string, id: string | undefined) => WithheldConfig | undefined,
): Buffer {
  if (readJson(reply).depth > MAX_REPLY_DEPTH) return reply;
  return Buffer.from(
    restorePushConfigs(reply.toString(), version, ({ url, id }) => withheldFor(callbackTokensIn(url)[0] ?? '', id)),
  );
}

/**
 * Shows each token's URL wherever free text, such as an error message, quotes its callback URL. An empty URL stands
 * for a callback that no longer works.
 */
export function replaceCallbackUrls(message: Buffer, base: string, urls: ReadonlyMap<string, string>): Buffer {
  const quotes: { at: number; token: string; url: string }[] = [];
  for (const [token, url] of urls) {
    for (let at = message.indexOf(token); at !== -1; at = message.indexOf(token, at + token.length)) {
      if (quotes.push({ at, token, url }) > MAX_QUOTES) throw tooManyConfigs();
    }
  }
  if (quotes.length === 0) return message;
  const encoded = encodeURIComponent(base);
  const spellings = [base, base.replaceAll('/', '\\/'), encoded];
  const pieces: Buffer[] = [];
  let copied = 0;
  for (const { at, token, url } of quotes.sort((one, other) => one.at - other.at)) {
    const spelling = spellings.find((it) => message.toString('utf8', at - Buffer.byteLength(it), at) === it) ?? '';
    if (!spelling && !url) continue;
    const shown = !spelling ? 'redacted' : spelling === encoded ? encodeURIComponent(url) : url;
    pieces.push(message.subarray(copied, at - Buffer.byteLength(spelling)), Buffer.from(shown));
    copied = at + token.length;
  }
  return Buffer.concat([...pieces, message.subarray(copied)]);
}

function tooManyConfigs(): Refusal {
  return new Refusal('AGENT_REPLY_UNUSABLE', 'The agent quoted too many push notification configs. Ask for a page.');
}
