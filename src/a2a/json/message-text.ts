import { field } from './fields.js';
import { itemsOf, startOf, textOf } from './raw/open.js';

const MAX_TEXT_LENGTH = 1024;
const MAX_PARTS = 1024;

/** The start of the text parts of a message or an artifact. */
export function messageText(holder: unknown): string | undefined {
  const parts = field(holder, 'parts') ?? field(holder, 'content');
  let text = '';
  let count = 0;
  for (const part of itemsOf(startOf(parts))) {
    text += textOf(field(part, 'text'), MAX_TEXT_LENGTH - text.length) ?? '';
    if (text.length === MAX_TEXT_LENGTH || ++count === MAX_PARTS) break;
  }
  // Copied, because a slice keeps the whole text alive.
  return text === '' ? undefined : Buffer.from(text).toString();
}

/** The same for the message in the parsed body of a send. */
export function sentText(json: unknown): string | undefined {
  const params = field(json, 'params') ?? json;
  return messageText(field(params, 'message') ?? field(params, 'request'));
}
