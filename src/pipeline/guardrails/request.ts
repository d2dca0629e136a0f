import { RequestEnvelope } from '../../a2a/translate/envelope.js';
import type { Losses } from '../../a2a/translate/losses.js';
import type { A2aRequest } from '../../a2a/translate/model.js';
import type { CallContext } from '../context.js';
import { readModel } from './read-model.js';

export function readRequest({ codec, head, request, share }: CallContext, losses: Losses): Promise<A2aRequest> {
  return readModel(request.bytes, () => new RequestEnvelope(codec, head, request, losses).full(), share);
}

/** Puts the changed request in place of the caller's body. */
export async function rewrite(context: CallContext, changed: A2aRequest, losses: Losses): Promise<void> {
  const { codec, head, share, request } = context;
  if (request.bytes.length === 0) return;
  const { facts, bytes: body, value } = await new RequestEnvelope(codec, head, request, losses).with(changed, share);
  context.request = { facts, bytes: body, value };
  // HTTP+JSON writes a tenant in the path, but the caller's path is kept, and its tenant may have been in the body.
  const isInBody = facts.dialect.binding === 'rest' && body.length > 0 && changed.tenant;
  if (!isInBody || codec.decodeRequest(head, body, {}).facts.tenant === changed.tenant) return;
  const tenant = `{"tenant":${JSON.stringify(changed.tenant)}${body.length > 2 ? ',' : ''}`;
  const withTenant = Buffer.concat([Buffer.from(tenant), body.subarray(1)]);
  await codec.readAhead?.(withTenant, share);
  context.request = codec.decodeRequest(head, withTenant, {});
}
