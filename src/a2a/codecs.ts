import type { Binding } from '../model/call.js';
import { jsonRpcCodec } from './bindings/jsonrpc.js';
import { passthroughCodec } from './bindings/passthrough.js';
import { restCodec } from './bindings/rest.js';
import type { Codec } from './codec.js';

export const CODECS: Readonly<Record<Binding, Codec>> = {
  jsonrpc: jsonRpcCodec,
  rest: restCodec,
  http: passthroughCodec,
};
