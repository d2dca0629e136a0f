import { RequestEnvelope, requireCheckedIds } from '../../a2a/translate/envelope.js';
import type { Losses } from '../../a2a/translate/losses.js';
import type { A2aRequest } from '../../a2a/translate/model.js';
import { STEP_BYTES } from '../../a2a/translate/read-values.js';
import { nextTurn } from '../../util/turns.js';
import type { CallContext } from '../context.js';
import { readModel } from './read-model.js';

export function readRequest({ codec, head, request, share }: CallContext, losses: Losses): Promise<A2aRequest> {
  return readModel(request.bytes, () => new RequestEnvelope(codec, head, request, losses).full(), share);
}

/** Puts the changed request in place of the caller's body. Refuses one that names anything which that did not. */
export async function rewrite(context: CallContext, changed: A2aRequest, losses: Losses): Promise<void> {
  const { codec, head, share, request } = context;
  if (request.bytes.length === 0) return;
  const { dialect, rpcId } = request.facts;
  if (request.bytes.length > STEP_BYTES) await (codec.writeAhead?.(changed, share) ?? nextTurn());
  const { body = Buffer.alloc(0), ...own } = share.timed(() => codec.encodeRequest(changed, dialect, losses, rpcId));
  await codec.readAhead?.(body, share);
  context.request = share.timed(() => codec.decodeRequest(own, body, {}));
  requireCheckedIds(context.request.facts, request.facts);
  // HTTP+JSON writes a tenant in the path, but the caller's path is kept, and its tenant may have been in the body.
  const isInBody = dialect.binding === 'rest' && body.length > 0 && changed.tenant;
  if (!isInBody || codec.decodeRequest(head, body, {}).facts.tenant === changed.tenant) return;
  const tenant = `{"tenant":${JSON.stringify(changed.tenant)}${body.length > 2 ? ',' : ''}`;
  const withTenant = Buffer.concat([Buffer.from(tenant), body.subarray(1)]);
  await codec.readAhead?.(withTenant, share);
  context.request = codec.decodeRequest(head, withTenant, {});
}
