import type { AgentSettings } from '../config/settings.js';
import type { Call } from '../model/call.js';
import type { Caller } from '../model/caller.js';
import { errorInReply } from '../protocol/push-config.js';
import { restoreReply } from './restore.js';
import type { PushRoute, PushVisit } from './visit.js';
import { configIdOf, type Webhook } from './webhook.js';
import type { Webhooks } from './webhooks.js';

/** A call that gets, lists or deletes push configs, some of which may be relayed. */
export class ManageVisit implements PushVisit {
  #caller: Caller | undefined;

  constructor(
    private readonly webhooks: Webhooks,
    private readonly agent: AgentSettings,
    private readonly call: Call,
    private readonly base: string | undefined,
  ) {}

  async prepare(body: Buffer, { caller }: PushRoute): Promise<Buffer> {
    this.#caller = caller;
    return body;
  }

  observe(): void {}

  async rewriteReply(reply: Buffer, status: number): Promise<Buffer> {
    const restored = await restoreReply(reply, this.webhooks, this.agent, this.call, this.base);
    if (this.call.method !== 'DeleteTaskPushNotificationConfig') return restored;
    const stopping = this.#stop(reply, status);
    // Outside relay mode only configs from before a reload can be relayed, so the call does not depend on the store.
    await (this.agent.push.mode === 'relay' ? stopping : this.webhooks.tolerate(stopping));
    return restored;
  }

  close(): void {}

  /** The agent answers first, since it may be the one that checks whose task this is. */
  async #stop(reply: Buffer, status: number): Promise<void> {
    const { taskId, pushConfigId = taskId } = this.call;
    const error = errorInReply(reply, status);
    if (taskId === undefined || (error && !error.taskNotFound)) return;
    // An agent that has forgotten the task must not leave its caller unable to stop the retries.
    const mayStop = ({ registration }: Webhook) =>
      !error || (this.#caller !== undefined && this.#caller.id === registration.caller?.id);
    const all = await this.webhooks.ofTask(this.agent.name, taskId);
    const deleted = all.filter((webhook) => configIdOf(webhook) === pushConfigId && mayStop(webhook));
    for (const webhook of deleted) await this.webhooks.end(webhook);
  }
}
