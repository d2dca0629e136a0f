import type { Server } from 'node:http';
import { Server as NetServer } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';
import type { Settings } from '../config/settings.js';
import { Refusal } from '../model/refusal.js';
import type { RequestHandler } from './request-handler.js';

/** How long the last answers get to leave, after `drainTimeout`. */
export const FLUSH_MS = 2000;
const SWEEP_MS = 50;
/** How long a connection that has brought no request yet is waited for, once all calls are over. */
const FIRST_REQUEST_MS = 500;

/** Stops taking connections, lets calls finish, and ends those that outlast `drainTimeout`. */
export async function drain(
  server: Server,
  handler: RequestHandler,
  { shutdownDelay, drainTimeout }: Settings,
): Promise<void> {
  handler.closing = true;
  await delay(shutdownDelay);

  let sweeper: NodeJS.Timeout | undefined;
  const finished = new Promise((resolve) => {
    // Node counts a connection as idle once its reply is written, read or not, and an HTTP server's `close` cuts those.
    let isClosed = false;
    NetServer.prototype.close.call(server, () => {
      isClosed = true;
      sweep();
    });
    let quietMs = 0;
    const sweep = () => {
      if (!handler.hasUnsentReplies) server.closeIdleConnections();
      quietMs = handler.openRequests === 0 && !handler.hasUnsentReplies ? quietMs + SWEEP_MS : 0;
      // A blocking send can outlive its connection.
      if (quietMs > FIRST_REQUEST_MS || (isClosed && handler.openRequests === 0)) resolve(undefined);
    };
    sweeper = setInterval(sweep, SWEEP_MS);
    sweep();
  });
  await within(drainTimeout, finished);
  handler.abortAll(shuttingDown());
  await within(FLUSH_MS, finished);
  clearInterval(sweeper);
  server.closeAllConnections();
  // Each request is reported as it ends.
  for (let ms = 0; handler.openRequests > 0 && ms < FLUSH_MS; ms += SWEEP_MS) await delay(SWEEP_MS);
}

export function shuttingDown(): Refusal {
  const message = 'The gateway is shutting down. The task may still be running: resubscribe to it, or get it.';
  return new Refusal('SHUTTING_DOWN', message, { headers: { connection: 'close' } });
}

export async function within(ms: number, work: Promise<unknown>): Promise<void> {
  const timer = new AbortController();
  await Promise.race([work, delay(ms, undefined, timer).catch(() => {})]);
  timer.abort();
}
