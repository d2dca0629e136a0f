import { hash, timingSafeEqual } from 'node:crypto';
import type { FastifyReply, FastifyRequest } from 'fastify';
import ipaddr from 'ipaddr.js';
import { ADMIN_TOKEN, isSelected, LOCAL_USER } from '../model/caller.js';
import { HttpError } from './api/errors.js';
import type { Actor } from './operator/audit.js';
import type { AdminSources } from './sources.js';

declare module 'fastify' {
  interface FastifyRequest {
    /** Set on the admin listener's guarded routes. */
    actor: Actor;
  }
}

const PROXY_HEADERS = ['forwarded', 'x-forwarded-for', 'x-forwarded-host', 'x-real-ip', 'via'];
const REMEDIES: Record<string, string> = {
  [LOCAL_USER]: `set admin.operators to [${LOCAL_USER}] and use no proxy, or name operators who sign in`,
  [ADMIN_TOKEN]: `add ${ADMIN_TOKEN} to admin.operators, or sign in as someone who is listed there`,
};

/** An `onRequest` hook that lets readers through to the API and the console, and only operators to an action. */
export function guardAccess(sources: AdminSources) {
  return async (request: FastifyRequest, reply: FastifyReply) => {
    const isAction = request.method !== 'GET' && request.method !== 'HEAD';
    // A look at content is recorded in its reader's name, so another site may not cause one either.
    if ((isAction || request.routeOptions.url?.startsWith('/api/')) && isFromAnotherOrigin(request)) {
      throw new HttpError(403, 'The admin API takes no request from another web origin. Use the console itself.');
    }
    request.actor = await signIn(sources, request, reply);
    if (!isAction || request.is404) return;
    if (!request.actor.isOperator) {
      const { name } = request.actor;
      const remedy = REMEDIES[name] ?? 'sign in as someone in admin.operators';
      throw new HttpError(403, `${name} may only read. To act, ${remedy}.`);
    }
    // Any browser asks before it sends JSON to another origin, and this listener never agrees.
    if (!/^application\/json\s*(;|$)/i.test(request.headers['content-type'] ?? '')) {
      throw new HttpError(415, 'Send a JSON body, such as {}, with Content-Type: application/json.');
    }
  };
}

async function signIn(sources: AdminSources, request: FastifyRequest, reply: FastifyReply): Promise<Actor> {
  const { token, listen, allow, operators = [] } = sources.settings().admin;
  const address = sources.addressOf(request.raw);
  const onLoopback = request.server
    .addresses()
    .every((bound) => typeof bound === 'string' || isLoopback(bound.address));
  // A web page can point its own host name at 127.0.0.1, and the browser would then let it read the answers.
  if (onLoopback && !isLocalName(request.hostname, listen.host)) {
    throw new HttpError(403, 'This Host is not served. Open the console as localhost or 127.0.0.1.');
  }
  if (token === undefined && !allow && operators.every((it) => it === LOCAL_USER)) {
    // Whoever comes through a proxy is not on this machine.
    const isOperator = operators.includes(LOCAL_USER) && !isProxied(request, listen.host);
    if (onLoopback) return { name: LOCAL_USER, address, isOperator };
    throw new HttpError(
      403,
      'The admin listener is not on loopback, so the API and console are off. Set admin.token or admin.allow.',
    );
  }

  const given = tokenIn(request.headers.authorization);
  if (token !== undefined && timingSafeEqual(digest(given), digest(token))) {
    return { name: ADMIN_TOKEN, address, isOperator: operators.includes(ADMIN_TOKEN) };
  }
  const caller = given ? await sources.holderOf(given, [...(allow ?? []), ...operators], address) : undefined;
  const isOperator = caller !== undefined && isSelected(operators, caller);
  if (caller && (isOperator || (allow && isSelected(allow, caller)))) return { name: caller.name, address, isOperator };

  // A browser's first request has no credential.
  if (request.headers.authorization !== undefined) sources.audit.signInFailed(address);
  if (caller) throw new HttpError(403, `${caller.name} is in neither admin.allow nor admin.operators.`);
  reply.header('www-authenticate', ['Basic realm="a2a-gateway", charset="UTF-8"', 'Bearer realm="a2a-gateway"']);
  const hasLists = allow || operators.some((it) => it !== ADMIN_TOKEN);
  const wanted = [token !== undefined && ADMIN_TOKEN, hasLists && 'a valid token of an issuer'].filter(Boolean);
  throw new HttpError(
    401,
    `Send ${wanted.join(' or ')} as a Bearer token, or as the Basic password with any user name.`,
  );
}

/** Browsers send Sec-Fetch-Site only to HTTPS and loopback, and Origin with every action. Other clients send neither. */
function isFromAnotherOrigin({ headers }: FastifyRequest): boolean {
  const { origin, host, 'sec-fetch-site': site } = headers;
  if (site !== undefined) return site !== 'same-origin' && site !== 'none';
  return origin !== undefined && !(URL.canParse(origin) && new URL(origin).host === host?.toLowerCase());
}

/** A proxy may add no header. nginx then speaks HTTP/1.0 by default, and a browser names the proxy in Origin. */
function isProxied({ headers, raw }: FastifyRequest, listenHost: string): boolean {
  const page = URL.parse(headers.origin ?? '');
  if (page && !isLocalName(page.hostname, listenHost)) return true;
  return raw.httpVersion === '1.0' || PROXY_HEADERS.some((name) => name in headers);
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
