import type { Envelope } from '../../a2a/codec.js';
import { codecFor } from '../../a2a/codecs.js';
import { messageText } from '../../a2a/json/message-text.js';
import { ReplyEnvelope } from '../../a2a/translate/envelope.js';
import type { AgentEvent } from '../../model/agent-event.js';
import { Refusal } from '../../model/refusal.js';
import type { TaskAddress } from '../../tasks/address.js';
import { Inspector, type Occasion } from './inspector.js';

/** Why a task that the gateway fetched for itself has failed, as far as the guardrails let it be known. */
export async function checkedReason(
  occasion: Pick<Occasion, 'agent' | 'share' | 'metrics'>,
  { id, ownerName, dialect }: TaskAddress,
  reply: Envelope<AgentEvent>,
): Promise<string | undefined> {
  const call = { method: 'GetTask', dialect } as const;
  const message = new ReplyEnvelope({ codec: codecFor(call), call, status: 200 }, reply).full()?.task?.status.message;
  const inspector = new Inspector('reply', { ...occasion, operation: 'GetTask', caller: ownerName, taskId: id });
  try {
    return message && messageText((await inspector.reply({ message })).message);
  } catch (error) {
    if (error instanceof Refusal) return undefined;
    throw error;
  }
}
