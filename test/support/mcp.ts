import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { Client as OldClient } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport as OldTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { cleanUp } from './cleanup.js';

/** The official MCP clients: 1.x, which speaks the 2025 revisions, and 2.x on the current one. */
export const ERAS = ['2025', '2026'];

/**
 * A connected official client that closes with the test. `call(name, args, options)` calls a tool. `onQuestion` answers
 * elicitations, `transport` adds to the transport's options, and the rest are the client's.
 */
export async function mcpClient({ url }, { era = '2026', headers, onQuestion, transport, ...options } = {}) {
  const isOld = era === '2025';
  const client = new (isOld ? OldClient : Client)(
    { name: 'test', version: '1.0.0' },
    {
      capabilities: onQuestion ? { elicitation: { form: {} } } : {},
      ...(isOld ? {} : { versionNegotiation: { mode: { pin: '2026-07-28' } } }),
      ...options,
    },
  );
  if (onQuestion) client.setRequestHandler('elicitation/create', ({ params }) => onQuestion(params));
  const Transport = isOld ? OldTransport : StreamableHTTPClientTransport;
  await client.connect(new Transport(new URL(`${url}/mcp`), { requestInit: { headers }, ...transport }));
  cleanUp(() => client.close());
  return {
    client,
    toolNames: async () => (await client.listTools()).tools.map(({ name }) => name),
    call(name, args, { _meta, ...settings } = {}) {
      const params = { name, arguments: args, _meta };
      return isOld ? client.callTool(params, undefined, settings) : client.callTool(params, settings);
    },
  };
}

/** A bare request in the manner of 2025. A string is sent as it is. */
export function postMcp({ url }, message = { id: 1, method: 'tools/list' }, headers = {}) {
  return fetch(`${url}/mcp`, {
    method: 'POST',
    headers: { 'content-type': 'application/json', accept: 'application/json, text/event-stream', ...headers },
    body: typeof message === 'string' ? message : JSON.stringify({ jsonrpc: '2.0', ...message }),
  });
}
