import type { Binding, Call } from '../model/call.js';
import { Refusal } from '../model/refusal.js';
import { jsonRpcCodec } from './bindings/jsonrpc.js';
import { passthroughCodec } from './bindings/passthrough.js';
import { restCodec } from './bindings/rest.js';
import type { Codec } from './codec.js';

export const CODECS: Readonly<Record<Exclude<Binding, 'grpc'>, Codec>> = {
  jsonrpc: jsonRpcCodec,
  rest: restCodec,
  http: passthroughCodec,
};

let grpc: typeof import('./bindings/grpc.js') | undefined;

/** gRPC's libraries are large, so they are loaded only for a listener or a card that needs them. */
export async function loadGrpc(): Promise<void> {
  grpc ??= await import('./bindings/grpc.js');
}

/** gRPC has a codec for each method. Refuses a method that the dialect lacks. */
export function codecFor(call: Pick<Call, 'method' | 'dialect'>): Codec {
  const { binding } = call.dialect;
  if (binding !== 'grpc') return CODECS[binding];
  if (!grpc) throw new Refusal('ROUTE_NOT_FOUND', 'This agent is not reached over gRPC.');
  return grpc.grpcCodecFor(call);
}
