import { jsonReply, rpcError } from '../../a2a/json/errors.js';
import { NO_AGENT } from '../../model/call-report.js';
import type { Refusal } from '../../model/refusal.js';
import type { RequestContext } from '../../pipeline/context.js';
import { ClientDisconnected } from '../../pipeline/downstream.js';
import { refuse } from '../../pipeline/refuse.js';
import type { Route } from '../router.js';
import { usableAgents } from './agents.js';
import { authenticate, checkOrigin, knowsCallers, needsCredential, resourceMetadata } from './authorization.js';
import { Cancellations } from './cancellations.js';
import type { McpContext, McpDeps } from './context.js';
import { Exchange, type McpState } from './exchange.js';
import { Handles } from './handles.js';
import { readMessage, withTraceContext } from './message.js';
import { Answers } from './tools/answers.js';
import { ToolChanges } from './tools/changes.js';

const TOOLS_CHANGED = Buffer.from('data: {"jsonrpc":"2.0","method":"notifications/tools/list_changed"}\n\n');
const HEARTBEAT = Buffer.from(':\n\n');
const HEARTBEAT_MS = 15_000;

/** Serves /mcp and its metadata. The calls that it makes are reported, and it is itself only when it refuses. */
export class McpEndpoint {
  readonly #deps: McpDeps;
  readonly #state: McpState;

  constructor(deps: McpDeps) {
    this.#deps = deps;
    const handles = new Handles(deps.services.keyValues);
    this.#state = {
      handles,
      cancellations: new Cancellations(),
      changes: new ToolChanges(deps),
      answers: new Answers(),
    };
  }

  async serve(request: RequestContext<Route>): Promise<void> {
    const { info, head, route, downstream, stats, services } = request;
    let share = services.shares.of(NO_AGENT, undefined, info.address);
    downstream.chargeTo(share);
    try {
      if (route.kind === 'mcp-metadata') {
        share.requested();
        await share.turn(downstream.signal);
        return downstream.send(resourceMetadata(request));
      }
      checkOrigin(request);
      // From the head alone, so that a stranger cannot make the gateway hold a body.
      const credentials = await authenticate(request);
      const caller = credentials[0]?.caller;
      stats.authenticated(caller);
      share = services.shares.of(NO_AGENT, caller, info.address);
      downstream.chargeTo(share);
      share.requested();
      const context = { info, head, downstream, deps: this.#deps, credentials, caller, share };
      const isStranger = !caller && knowsCallers(request.snapshot) && (await usableAgents(context, 1)).length === 0;
      if (isStranger) throw needsCredential(request);
      await this.#answer(context);
    } catch (error) {
      share.release();
      // Refusals cost time too, so a flood of them is slowed like any other. Shed requests must not queue.
      share.requested();
      if ((error as Refusal).reason !== 'OVERLOADED') await share.turn(downstream.signal);
      await refuse({ ...request, codec: { ...request.codec, encodeRefusal } }, error);
      if (!(error instanceof ClientDisconnected)) stats.finish(downstream.status);
    } finally {
      share.release();
    }
  }

  async #answer(context: McpContext): Promise<void> {
    const { head, downstream } = context;
    if (head.method === 'GET' && head.headers['mcp-session-id']) return this.#streamChanges(context);
    if (head.method !== 'POST') return downstream.send({ status: 405, headers: { allow: 'POST' } });
    const message = await readMessage(context);
    const headers = withTraceContext(head.headers, message);
    await new Exchange({ ...context, head: { ...head, headers } }, message, this.#state).run();
  }

  /** Where a client of 2025 listens. The SDK serves that stream only for sessions that it stores. */
  async #streamChanges(context: McpContext): Promise<void> {
    const { downstream, share } = context;
    share.admit();
    const watch = await this.#state.changes.watcher(context);
    downstream.start(200, { 'content-type': 'text/event-stream', 'cache-control': 'no-cache, no-transform' });
    let wroteAt = Date.now();
    await watch(downstream.signal, (hasChanged) => {
      if (downstream.isBehind || !(hasChanged || Date.now() - wroteAt > HEARTBEAT_MS)) return;
      downstream.write(hasChanged ? TOOLS_CHANGED : HEARTBEAT);
      wroteAt = Date.now();
    });
    downstream.end();
  }
}

/** MCP clients go by the HTTP status, where A2A's answer some errors with a 200. */
function encodeRefusal(refusal: Refusal) {
  const body = JSON.stringify({ jsonrpc: '2.0', id: null, error: rpcError(refusal, '0.3') });
  return jsonReply(refusal.status, body, refusal.headers);
}
