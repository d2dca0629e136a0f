import type { HeaderMap, RequestHeaders } from '../../model/http.js';
import { EXTENSION_HEADERS } from '../../model/task-scope.js';

const EXTENSIONS = Object.values(EXTENSION_HEADERS);
/** Every reply has some of these, so leaving them out is no loss. */
const ROUTINE =
  /^(?:content-(?:type|length)|date|connection|keep-alive|transfer-encoding|cache-control|etag|vary|server|x-powered-by|x-accel-buffering|grpc-.*)$/;
const NUMBERS: Record<string, RegExp> = { 'retry-after': /^\d{1,6}$/, 'a2a-version': /^\d\.\d(?:\.\d)?$/ };

const listed = (value: unknown) =>
  String(value ?? '')
    .split(',')
    .map((item) => item.trim());

/** The agent's headers in which it can have put no text of its own, and how many others there were. */
export function harmlessHeaders(headers: Readonly<HeaderMap>, sent: RequestHeaders) {
  const kept: HeaderMap = {};
  let dropped = 0;
  const asked = EXTENSIONS.flatMap((name) => listed(sent[name])).filter(Boolean);
  for (const [name, value] of Object.entries(headers)) {
    if (value === undefined || ROUTINE.test(name)) continue;
    if (EXTENSIONS.includes(name)) {
      const active = listed(value).filter((uri) => asked.includes(uri));
      if (active.length > 0) kept[name] = active.join(',');
      if (active.length < listed(value).length) dropped++;
    } else if (value === sent[name] || (Object.hasOwn(NUMBERS, name) && NUMBERS[name]?.test(String(value)))) {
      kept[name] = value;
    } else dropped++;
  }
  return { kept, dropped };
}
