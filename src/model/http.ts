type SingleValued =
  'authorization' | 'cookie' | 'content-type' | 'content-encoding' | 'if-none-match' | 'if-modified-since';

/** Names are in lower case. */
export type HeaderMap = Record<string, string | string[] | undefined>;

export type RequestHeaders = Readonly<HeaderMap & Partial<Record<SingleValued, string>>>;

export type ReplyHeaders = Record<string, string | string[]>;

/** A whole reply. */
export interface PlainReply {
  readonly status: number;
  readonly headers: ReplyHeaders;
  readonly body?: Uint8Array | string;
}
