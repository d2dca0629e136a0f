import { NO_AGENT } from '../../model/call-report.js';
import type { Reason } from '../../model/refusal.js';
import type { CallRecord } from '../history/history.js';
import type { Call } from './schemas/call.js';

const SEE_AGENT_LOG = "Look for this request id in the agent's own log.";

/** What the operator can do. The refusal's own message tells the caller what to do. */
const REMEDIES: Partial<Record<Reason, string>> = {
  CREDENTIAL_MISSING: 'Give the client a credential. `a2a-gateway keys new CONSUMER` makes an API key.',
  CREDENTIAL_INVALID: "Compare what the client sends with `consumers` and `issuers`, and with the agent's card.",
  CALLER_REVOKED:
    'A block, or a change of config or card, took away its access. If that was not meant, unblock it, or restore it in `consumers`, `issuers`, `allow` or `require`.',
  INSUFFICIENT_SCOPE: "Have the client ask its issuer for the scope, or add it to the consumer's `scopes`.",
  CALLER_NOT_ALLOWED:
    "If the caller should be admitted, change the agent's `allow` or `require`, whichever refused it.",
  GUARDRAIL_DENIED: "See the hook's own log. If it failed, `a2a-gateway doctor` tests it.",
  DELEGATION_LIMIT:
    'Unless an operator canceled its tree, look for a loop in the chain that the message names. If there is none, raise `delegation`.',
  TOO_MANY_FAILURES: 'Find the earlier refusals from this address. Behind a load balancer, set `trustedProxies`.',
  RATE_LIMITED: "Have the client wait for Retry-After, or raise the agent's `limits`.",
  TOO_MANY_STREAMS: 'Have the client close a stream, or raise `maxStreamsPerCaller`.',
  BUDGET_EXHAUSTED: 'Have the client wait for Retry-After, or raise the entry of `budgets`.',
  TOO_MANY_OPEN_TASKS: 'Have the client finish or cancel a task, or raise `maxOpenTasksPerCaller`.',
  TASK_NOT_FOUND:
    "A task is open only to the caller who started it. Have the client use that caller's credential. If its pod has left, start a new task.",
  ROUTE_NOT_FOUND: "Give the client the URL on the agent's page. Other paths of an agent need `passthrough`.",
  METHOD_NOT_FOUND: 'If it is an extension method, name it in `extraMethods`.',
  BODY_TOO_LARGE: 'Send large files by URL, or raise `maxBodySize`.',
  REQUEST_TIMEOUT: 'For clients on slow links, raise `requestTimeout`.',
  VERSION_NOT_SUPPORTED: 'The caller must list tasks in A2A 0.x or 1.x.',
  PUSH_NOTIFICATION_NOT_SUPPORTED: "See the agent's `push.mode`.",
  UNSUPPORTED_OPERATION: "The agent's version or binding cannot express this request. Upgrade it, or send less.",
  PUSH_URL_REFUSED: "See the agent's `push.allow` and `push.allowPrivate`.",
  DEADLINE_EXCEEDED: 'Have the gRPC client set a longer deadline, or send without waiting.',
  AGENT_UNREACHABLE: 'Start the agent, or correct its `url`. `a2a-gateway doctor` tests it.',
  AGENT_REPLY_UNUSABLE: SEE_AGENT_LOG,
  AGENT_TIMEOUT: 'If the agent is this slow by nature, raise its `timeouts`.',
  STREAM_BROKEN: `The client can subscribe to the task again. ${SEE_AGENT_LOG}`,
  UPSTREAM_AUTH_FAILED: "See the agent's `upstreamAuth`.",
  OWNER_CONFLICT: 'The agent must not give one task or context id to two callers.',
  CARD_UNAVAILABLE: "The agent's page says why its card could not be read.",
  SECURITY_MISCONFIGURED: "The agent's page says what the config lacks.",
  ISSUER_UNAVAILABLE: '`a2a-gateway doctor` tests each issuer.',
  STORE_UNAVAILABLE: '`a2a-gateway doctor` tests the store.',
  OVERLOADED: 'Run more gateways, or see `overload`.',
  INTERNAL_ERROR: "Look for this request id in the gateway's log.",
};

const AGENT_ERRORS: Record<number, string> = {
  [-32700]: 'it could not parse the request',
  [-32600]: 'the request is not valid',
  [-32601]: 'it has no such method',
  [-32602]: 'the parameters are not valid',
  [-32603]: 'it failed internally',
  [-32001]: 'it has no such task',
  [-32002]: 'the task can no longer be canceled',
  [-32003]: 'it does not send push notifications',
  [-32004]: 'it does not support this operation',
  [-32005]: 'it does not support this content type',
  [-32007]: 'it has no extended card',
  [-32008]: 'it requires an extension that the client did not ask for',
  [-32009]: 'it does not speak this protocol version',
};

/** A recorded call, with whatever went wrong put in plain words. */
export function explain(record: CallRecord): Call {
  const { message, agent, method, ...rest } = record;
  return {
    ...rest,
    agent: agent === NO_AGENT ? undefined : agent,
    method: method === '_OTHER' ? undefined : method,
    ...(record.reason ? { explanation: message, remedy: remedyFor(record.reason, record) } : explainOutcome(record)),
    // The caller is told no more than "Task not found", on purpose.
    ...(record.reason === 'TASK_NOT_FOUND' &&
      record.detail && { explanation: `${message}: ${record.detail}.`, detail: undefined }),
  };
}

function remedyFor(reason: Reason, { path }: CallRecord): string | undefined {
  // Only agents call the relay, so the advice for clients does not apply.
  return reason === 'ROUTE_NOT_FOUND' && path.startsWith('/push/') ? undefined : REMEDIES[reason];
}

function explainOutcome({ outcome, status, errorCode, streamEnd }: CallRecord): Pick<Call, 'explanation' | 'remedy'> {
  if (outcome === 'caller_error' && (status === 401 || status === 403)) {
    return {
      explanation: `The gateway let this call through, and the agent itself refused it with ${status}.`,
      remedy: 'Check that `upstreamAuth` sends the agent a credential that it accepts.',
    };
  }
  if (outcome === 'agent_error' || outcome === 'caller_error') {
    const meaning = errorCode && AGENT_ERRORS[errorCode];
    const explanation = `The agent answered with error ${errorCode ?? status}${meaning ? `: ${meaning}` : ''}.`;
    return outcome === 'agent_error' ? { explanation, remedy: SEE_AGENT_LOG } : { explanation };
  }
  if (outcome === 'client_closed') return { explanation: 'The caller hung up before the reply was complete.' };
  if (streamEnd === 'closed_early') return { explanation: 'The agent closed the stream while its task was running.' };
  return {};
}
