import { Readable } from 'node:stream';
import httpProxy, { type FastifyHttpProxyOptions } from '@fastify/http-proxy';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { Dispatcher } from 'undici';
import type { HeaderMap } from '../model/http.js';
import type { CallContext } from '../pipeline/context.js';
import { callerHeaders } from '../pipeline/reply-headers.js';
import { upstreamHeaders } from '../pipeline/request-headers.js';
import { targetOf } from '../pipeline/targets.js';
import { type AgentResponse, send } from '../upstream/client.js';
import { unusableReply } from '../upstream/failures.js';
import type { Http1Downstream } from './http1/downstream.js';
import type { Passthrough } from './request-handler.js';

/** A request that the pipeline has admitted, while the proxy route serves it. */
interface ProxiedCall {
  readonly context: CallContext;
  readonly downstream: Http1Downstream;
  readonly headers: HeaderMap;
  readonly fail: (error: unknown) => void;
  response?: AgentResponse;
}

/**
 * Registers the @fastify/http-proxy route for passthrough paths. Resolves to what an `onRequest` hook gives the
 * pipeline, which calls `next` once the request has passed every check.
 */
export async function registerPassthrough(app: FastifyInstance) {
  const calls = new Map<string, ProxiedCall>();
  // Which replica serves a call is not known yet, so its upstream is named after the request.
  const originOf = ({ id }: { id: string }) => `http://${id}`;
  const callOf = (request: { id: string }) => calls.get(originOf(request));
  const dispatcher = new Dispatcher().compose(() => (options, handler) => {
    const call = calls.get(String(options.origin));
    if (call) dispatch(call, options, handler).catch(call.fail);
    return true;
  });

  // The pipeline has read the body, and answers every failure in its own words.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', (request, _payload, done) => done(null, callOf(request)?.context.request.bytes));
  app.setErrorHandler((error, request, reply) => {
    reply.hijack();
    callOf(request)?.fail(error);
  });
  await app.register(httpProxy, {
    upstream: '',
    undici: dispatcher as FastifyHttpProxyOptions['undici'],
    proxyPayloads: false,
    retryMethods: [],
    disableCache: true,
    disableRequestLogging: true,
    internalRewriteLocationHeader: false,
    replyOptions: {
      getUpstream: originOf,
      rewriteRequestHeaders: (request) => callOf(request)?.headers ?? {},
      rewriteHeaders: (_headers, request) => replyHeadersOf(request && callOf(request)),
      onResponse(request, reply, { stream }) {
        reply.raw.setTimeout(callOf(request)?.context.route.agent.settings.timeouts.idle ?? 0);
        reply.send(stream);
      },
    },
  });

  return (request: FastifyRequest, reply: FastifyReply, next: () => void): Passthrough =>
    async (context, downstream) => {
      const { signal } = downstream;
      const { headers } = await upstreamHeaders(context);
      signal.throwIfAborted();
      try {
        await new Promise<void>((resolve, fail) => {
          calls.set(originOf(request), { context, downstream, headers, fail });
          signal.addEventListener('abort', () => fail(signal.reason));
          downstream.onClosed = resolve;
          // The agent gets it with `headers`. Here it would have the body encoded again, or refused.
          request.raw.headers['content-type'] = undefined;
          next();
        });
      } catch (error) {
        // The agent's headers may be set and not yet sent, and would misdescribe the refusal.
        if (!reply.raw.headersSent) for (const name of reply.raw.getHeaderNames()) reply.raw.removeHeader(name);
        throw error;
      } finally {
        const response = callOf(request)?.response;
        calls.delete(originOf(request));
        response?.close();
        if (response) context.stats.waitedSince(response.sentAt);
      }
    };
}

async function* paced(body: AsyncIterable<Buffer>, { share, downstream }: CallContext) {
  for await (const chunk of body) {
    share.moved(chunk.length);
    await share.turn(downstream.signal);
    yield chunk;
  }
}

function replyHeadersOf(call: ProxiedCall | undefined): HeaderMap {
  if (!call?.response) return {};
  const length = call.response.headers['content-length'];
  const headers = callerHeaders(call.context, call.response);
  return call.downstream.withOwnHeaders(length ? { ...headers, 'content-length': length } : headers);
}

/** Sends the proxy's request as every other is sent, and gives the reply to undici's handler. */
async function dispatch(call: ProxiedCall, options: Dispatcher.DispatchOptions, handler: Dispatcher.DispatchHandler) {
  const { context, headers } = call;
  const { route, identity, downstream, stats } = context;
  const response = await send(route.agent, {
    subjectToken: identity.subjectToken,
    signal: downstream.signal,
    keepRedirects: true,
    async prepare(replica) {
      // The path is the caller's own, which the proxy would normalise.
      const { origin, path } = targetOf(context, replica);
      stats.sending(replica);
      return {
        method: options.method,
        origin,
        path,
        headers,
        body: Buffer.isBuffer(options.body) ? options.body : undefined,
      };
    },
  });
  call.response = response;
  if (downstream.signal.aborted) return response.close();
  if (response.status > 599) throw unusableReply(`the agent answered with ${response.status}, which is no HTTP status`);
  if (response.status >= 400) stats.agentError(response.status);

  const body = Readable.from(paced(response.body, context), { objectMode: false });
  const controller = Object.assign(body, { abort: () => body.destroy(), aborted: false, paused: false, reason: null });
  handler.onRequestStart?.(controller, {});
  handler.onResponseStart?.(controller, response.status, {});
  body.on('data', (chunk) => handler.onResponseData?.(controller, chunk));
  body.on('end', () => handler.onResponseEnd?.(controller, {})).on('error', call.fail);
}
