import type { Socket } from 'node:net';
import type { RequestHead } from '../a2a/codec.js';
import type { VerifiedCredential } from '../auth/credential.js';
import type { PlainReply, ReplyHeaders } from '../model/http.js';
import type { Refusal } from '../model/refusal.js';
import type { Share } from '../shares/shares.js';

export class ClientDisconnected extends Error {}

export interface DownstreamHead extends RequestHead {
  /** Names and values in turn, with every repeat. */
  readonly rawHeaders: readonly string[];
  /** For the peer's address and its client certificate. */
  readonly socket: Socket;
  /** For a call made in this process: the credentials that its caller has already shown. */
  readonly verified?: readonly VerifiedCredential[];
}

/** The caller's side of one request. It accounts for the bytes that it holds. */
export interface Downstream {
  /** Aborted with a ClientDisconnected, or with the Refusal given to `abort`. */
  readonly signal: AbortSignal;
  /** Undefined until the reply has started. */
  readonly status: number | undefined;
  /** The caller has yet to take so much of the reply that no more should be written. */
  readonly isBehind: boolean;
  /** Makes whichever phase is waiting give up, and the caller get this answer. */
  abort(refusal: Refusal): void;
  /**
   * Asked if the caller leaves before the reply has started. When it says true, the signal is not aborted and the call
   * goes on: a whole reply is then dropped, and starting any other aborts the signal.
   */
  outlivesCaller?: () => boolean;

  /** Names whose bytes it holds, once the caller is known and before the body is read. */
  chargeTo(share: Share): void;

  /** All of the request has come, so reading it takes no wait. */
  readonly hasWholeBody: boolean;
  /** A large body pauses after its start until `checkStart` has passed it, which refuses by rejecting. */
  readBody(maxBytes: number, checkStart?: (start: Buffer) => Promise<void>): Promise<Buffer>;
  /** The start of the body of a request that is being refused. Waits briefly, and never rejects. */
  readBodyStart(): Promise<Buffer>;
  releaseBody(): void;

  /** For the reply, whatever it turns out to be. */
  addHeaders(headers: ReplyHeaders): void;
  send(reply: PlainReply): void;
  /** Begins a reply that `write` and `end` carry on. */
  start(status: number, headers: ReplyHeaders): void;
  write(bytes: Buffer): void;
  /** Resolves once the caller is no longer behind. A caller that takes longer than `timeoutMs` is disconnected. */
  drained(timeoutMs: number): Promise<void>;
  end(last?: Buffer): void;
  /** Breaks off a started reply, so that the caller cannot take it for a whole one. */
  destroy(): void;
}
