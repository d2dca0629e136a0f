import type { AgentEvent } from '../model/agent-event.js';
import { ByteList } from '../model/byte-list.js';
import { parseReply, readError, readListedTasks, readReply } from '../protocol/reply.js';
import { withoutTasks } from '../protocol/task-queries.js';
import { taskNotFound } from '../tasks/ownership.js';
import { awaitsNewTask, observe } from './admitted-call.js';
import { agentFailure, unusableReply } from './agent-failure.js';
import { overloaded, SMALL_BODY_BYTES } from './capacity.js';
import { whenDrained } from './drained.js';
import type { Interruption } from './exchange.js';
import type { Relay, RelayContext } from './relay.js';
import { publicBaseOf } from './routes.js';
import { endOfTurn } from './turn.js';

const MAX_LISTED_TASKS = 1000;

/** Reads a whole reply before passing it on. One too large to hold is piped through unread, if it may be. */
export class UnaryRelay implements Relay {
  private readonly chunks = new ByteList();
  private piping = false;

  constructor(private readonly context: RelayContext) {}

  data(chunk: Buffer): void {
    if (this.piping) {
      this.pipe(chunk);
      return;
    }
    const { exchange, route } = this.context.admitted;
    const { maxResponseSize } = route.agent.settings;
    this.chunks.add(chunk);
    const { size } = this.chunks;
    const hasRoom = size <= SMALL_BODY_BYTES || exchange.holding(size);
    if (hasRoom && size <= maxResponseSize) return;
    if (this.mustBeRead()) throw hasRoom ? unusableReply('the reply is larger than maxResponseSize') : overloaded();
    this.startPiping();
  }

  end(): void {
    const { admitted, askedAt, done, failed } = this.context;
    admitted.exchange.findings.waitedMs += performance.now() - askedAt;
    // The agent is finished with, so what it said is recorded whatever becomes of the caller.
    admitted.exchange.onInterruption = undefined;
    if (this.piping) {
      admitted.exchange.response.end();
      done(undefined);
      return;
    }
    this.deliver(this.chunks.take()).then(done, failed);
  }

  broke(error: Error): void {
    this.context.failed(agentFailure(error, true));
  }

  interrupted(interruption: Interruption): void {
    this.context.failed(interruption);
  }

  private async deliver(body: Buffer): Promise<undefined> {
    const { admitted, status, headers } = this.context;
    const { exchange, route } = admitted;
    await endOfTurn();
    const json = parseReply(body);
    const event =
      status >= 400 ? readError(json, body.length, status) : readReply(json, body.length, route.agent.settings);
    if (awaitsNewTask(admitted) && !isAnswerToSend(event)) {
      throw unusableReply('a successful send was answered with no readable task or message; check url and endpoints');
    }
    // Awaited even when it is no promise, so that the turn's replies are all read before any is sent.
    await observe(admitted, event);
    if (json === undefined && body.length > 0) exchange.findings.outcome = 'agent_error';
    if (event.taskNotFound && admitted.tracker.masksNotFound) throw taskNotFound(undefined);

    const isList = exchange.call.method === 'ListTasks' && event.kind !== 'error';
    const rewriting = isList ? this.filterList(body, json) : this.rewrite(body, event);
    const delivered = rewriting ? await rewriting : body;
    if (delivered !== body)
      for (const name of ['etag', 'digest', 'content-digest', 'content-md5']) delete headers[name];
    exchange.throwIfInterrupted();
    exchange.sendBytes(status, headers, delivered);
  }

  private rewrite(body: Buffer, event: AgentEvent): Promise<Buffer> | undefined {
    const { exchange, route, push } = this.context.admitted;
    const { call, context } = exchange;
    if (call.method !== 'GetExtendedAgentCard') return push?.rewriteReply(body, this.context.status);
    if (event.kind === 'error') return undefined;
    return route.agent.cards.rewriteExtended(body, call.dialect, publicBaseOf(context.snapshot, context.client, route));
  }

  /** Records the tasks of a forwarded list, and takes out those of other callers. */
  private async filterList(body: Buffer, json: unknown): Promise<Buffer> {
    const { exchange, route, tracker } = this.context.admitted;
    if (json === undefined && tracker.filtersList) throw unusableReply('a list of tasks is not JSON');
    const tasks = readListedTasks(json);
    const hidden = await tracker.findHidden(tasks);
    const { services, arrival } = exchange.context;
    const origin = { replica: exchange.findings.replica, requestedAt: arrival.startedAt };
    for (const task of tasks.slice(0, MAX_LISTED_TASKS)) {
      void services.ledger.observe(route.agent.name, task, origin);
    }
    return hidden.includes(true) ? withoutTasks(json, hidden) : body;
  }

  private mustBeRead(): boolean {
    const { admitted, status } = this.context;
    const isCard = admitted.exchange.call.method === 'GetExtendedAgentCard';
    return (
      status < 400 && (isCard || admitted.tracker.filtersList || awaitsNewTask(admitted) || admitted.push !== undefined)
    );
  }

  private startPiping(): void {
    const { admitted, status, headers } = this.context;
    const { exchange, route } = admitted;
    this.piping = true;
    if (status >= 400) exchange.findings.saw(readError(undefined, this.chunks.size, status));
    exchange.writeHead(status, headers);
    exchange.response.setTimeout(route.agent.settings.timeouts.idle);
    this.pipe(this.chunks.take());
  }

  private pipe(chunk: Buffer): void {
    const { admitted, controller } = this.context;
    const { exchange } = admitted;
    if (exchange.response.write(chunk) || controller.paused) return;
    controller.pause();
    whenDrained(exchange.response, () => {
      exchange.holding(0);
      controller.resume();
    });
  }
}

function isAnswerToSend({ kind, taskId }: AgentEvent): boolean {
  return kind === 'error' || kind === 'message' || taskId !== undefined;
}
