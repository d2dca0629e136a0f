import { asText, isObject } from '../../util/json.js';

/** A2A's own errors by their JSON-RPC codes, which is all that versions before 1.0 send. */
const REASONS_BY_CODE = new Map([
  [-32001, 'TASK_NOT_FOUND'],
  [-32002, 'TASK_NOT_CANCELABLE'],
  [-32003, 'PUSH_NOTIFICATION_NOT_SUPPORTED'],
  [-32004, 'UNSUPPORTED_OPERATION'],
  [-32005, 'CONTENT_TYPE_NOT_SUPPORTED'],
  [-32006, 'INVALID_AGENT_RESPONSE'],
  [-32007, 'EXTENDED_AGENT_CARD_NOT_CONFIGURED'],
  [-32008, 'EXTENSION_SUPPORT_REQUIRED'],
  [-32009, 'VERSION_NOT_SUPPORTED'],
]);

/** A2A's name for an error, the same in every binding. An HTTP status alone never gives one. */
export function errorReasonOf(code: number | undefined, details: readonly unknown[]): string | undefined {
  const info = details.filter(isObject).find(({ domain }) => domain === 'a2a-protocol.org');
  const stated = asText(info?.reason);
  return stated !== undefined && /^[A-Z][A-Z\d_]{1,62}$/.test(stated) ? stated : REASONS_BY_CODE.get(code ?? 0);
}
