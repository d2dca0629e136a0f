import type { Operation } from '../../model/call.js';

/** What users fill: a part's text or file, a google.protobuf.Struct, or a Value. */
export type ContentKind = 'text' | 'bytes' | 'struct' | 'value';

/** Where a message holds content, by field number. The SDK's codecs do not tell. */
export interface Layout {
  readonly [field: number]: Layout | ContentKind | undefined;
}

export function layoutsOf(operation: Operation, isLegacy: boolean): { request?: Layout; reply?: Layout } {
  const part: Layout = isLegacy
    ? { 1: 'text', 2: { 2: 'bytes' }, 3: { 1: 'struct' } }
    : { 1: 'text', 2: 'bytes', 4: 'value', 5: 'struct' };
  const message: Layout = { 5: part, 6: 'struct' };
  const artifact: Layout = isLegacy ? { 5: part, 6: 'struct' } : { 4: part, 5: 'struct' };
  const status: Layout = { 2: message };
  const task: Layout = { 3: status, 4: artifact, 5: message, 6: 'struct' };
  const event: Layout = {
    1: task,
    2: message,
    3: { 3: status, [isLegacy ? 5 : 4]: 'struct' },
    4: { 3: artifact, 6: 'struct' },
  };
  switch (operation) {
    case 'SendMessage':
    case 'SendStreamingMessage':
      return { request: isLegacy ? { 1: message, 3: 'struct' } : { 2: message, 4: 'struct' }, reply: event };
    case 'SubscribeToTask':
      return { reply: event };
    case 'GetTask':
      return { reply: task };
    case 'CancelTask':
      return { request: isLegacy ? undefined : { 3: 'struct' }, reply: task };
    case 'ListTasks':
      return { reply: { 1: task } };
    default:
      return {};
  }
}
