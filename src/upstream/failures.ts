import { Refusal } from '../model/refusal.js';
import { messageOf } from '../util/logger.js';

const TIMEOUT_SETTINGS: Record<string, string> = {
  UND_ERR_HEADERS_TIMEOUT: 'timeouts.response',
  UND_ERR_BODY_TIMEOUT: 'timeouts.idle',
};

/** A failure to talk to an agent, in words that are safe for its caller. The address goes in the detail. */
export function agentFailure(error: unknown, mayHaveArrived: boolean): Refusal {
  const code = String((error as NodeJS.ErrnoException | undefined)?.code);
  const setting = TIMEOUT_SETTINGS[code];
  if (setting) {
    return new Refusal('AGENT_TIMEOUT', 'The agent took too long to answer. It may still act on the request.', {
      detail: `the agent was silent for longer than ${setting}`,
      cause: error,
    });
  }
  const message = mayHaveArrived
    ? 'The connection to the agent broke. It may have acted on the request, so check before sending it again.'
    : 'The agent could not be reached, and did not get the request. Try again later.';
  const remedy = /CERT|SIGNATURE/.test(code) ? "; name the agent's CA in tls.ca" : '';
  return new Refusal('AGENT_UNREACHABLE', message, { detail: messageOf(error) + remedy, cause: error });
}

export function unknownPod(): Refusal {
  return new Refusal(
    'AGENT_UNREACHABLE',
    "The task's replica cannot be found, and did not get the request. Try again later.",
    {
      headers: { 'retry-after': '1' },
      detail:
        "this gateway cannot reach the Kubernetes API server, and does not know the task's pod; see the console's Config view",
    },
  );
}

/** `count`: how many replicas the agent has, none of which could take the call. */
export function noReplica(count: number): Refusal {
  const lack = count === 0 ? 'no replica running' : 'no replica that takes new work';
  return new Refusal('AGENT_UNREACHABLE', `The agent has ${lack}, and did not get the request. Try again later.`, {
    headers: { 'retry-after': '1' },
    detail:
      count === 0
        ? 'the agent has no replica; check that its pods are ready, or that its host name resolves'
        : 'every replica that could serve the call is terminating or has weight 0; give one a weight above 0',
  });
}

/** The agent's side closed the connection, as opposed to a timeout or a reply that is no HTTP. */
export function isConnectionReset(error: unknown): boolean {
  return ['UND_ERR_SOCKET', 'ECONNRESET', 'EPIPE'].includes(String((error as NodeJS.ErrnoException | undefined)?.code));
}

export function deadlineExceeded(): Refusal {
  return new Refusal('DEADLINE_EXCEEDED', "The call's own deadline passed.");
}

export function unusableReply(detail: string): Refusal {
  const message = "The agent's reply could not be used. It may have acted on the request; tell the gateway's operator.";
  return new Refusal('AGENT_REPLY_UNUSABLE', message, { detail });
}

export function notAnAnswer(): Refusal {
  return unusableReply('the reply is no answer to this operation; check url and endpoints');
}
