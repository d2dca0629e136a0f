import type { RequestHeaders } from '../model/http.js';

// A send's span id is the secret that links children to it. The agent gets it twice: in `traceparent`, which an agent
// with no tracing can copy, and in `tracestate`, which passes through the spans of one that has.

const KEY = 'a2agw';
const TRACEPARENT = /^\s*[\da-f]{2}-[\da-f]{32}-([\da-f]{16})-/;
const TOKEN = new RegExp(`(?:^|,)\\s*${KEY}=([\\da-f]{16})\\s*(?:,|$)`);
/** OpenTelemetry drops a `tracestate` over these, or its last entries. */
const MAX_STATE = { length: 512, entries: 32 };

/** The span ids by which a call may name its parent. Undefined when it has no trace context. */
export function parentIdsOf({ traceparent, tracestate }: RequestHeaders): string[] | undefined {
  if (traceparent === undefined && tracestate === undefined) return undefined;
  const ids = [TRACEPARENT.exec(String(traceparent))?.[1], TOKEN.exec(String(tracestate))?.[1]];
  const found = [...new Set(ids)].filter((id) => id !== undefined);
  return found.length > 0 ? found : undefined;
}

export function hasToken({ tracestate }: RequestHeaders): boolean {
  return tracestate !== undefined && TOKEN.test(String(tracestate));
}

/** Takes the caller's token out of the headers for an agent, and puts in that of `spanId`. */
export function setToken(headers: Record<string, string>, spanId: string | undefined): void {
  const own = spanId && `${KEY}=${spanId}`;
  if (headers.tracestate === undefined) {
    if (own) headers.tracestate = own;
    return;
  }
  const others = headers.tracestate.split(',').filter((entry) => !entry.trimStart().startsWith(`${KEY}=`));
  const entries = (own ? [own, ...others] : others).slice(0, MAX_STATE.entries);
  while (entries.join(',').length > MAX_STATE.length) entries.pop();
  if (entries.length > 0) headers.tracestate = entries.join(',');
  else delete headers.tracestate;
}
