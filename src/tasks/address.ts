import type { Dialect } from '../model/call.js';
import type { TaskScope } from '../model/task-scope.js';
import type { TaskRecord } from './lifecycle/records.js';

/** What a request of the gateway's own needs to reach a task as its owner did. */
export interface TaskAddress {
  readonly id: string;
  readonly replica?: string;
  readonly dialect: Dialect;
  readonly tenant?: string;
  readonly ownerName?: string;
  readonly scope?: TaskScope;
}

export function addressOf({ id, replica, tenant, ownerName, scope }: TaskRecord, dialect: Dialect): TaskAddress {
  return { id, replica, dialect, tenant, ownerName, scope };
}
