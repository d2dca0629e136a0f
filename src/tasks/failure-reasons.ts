import { setTimeout as delay } from 'node:timers/promises';
import { messageOf } from '../util/logger.js';
import { Counts } from '../util/per-key.js';
import { addressOf } from './address.js';
import type { TaskRecord } from './lifecycle/records.js';
import type { FailureReason, PollAgent } from './types.js';

const PATIENCE_MS = 5_000;
/** To one agent, so that a script which walks a list does not flood it. */
const MAX_OPEN_QUESTIONS = 8;
const KEEP_IT = 'Set `recordContent: failures` to keep reasons as they pass.';

/** Asks agents why their tasks failed, for the operator. It keeps nothing of the answers. */
export class FailureReasons {
  readonly #poll: PollAgent;
  readonly #open = new Counts();

  constructor(poll: PollAgent) {
    this.#poll = poll;
  }

  /** Empty for a task that neither failed nor was rejected. Never rejects. */
  async of(agent: string, task: TaskRecord): Promise<FailureReason> {
    const { current, reason } = task.lifecycle ?? {};
    if (current?.state !== 'failed' && current?.state !== 'rejected') return {};
    if (reason !== undefined) return { reason };
    if (this.#open.of(agent) >= MAX_OPEN_QUESTIONS)
      return { noReason: 'Too many questions to this agent are open. Ask again shortly.' };
    const asked = this.#ask(agent, task).finally(this.#open.hold(agent));
    const late = { noReason: `The agent did not answer within ${PATIENCE_MS / 1000} s.` };
    return Promise.race([asked, delay(PATIENCE_MS, late, { ref: false })]);
  }

  async #ask(agent: string, task: TaskRecord): Promise<FailureReason> {
    try {
      const address = task.pollable && task.dialect && addressOf(task, task.dialect);
      const reply = address ? await this.#poll(agent, address, { recordContent: true }) : 'cannot_ask';
      if (reply === 'cannot_ask')
        return { noReason: `The gateway cannot ask about this task without its caller. ${KEEP_IT}` };
      if (reply === 'gone') return { noReason: `The agent no longer shows this task. ${KEEP_IT}` };
      if (reply.taskId !== task.id) return { noReason: 'The agent answered with another task.' };
      return reply.reason === undefined ? { noReason: 'The agent gives no reason.' } : { reason: reply.reason };
    } catch (error) {
      return { noReason: `The agent could not be asked: ${messageOf(error)}` };
    }
  }
}
