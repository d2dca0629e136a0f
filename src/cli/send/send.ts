import { randomUUID } from 'node:crypto';
import { text as readAll } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import { SendMessageRequest } from '@a2a-js/sdk';
import { messageOf } from '../../util/logger.js';
import { printableText } from '../terminal.js';
import { CREDENTIAL_HINT, connect, type SendOptions } from './connect.js';
import { Printer } from './printer.js';

const POLL_MS = 1_000;
const WAITS = 3;
const EXIT_CODES: Partial<Record<string, number>> = {
  answered: 0,
  completed: 0,
  failed: 2,
  rejected: 2,
  input_required: WAITS,
  auth_required: WAITS,
  canceled: 4,
};

/** Resolves to the exit code. A rejection's message is safe to print. */
export async function send(url: string, text: string, options: SendOptions): Promise<number> {
  const printer = new Printer(options.json === true);
  // As with `| head`.
  process.stdout.on('error', () => process.exit(1));
  try {
    await converse(url, text === '-' ? await readAll(process.stdin) : text, options, printer);
  } catch (error) {
    const { cause } = error as Error;
    const problem = [error, cause].filter(Boolean).map(messageOf).join(': ').slice(0, 2_000);
    const hint = /\b401\b|UNAUTHENTICATED|CREDENTIAL_/.test(problem) && !problem.includes(CREDENTIAL_HINT);
    throw new Error(printableText(hint ? `${problem}\n${CREDENTIAL_HINT}` : problem));
  } finally {
    printer.end();
  }
  const code = EXIT_CODES[printer.state] ?? 1;
  if (code === WAITS) console.error(`To go on, send again with --task ${printableText(quoted(printer.taskId))}`);
  return code;
}

async function converse(url: string, text: string, options: SendOptions, printer: Printer): Promise<void> {
  const { client, headers } = await connect(url, options);
  const call = { serviceParameters: headers };
  const ids = { messageId: randomUUID(), taskId: options.task, contextId: options.context };
  const request = SendMessageRequest.fromJSON({ message: { ...ids, role: 'ROLE_USER', parts: [{ text }] } });
  const isSettled = () => EXIT_CODES[printer.state] !== undefined;

  if (options.stream) {
    for await (const event of client.sendMessageStream(request, call)) {
      printer.print(event);
      // A continued task is first shown in the state in which it waited.
      if (isSettled() && event.payload?.$case === 'statusUpdate') return;
    }
  } else {
    const value = await client.sendMessage(request, call);
    printer.print({ payload: 'messageId' in value ? { $case: 'message', value } : { $case: 'task', value } });
  }
  // An agent may answer, or end its stream, while the task goes on.
  while (!isSettled()) {
    if (!printer.taskId) throw new Error('The agent answered with neither a task nor a message.');
    await delay(POLL_MS);
    const value = await client.getTask({ tenant: '', id: printer.taskId, historyLength: 0 }, call);
    printer.print({ payload: { $case: 'task', value } });
  }
}

/** The agent chose the id, and the user will paste it into a shell. */
const quoted = (id: string) => (/^[\w.:-]+$/.test(id) ? id : `'${id.replaceAll("'", "'\\''")}'`);
