import { hash } from 'node:crypto';
import { isListParameter } from '../a2a/json/task-list.js';
import { hyphenated } from '../auth/forwarding.js';
import { queryPairs } from '../auth/request-credentials.js';
import type { AgentSettings } from '../config/settings.js';
import { EXTENSION_HEADERS, type TaskScope, VERSION_HEADER } from '../model/task-scope.js';
import type { CallContext } from './context.js';
import { connectionOptions, isForwarded } from './request-headers.js';

/** For all of one task's headers. Any that do not fit are left out whole. */
const MAX_SCOPE_BYTES = 2048;

/** Headers that HTTP clients, proxies and tracers add, by which no agent keeps tasks apart. */
const ORDINARY =
  /^(accept(-.+)?|content-.+|user-agent|cache-control|pragma|origin|referer|priority|dnt|via|sec-.+|if-.+|baggage|b3|x-b3-.+|sentry-trace|x-amzn-trace-id|x-cloud-trace-context|x-datadog-.+|x-envoy-.+|forwarded|x-forwarded-(port|scheme|prefix)|x-real-ip|grpc-.+)$/;

const NO_SCOPE: TaskScope = { headers: {} };
const repeated = new WeakMap<AgentSettings, ReadonlySet<string>>();

/** `tasks.headers`, but for those that the gateway sets itself. */
export function scopeHeaderNames(settings: AgentSettings): ReadonlySet<string> {
  let names = repeated.get(settings);
  if (!names) {
    const { upstreamAuth: auth, tasks } = settings;
    const own = typeof auth === 'object' && 'headers' in auth ? Object.keys(auth.headers) : [];
    names = new Set(tasks.headers.filter((name) => !own.some((set) => set.toLowerCase() === name)));
    repeated.set(settings, names);
  }
  return names;
}

export function isExtensionHeader(name: string): boolean {
  return name === EXTENSION_HEADERS.modern || name === EXTENSION_HEADERS.legacy;
}

/** What the agent is shown of a call, and may want to see again before it shows the call's task. */
export function scopeOf(context: CallContext): TaskScope {
  const { head, route, call, forwarding, snapshot } = context;
  const names = scopeHeaderNames(route.agent.settings);
  const credentials = snapshot.credentialLocations(head);
  const hopOnly = connectionOptions(head.headers);
  let headers: Record<string, string> | undefined;
  let room = MAX_SCOPE_BYTES;
  const rest: string[] = [];
  for (const name in head.headers) {
    const isRepeated = names.has(name) || isExtensionHeader(name) || name === VERSION_HEADER;
    if ((!isRepeated && ORDINARY.test(name)) || !isForwarded(context, name, hopOnly)) continue;
    if (credentials.header.has(name) || credentials.header.has(hyphenated(name))) continue;
    const value = String((name === 'cookie' && forwarding.cookie) || head.headers[name]);
    if (name === VERSION_HEADER && (value === '1.0' || call.dialect.version !== '1.0')) continue;
    if (isRepeated && name.length + value.length <= room) {
      room -= name.length + value.length;
      headers = { ...headers, [name]: value };
    } else rest.push(`${name}: ${value}`);
  }
  for (const { name, raw } of forwarding.query === '' ? [] : queryPairs(forwarding.query)) {
    const folded = name.toLowerCase();
    if (!isListParameter(name) && folded !== VERSION_HEADER && !credentials.query.has(folded)) rest.push(raw);
  }
  if (rest.length === 0) return headers ? { headers } : NO_SCOPE;
  // Too short to give away a cookie.
  return { headers: headers ?? {}, rest: hash('sha256', rest.sort().join('\n'), 'base64url').slice(0, 6) };
}
