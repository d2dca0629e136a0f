import type { RequestEnvelope } from '../../a2a/translate/envelope.js';
import type { A2aRequest } from '../../a2a/translate/model.js';
import type { CallContext } from '../context.js';

/** Puts the changed request in place of the caller's body. */
export function rewrite(context: CallContext, request: RequestEnvelope, changed: A2aRequest): void {
  if (request.bytes.length === 0) return;
  const { codec, head, call, share } = context;
  const { facts, bytes, value } = share.timed(() => request.with(changed));
  context.request = { facts, bytes, value };
  // HTTP+JSON writes a tenant in the path, but the caller's path is kept, and its tenant may have been in the body.
  const isInBody = call.dialect.binding === 'rest' && bytes.length > 0 && changed.tenant;
  if (!isInBody || codec.decodeRequest(head, bytes, {}).facts.tenant === changed.tenant) return;
  const tenant = `{"tenant":${JSON.stringify(changed.tenant)}${bytes.length > 2 ? ',' : ''}`;
  context.request = codec.decodeRequest(head, Buffer.concat([Buffer.from(tenant), bytes.subarray(1)]), {});
}
