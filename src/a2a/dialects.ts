import { type Binding, type Dialect, isStreaming, type Method, type Version } from '../model/call.js';
import { Refusal } from '../model/refusal.js';
import type { RequestHead } from './codec.js';

function dialectsOf(binding: Binding): Record<Version, Dialect> {
  return {
    '0.1': { binding, version: '0.1' },
    '0.2': { binding, version: '0.2' },
    '0.3': { binding, version: '0.3' },
    '1.0': { binding, version: '1.0' },
  };
}

export const DIALECTS = {
  jsonrpc: dialectsOf('jsonrpc'),
  rest: dialectsOf('rest'),
  grpc: dialectsOf('grpc'),
  http: dialectsOf('http'),
};

/** The version that an `A2A-Version` value names. Without one, the protocol says 0.3. */
export function namedVersion(named: unknown): Version {
  if (typeof named !== 'string') return '0.3';
  if (named.startsWith('1')) return '1.0';
  if (named.startsWith('0.1')) return '0.1';
  return named.startsWith('0.2') ? '0.2' : '0.3';
}

/** Clients that cannot set a header name the version in the query. */
export function versionInQuery(query: string): string | undefined {
  return [...new URLSearchParams(query)].find(([name]) => name.toLowerCase() === 'a2a-version')?.[1];
}

/** For a call that the gateway may answer itself. In any other, the agent decides. A new minor version only adds. */
export function requireKnownVersion({ headers, query }: RequestHead): void {
  const named = String(headers['a2a-version'] ?? versionInQuery(query) ?? '').trim();
  if (named === '' || /^[01](?:\.|$)/.test(named)) return;
  throw new Refusal('VERSION_NOT_SUPPORTED', 'Tasks are listed in A2A 0.x and 1.x only. Send A2A-Version: 1.0.');
}

/** For a request of the gateway's own. */
export function versionHeaders({ version }: Dialect, method: Method = 'GetTask'): Record<string, string> {
  const accept = isStreaming(method) ? 'text/event-stream' : 'application/json';
  return { accept, 'a2a-version': version === '1.0' ? version : '0.3' };
}
