import type { AddressInfo } from 'node:net';
import type { FastifyInstance } from 'fastify';
import type { Settings } from '../../config/settings.js';
import { messageOf } from '../../util/logger.js';

const CAUSES: Record<string, string> = {
  EADDRINUSE: 'the port is taken. Stop what is using it, or choose another',
  EACCES: 'this user may not use the port. Choose one above 1023',
  EADDRNOTAVAIL: 'this machine has no such address. Choose one of its own, or 0.0.0.0',
  ENOTFOUND: 'the host name is unknown. Choose an address of this machine',
};
const BACKLOG = 4096;

/** Resolves to the URL listened on. `setting` names where the address came from. */
export async function listen(app: FastifyInstance, at: Settings['listen'], scheme: string, setting: string) {
  const host = at.host.includes(':') ? `[${at.host}]` : at.host;
  try {
    await app.listen({ ...at, backlog: BACKLOG });
  } catch (error) {
    const cause =
      CAUSES[String((error as NodeJS.ErrnoException).code)] ?? `${messageOf(error)}. Choose another address`;
    throw new Error(`Cannot listen on ${host}:${at.port}: ${cause} with ${setting}.`);
  }
  const isWildcard = at.host === '0.0.0.0' || at.host === '::';
  return `${scheme}://${isWildcard ? 'localhost' : host}:${(app.server.address() as AddressInfo).port}`;
}
