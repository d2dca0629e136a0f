import { editAsJson } from '../../a2a/codec.js';
import { accessRecord } from '../../auth/authenticator.js';
import { isSend } from '../../model/call.js';
import { isGuarded } from '../../model/guardrail.js';
import type { PushFilter } from '../../push/filter.js';
import { accessOf } from '../admitted-calls.js';
import { isPollable } from '../context.js';
import type { FilterFactory } from '../filter.js';
import { earlierTask } from '../guardrails/overlap/earlier-text.js';
import { scopeOf } from '../task-scope.js';

/** Checks push configs. In relay mode the agent is given the gateway's callback URL, which the caller never sees. */
export const pushFilter: FilterFactory = (context) => {
  const { call, codec, route, identity, authenticator, services } = context;
  let hooks: PushFilter | undefined;
  let sentTo: string | undefined;
  /** Guardrails need the text before a webhook's first, and only this call has a credential to ask for it. */
  async function rememberTask() {
    if (!hooks?.remember || !call.taskId || isPollable(context) || !isGuarded(route.agent.settings, 'reply')) return;
    const task = await earlierTask(context, sentTo);
    if (task) await hooks.remember(task);
  }
  return {
    async onRequest() {
      hooks = await services.push.check(route.agent.settings, call, context.request.value, identity.caller);
    },
    async onSend(body, { replica, release, trace }) {
      if (!hooks) return undefined;
      sentTo = replica;
      const prepared = await editAsJson(codec.requestJson, body, (json) =>
        hooks?.prepare(json, {
          replica,
          release,
          trace: context.task?.origin ?? trace,
          caller: identity.caller,
          position: context.lineage?.position,
          access: accessRecord(identity, accessOf(context)),
          pollable: isPollable(context),
          scope: scopeOf(context),
          hasOwnership: authenticator.hasOwnership,
        }),
      );
      if (isSend(call.method)) await rememberTask();
      return prepared;
    },
    onSent() {
      if (context.task) context.task.notifiedTaskId = hooks?.notifiedTaskId;
    },
    async onReply({ facts, bytes }, status) {
      if (!hooks) return undefined;
      await hooks.observe?.(facts);
      if (!isSend(call.method) && facts.kind !== 'error') await rememberTask();
      return editAsJson(codec.replyJson, bytes, (json) => hooks?.rewriteReply(json, status));
    },
    onEvent: ({ facts, bytes }) =>
      hooks &&
      Promise.resolve(hooks.observe?.(facts)).then(() =>
        editAsJson(codec.replyJson, bytes, (json) => hooks?.rewriteEvent?.(json)),
      ),
    mustRead: (isStream) => hooks !== undefined && !isStream,
    onFinish: (requestSent) => hooks?.close?.(requestSent),
  };
};
