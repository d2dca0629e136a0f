import { isObject, type JsonObject } from '../../util/json.js';
import { readInterfaces } from './interfaces.js';
import { fold } from './spelling.js';

const ENDPOINT_KEY = /interfaces|endpoint|baseur[li]|(?:rpc|a2a|agent|api|service)ur[li]/;
/** These name other parties, such as a token endpoint, or are no address at all. */
const OTHERS = /^(?:security|authentication|provider|signatures)/;

/** Where a published card still shows the agent: one of its origins, or an endpoint in a field that A2A does not define. */
export function fieldsShowingAgent(published: JsonObject, original: JsonObject, origins: readonly string[]): string[] {
  const endpoints = new Set(readInterfaces(original).map(({ url }) => url.replace(/\/$/, '')));
  const showsAgent = (text: string, path: string) =>
    origins.some((origin) => `${text}/`.includes(`${origin}/`)) ||
    (/^(?:https?|wss?):\/\/\S+$/i.test(text) &&
      !OTHERS.test(fold(path)) &&
      (ENDPOINT_KEY.test(fold(path)) || endpoints.has(text.replace(/\/$/, ''))));
  const fieldsIn = (value: unknown, path: string): string[] => {
    if (typeof value === 'string') return showsAgent(value, path) ? [path] : [];
    if (!isObject(value) && !Array.isArray(value)) return [];
    return Object.entries(value).flatMap(([key, child]) =>
      fieldsIn(child, (path ? `${path}.${key}` : key).slice(-200)),
    );
  };
  return fieldsIn(published, '').slice(0, 20);
}
