import type { HeaderMap } from '../model/http.js';

export interface UpstreamRequest {
  readonly method: string;
  /** Always from the config. */
  readonly origin: string;
  /** With the query. */
  readonly path: string;
  readonly headers: HeaderMap;
  readonly body?: Buffer;
  /** In place of the agent's `timeouts.response` and `timeouts.idle`. */
  readonly timeoutMs?: number;
  /** Sent on a new connection, which is not kept. */
  readonly ownConnection?: boolean;
  /** A trailer of the reply that repeats this text is dropped, unless it is part of the status. */
  readonly secret?: string;
}

/**
 * A reply whose head has arrived. Iterating gives its body, and holds the agent back while nobody reads. A failure is
 * thrown only after every byte that came before it.
 */
export interface TransportResponse extends AsyncIterable<Buffer> {
  readonly status: number;
  readonly headers: HeaderMap;
  /** Aborts the request, unless the reply is complete. */
  close(): void;
}

/** The agent's side of a call: one request to one replica, with no retry. */
export interface Transport {
  /**
   * `onSent` is called once the request may reach the agent. Aborting `signal` fails the head or the body with its
   * reason. Any other failure is a Refusal whose `cause` is the connection's error.
   */
  send(request: UpstreamRequest, signal: AbortSignal, onSent: () => void): Promise<TransportResponse>;
}
