import type { Call, Dialect } from '../../model/call.js';
import type { JsonObject } from '../../util/json.js';
import { type FormName, type FormWriter, formNameOf } from './form.js';
import type { Losses } from './losses.js';
import type { A2aReply, A2aRequest } from './model.js';
import { v1Writer } from './write-v1.js';
import { v03JsonWriter } from './write-v03-json.js';
import { v03ProtoWriter } from './write-v03-proto.js';

const WRITERS: Record<FormName, FormWriter> = {
  '1.0': v1Writer,
  '0.3-json': v03JsonWriter,
  '0.3-proto': v03ProtoWriter,
};

/** JSON-RPC's `params`, or the request's whole ProtoJSON message. Refuses what the dialect cannot express. */
export function writeParams(request: A2aRequest, dialect: Dialect, losses: Losses): JsonObject {
  return WRITERS[formNameOf(dialect)].request(request, losses);
}

/** JSON-RPC's `result`, or the whole ProtoJSON message, for a reply or event that is no error. */
export function writeResult(reply: A2aReply, { method, dialect }: Call, losses: Losses): unknown {
  return WRITERS[formNameOf(dialect)].result(reply, method === '_OTHER' ? 'SendMessage' : method, losses);
}
