import { isUtf8 } from 'node:buffer';
import type { ContentBlock } from '@modelcontextprotocol/server';
import { plain, textOf } from '../../../a2a/json/raw/open.js';
import { writeJson } from '../../../a2a/json/raw/write.js';
import type { Message, Part } from '../../../a2a/translate/model.js';
import { RawJson } from '../../../util/json.js';
import { resultTooLarge } from '../calls/agent-call.js';
import type { AgentArguments } from './definitions.js';

const MAX_BLOCKS = 1000;
/** Data that is built into a tree takes up to thirty times its bytes. */
const MAX_STRUCTURED_BYTES = 256 * 1024;
/** What models take as an image. Any other type would fail the client's whole turn. */
const IMAGE = /^image\/(png|jpeg|gif|webp)$/i;

/** `exactData` is `data` as the caller wrote it, with no number rounded. */
export function partsOf({ message, data, files = [] }: AgentArguments, exactData: unknown): Part[] {
  const attached = files.map(({ name, mimeType, text, base64, url }) => ({
    filename: name,
    mediaType: mimeType ?? (text === undefined ? undefined : 'text/plain'),
    raw: text === undefined ? base64 : Buffer.from(text).toString('base64'),
    url,
  }));
  return [...(message ? [{ text: message }] : []), ...(data ? [{ data: exactData ?? data }] : []), ...attached];
}

/** The start of a message's text. */
export function wordsOf(message: Message | undefined, most: number): string {
  let words = '';
  for (const { text } of message?.parts ?? []) {
    if (text !== undefined && words.length < most) words += `${textOf(text, most)}\n`;
  }
  return words.slice(0, most).trim();
}

/** An answer as MCP content. Some clients show only structured content, so its text and data are kept for that too. */
export class Content {
  readonly blocks: ContentBlock[] = [];
  /** The data parts that are small enough. Every one is among the blocks, as exact JSON text. */
  readonly data: unknown[] = [];
  readonly #agent: string;
  #structuredBytes = 0;

  constructor(agent: string) {
    this.#agent = agent;
  }

  get text(): string {
    return this.blocks.flatMap((block) => (block.type === 'text' ? block.text : [])).join('\n\n');
  }

  /** Neighbouring texts become one block, with `separator` between them. */
  add(parts: readonly Part[], separator: string): void {
    let last: { type: 'text'; text: string } | undefined;
    for (const part of parts) {
      const text = textOf(part.text);
      if (text === '') continue;
      if (last && text !== undefined) last.text += separator + text;
      else {
        last = text === undefined ? undefined : { type: 'text', text };
        if (this.blocks.push(last ?? this.#blockOf(part)) > MAX_BLOCKS) throw resultTooLarge(`${MAX_BLOCKS} parts`);
      }
    }
  }

  #blockOf({ raw, url, data, filename, mediaType: mimeType }: Part): ContentBlock {
    const [bytes, uri] = [textOf(raw), textOf(url)];
    if (uri !== undefined) return { type: 'resource_link', uri, name: filename ?? uri.slice(0, 200), mimeType };
    if (bytes !== undefined) {
      if (mimeType && IMAGE.test(mimeType)) return { type: 'image', data: bytes, mimeType };
      if (mimeType?.startsWith('audio/')) return { type: 'audio', data: bytes, mimeType };
      // The round trip replaces a lone surrogate, which cannot be encoded.
      const name = encodeURIComponent(Buffer.from(filename ?? 'file').toString());
      const about = { uri: `a2a://${this.#agent}/${this.blocks.length}/${name}`, mimeType };
      const text = /^text\/|[/+]json\b/i.test(mimeType ?? '') ? utf8Of(bytes) : undefined;
      return { type: 'resource', resource: text === undefined ? { ...about, blob: bytes } : { ...about, text } };
    }
    const json = writeJson(data);
    this.#structuredBytes += json.length;
    const value = this.#structuredBytes <= MAX_STRUCTURED_BYTES ? plain(data) : undefined;
    if (value !== undefined && !(value instanceof RawJson)) this.data.push(value);
    return { type: 'text', text: json.toString() };
  }
}

function utf8Of(base64: string): string | undefined {
  const bytes = Buffer.from(base64, 'base64');
  return isUtf8(bytes) ? bytes.toString() : undefined;
}
