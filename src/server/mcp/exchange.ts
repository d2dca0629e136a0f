import { randomUUID } from 'node:crypto';
import { createMcpHandler, McpServer, ProtocolError, ProtocolErrorCode } from '@modelcontextprotocol/server';
import { TasksExtension } from '@modelcontextprotocol/server/ext/tasks';
import { Refusal } from '../../model/refusal.js';
import { ClientDisconnected } from '../../pipeline/downstream.js';
import { asRefusal } from '../../pipeline/refuse.js';
import { messageOf } from '../../util/logger.js';
import { VERSION } from '../../util/package.js';
import { STALLED_READER_MS } from '../unsent-bytes.js';
import type { Cancellations } from './cancellations.js';
import type { McpContext } from './context.js';
import type { Handles } from './handles.js';
import type { McpMessage } from './message.js';
import type { Answers } from './tools/answers.js';
import { callTool } from './tools/call.js';
import type { ToolChanges } from './tools/changes.js';
import { listTools } from './tools/definitions.js';
import { agentTasks } from './tools/tasks.js';

/** The SDK reads no others. */
const MCP_HEADER = /^(accept|content-type|mcp-.+)$/;

/** What outlives one request. */
export interface McpState {
  readonly handles: Handles;
  readonly cancellations: Cancellations;
  readonly changes: ToolChanges;
  readonly answers: Answers;
}

/** One message and its response, on an SDK server of its own. */
export class Exchange {
  readonly #context: McpContext;
  readonly #message: McpMessage;
  readonly #state: McpState;
  /** Ends the SDK's part, with no response. */
  readonly #ended = new AbortController();
  /** A tool call can outlast its response, to cancel its task. */
  #work: Promise<unknown> | undefined;

  constructor(context: McpContext, message: McpMessage, state: McpState) {
    this.#context = context;
    this.#message = message;
    this.#state = state;
  }

  async run(): Promise<void> {
    const context = this.#context;
    const { head, downstream, share } = context;
    const { json, params } = this.#message;
    const { signal } = this.#ended;
    const listens = json.method === 'subscriptions/listen';
    if (listens || json.method === 'tools/list') share.admit();
    if (json.method === 'notifications/cancelled') await this.#state.cancellations.cancel(context, params.requestId);
    // It names no state, and serves only to match a cancellation with its call.
    if (json.method === 'initialize') downstream.addHeaders({ 'mcp-session-id': randomUUID() });
    const watch = listens ? await this.#state.changes.watcher(context) : undefined;

    const handler = createMcpHandler(({ era }) => share.timed(() => this.#server(era === 'modern')));
    downstream.signal.throwIfAborted();
    downstream.signal.addEventListener('abort', () => {
      // When the gateway ends a tool call, the client is still sent its handle.
      if (downstream.signal.reason instanceof ClientDisconnected || !this.#work) this.#ended.abort();
    });
    const headers = Object.entries(head.headers).filter(([name]) => MCP_HEADER.test(name));
    const init = { method: 'POST', headers: headers.map(([name, value]) => [name, String(value)]), signal };
    try {
      const response = await handler.fetch(new Request('http://gateway/mcp', init), { parsedBody: json });
      const onCheck = (hasChanged: boolean) => hasChanged && !downstream.isBehind && handler.notify.toolsChanged();
      const watching = watch?.(signal, onCheck).finally(handler.close);
      await Promise.all([this.#relay(response).finally(() => this.#ended.abort()), watching]);
    } finally {
      this.#ended.abort();
      await this.#work?.catch(() => {});
    }
  }

  #server(isModern: boolean): McpServer {
    const context = this.#context;
    const { handles, cancellations } = this.#state;
    const client = () => (isModern ? server.getClientCapabilities() : undefined);
    const tasks = new TasksExtension(agentTasks(context, this.#state, client));
    const mcp: McpServer = new McpServer({ name: 'a2a-gateway', version: VERSION }, { extensions: [tasks] });
    const { server } = mcp;
    server.registerCapabilities({ tools: { listChanged: true } });
    server.setRequestHandler('tools/list', async () => ({ tools: await listTools(context) }));
    server.setRequestHandler('tools/call', ({ params }, request) => {
      const cancel = new AbortController();
      const canceled = cancel.signal;
      // Since 2026 hanging up is how a client cancels. Before, it only meant a lost connection.
      if (isModern) this.#ended.signal.addEventListener('abort', () => cancel.abort());
      else canceled.addEventListener('abort', () => this.#ended.abort());
      const unwatch = isModern ? undefined : cancellations.watch(context, request.mcpReq.id, cancel);
      const { exactData } = this.#message;
      const result = callTool({ context, request, handles, tasks, client: client(), canceled, exactData }, params);
      this.#work = result;
      return result.catch((error) => this.#rethrow(error)).finally(unwatch);
    });
    server.onerror = (error) => context.deps.services.log.debug({ error: messageOf(error) }, 'an MCP exchange failed');
    return mcp;
  }

  /** The SDK would show the client any error's message, and the operator nothing. */
  #rethrow(error: unknown): never {
    if (error instanceof ProtocolError) throw error;
    const { info, deps } = this.#context;
    throw new ProtocolError(
      ProtocolErrorCode.InternalError,
      asRefusal({ info, services: deps.services }, error).message,
    );
  }

  async #relay(response: Response): Promise<void> {
    const { downstream, share } = this.#context;
    const { connection: _own, ...headers } = Object.fromEntries(response.headers);
    const { status, body } = response;
    if (!body || !headers['content-type']?.startsWith('text/event-stream')) {
      const bytes = Buffer.from(await response.arrayBuffer());
      if (this.#ended.signal.aborted) downstream.signal.throwIfAborted();
      share.moved(bytes.length);
      return downstream.send({ status, headers, body: bytes });
    }
    downstream.start(status, headers);
    for await (const chunk of body) {
      share.moved(chunk.length);
      downstream.write(Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length));
      const isEnding = downstream.signal.reason instanceof Refusal;
      if (downstream.isBehind && !isEnding) await downstream.drained(STALLED_READER_MS);
    }
    downstream.end();
  }
}
