import type { FastifyError, FastifyReply, FastifyRequest } from 'fastify';
import { Refusal } from '../../model/refusal.js';
import { type Logger, messageOf } from '../../util/logger.js';

/** The client's own mistake. It is answered with this status and message. */
export class HttpError extends Error {
  constructor(
    readonly statusCode: number,
    message: string,
  ) {
    super(message);
  }
}

export const unknownTask = () =>
  new HttpError(404, 'The gateway knows no such task. It did not pass through here, or its retention ran out.');

/** Undefined while the store is down, so that the rest of a page can still be shown. */
export async function unlessStoreIsDown<Result>(read: () => Promise<Result>): Promise<Result | undefined> {
  try {
    return await read();
  } catch (error) {
    if (error instanceof Refusal) return undefined;
    throw error;
  }
}

/** A refusal's own message is worded for a caller, who can only try again. */
function forOperator({ reason, message, detail }: Refusal): string {
  const cause = detail ? ` (${detail})` : '';
  return reason === 'STORE_UNAVAILABLE'
    ? `The store cannot be read${cause}. Run a2a-gateway doctor to test it.`
    : message + cause;
}

/** Every failure is answered as `{ error }`. */
export function answerError(log: Logger) {
  return (error: FastifyError | Refusal, request: FastifyRequest, reply: FastifyReply): void => {
    if (error instanceof Refusal) {
      reply.code(error.status).send({ error: forOperator(error) });
    } else if (error.statusCode && error.statusCode < 500) {
      reply.code(error.statusCode).send({ error: error.message });
    } else {
      log.error({ route: request.routeOptions.url, problem: messageOf(error) }, 'admin request failed');
      reply.code(500).send({ error: 'The gateway could not answer. Its log has the cause.' });
    }
  };
}
