import type { Version } from '../../model/call.js';
import { type PushConfig, readPushConfig } from './push-config.js';
import { restorePushConfigs } from './push-rewrite.js';

/** Slashes come plain, escaped by some JSON writers, or percent-encoded inside another URL. */
const TOKEN_IN_TEXT = /(?:\/|%2F)push(?:\\?\/|%2F)([\w-]{43})/g;

/** The part of a caller's config that `swapPushConfig` kept from the agent. */
interface Withheld {
  readonly json: string;
  readonly version: Version;
}

export function readWithheld(withheld: string): PushConfig {
  return readPushConfig(JSON.parse(withheld));
}

/** The tokens of the gateway's callback URLs, wherever a message quotes them. */
export function callbackTokensIn(message: Buffer | string): string[] {
  return [...new Set(Array.from(message.toString().matchAll(TOKEN_IN_TEXT), ([, token = '']) => token))];
}

/** Puts the caller's own config in place of each one that holds a callback URL. `id` is the agent's id for it. */
export function restoreCallerConfigs(
  reply: Buffer,
  version: Version,
  withheldFor: (token: string, id: string | undefined) => Withheld | undefined,
): Buffer {
  return Buffer.from(
    restorePushConfigs(reply.toString(), version, ({ url, id }) => withheldFor(callbackTokensIn(url)[0] ?? '', id)),
  );
}

/**
 * Shows each token's URL wherever free text, such as an error message, quotes its callback URL. An empty URL stands
 * for a callback that no longer works.
 */
export function replaceCallbackUrls(message: Buffer, base: string, urls: ReadonlyMap<string, string>): Buffer {
  if (![...urls.keys()].some((token) => message.includes(token))) return message;
  const text = message.toString();
  const encoded = encodeURIComponent(base);
  const spellings = [base, base.replaceAll('/', '\\/'), encoded].map((it) => it.replace(/[^\w]/g, '\\$&'));
  let result = text.replace(new RegExp(`(${spellings.join('|')})([\\w-]{43})`, 'g'), (quoted, spelling, token) => {
    const url = urls.get(token);
    return url === undefined ? quoted : spelling === encoded ? encodeURIComponent(url) : url;
  });
  for (const [token, url] of urls) if (url) result = result.replaceAll(token, 'redacted');
  return Buffer.from(result);
}
