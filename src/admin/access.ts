import { hash, timingSafeEqual } from 'node:crypto';
import type { FastifyReply, FastifyRequest } from 'fastify';
import ipaddr from 'ipaddr.js';
import type { AdminSources } from './sources.js';

/** An `onRequest` hook that lets only the operator through to the API and the console. */
export function operatorsOnly(sources: AdminSources) {
  return async (request: FastifyRequest, reply: FastifyReply) => {
    const { token, listen } = sources.settings().admin;
    const onLoopback = request.server
      .addresses()
      .every((bound) => typeof bound === 'string' || isLoopback(bound.address));
    // A web page can point its own host name at 127.0.0.1, and the browser would then let it read the answers.
    if (onLoopback && !isLocalName(request.hostname, listen.host)) {
      return reply.code(403).send({ error: 'This Host is not served. Open the console as localhost or 127.0.0.1.' });
    }
    if (token === undefined) {
      if (onLoopback) return;
      const error = 'The admin listener is not on loopback, so the API and console are off. Set admin.token.';
      return reply.code(403).send({ error });
    }
    if (timingSafeEqual(digest(tokenIn(request.headers.authorization)), digest(token))) return;
    return reply
      .code(401)
      .header('www-authenticate', ['Basic realm="a2a-gateway", charset="UTF-8"', 'Bearer realm="a2a-gateway"'])
      .send({ error: 'Send admin.token as a Bearer token, or as the Basic password with any user name.' });
  };
}

function isLoopback(address: string): boolean {
  return ipaddr.isValid(address) && ipaddr.process(address).range() === 'loopback';
}

function isLocalName(hostname: string, listenHost: string): boolean {
  return (
    ['localhost', listenHost.toLowerCase()].includes(hostname.toLowerCase()) ||
    isLoopback(hostname.replace(/^\[(.*)\]$/, '$1'))
  );
}

function tokenIn(authorization = ''): string {
  const [, scheme = '', value = ''] = /^(bearer|basic) +(.+)$/i.exec(authorization) ?? [];
  if (scheme.toLowerCase() !== 'basic') return value;
  const pair = Buffer.from(value, 'base64').toString();
  return pair.slice(pair.indexOf(':') + 1);
}

const digest = (text: string) => hash('sha256', text, 'buffer');
