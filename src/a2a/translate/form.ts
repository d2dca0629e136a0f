import type { Dialect, Operation } from '../../model/call.js';
import type { JsonObject } from '../../util/json.js';
import type { Losses } from './losses.js';
import type { A2aReply, A2aRequest } from './model.js';

/** A2A has three data models. `0.3-proto` is that of 0.3's HTTP+JSON and gRPC, and 0.2 counts as 0.3. */
export type FormName = '1.0' | '0.3-json' | '0.3-proto';

export function formNameOf({ binding, version }: Dialect): FormName {
  return version === '1.0' ? version : binding === 'jsonrpc' ? '0.3-json' : '0.3-proto';
}

/** Writes the model in one data model, with no regard to routes, envelopes or frames. */
export interface FormWriter {
  /** JSON-RPC's `params`, or the whole protobuf request. Refuses what the form cannot express. */
  request(request: A2aRequest, losses: Losses): JsonObject;
  /** JSON-RPC's `result`, or the whole protobuf response. Never refuses, since the agent has already acted. */
  result(reply: A2aReply, operation: Operation, losses: Losses): unknown;
}

/** Whether the operation answers with a choice of task, message or update, which protobuf wraps. */
export function hasPayload(operation: Operation): boolean {
  return operation === 'SendMessage' || operation === 'SendStreamingMessage' || operation === 'SubscribeToTask';
}
