import { codecFor } from '../../a2a/codecs.js';
import { ReplyEnvelope } from '../../a2a/translate/envelope.js';
import type { Losses } from '../../a2a/translate/losses.js';
import type { Task } from '../../a2a/translate/model.js';
import type { CardSnapshot } from '../../cards/snapshot.js';
import type { ServedAgent } from '../../registry/snapshot.js';
import type { TaskAddress } from '../../tasks/address.js';
import { type GetTaskOptions, getTask } from '../own-requests/get-task.js';

/** The whole task, for where one version expects it and the other sends only an update. Undefined if none is given. */
export async function fetchTask(
  agent: ServedAgent,
  card: CardSnapshot,
  address: TaskAddress,
  options: GetTaskOptions,
  losses: Losses,
): Promise<Task | undefined> {
  const { id, dialect } = address;
  try {
    const { status, reply } = await getTask(agent, card, address, options);
    const call = { method: 'GetTask', dialect } as const;
    const source = { codec: codecFor(call), call, status };
    const task = new ReplyEnvelope(source, reply, losses).full()?.task;
    return task?.id === id ? task : undefined;
  } catch {
    // The update still says what matters most, so the caller makes do with it.
    return undefined;
  }
}
