import { Refusal } from '../../model/refusal.js';

/** What a translation can leave out. docs/reference/translation.md says when. */
type Loss =
  | 'unknown_field'
  | 'unknown_event'
  | 'event_after_final'
  | 'part_metadata'
  | 'filename'
  | 'media_type'
  | 'data_shape'
  | 'reference_task_ids'
  | 'request_metadata'
  | 'auth_schemes'
  | 'timestamp'
  | 'page_size'
  | 'task_snapshot'
  | 'card_field'
  | 'protobuf_value'
  | 'error_details';

const MAX_NAMED_FIELDS = 32;

/** Collects what was left out while messages were read into the model or written from it. */
export class Losses {
  readonly counts = new Map<Loss, number>();
  /** The first of the fields that the model has no place for, such as `Message.priority`. */
  readonly unknownFields: string[] = [];

  add(loss: Loss): void {
    this.counts.set(loss, (this.counts.get(loss) ?? 0) + 1);
  }

  unknown(type: string, key: string): void {
    this.add('unknown_field');
    if (this.unknownFields.length < MAX_NAMED_FIELDS) this.unknownFields.push(`${type}.${key.slice(0, 64)}`);
  }
}

/** For a request that would mean something else without what the agent's dialect cannot express. */
export function inexpressible(message: string): Refusal {
  return new Refusal('UNSUPPORTED_OPERATION', message);
}
