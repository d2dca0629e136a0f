import type { Caller } from './caller.js';

/** The caller at the root of a tree, to whom all its work is charged. Empty for an anonymous one. */
export type RootCaller = Partial<Pick<Caller, 'id' | 'name' | 'team'>>;

/** A send above another. Its `node` is the id of the send that started its task, since the task's own may come later or never. */
export type Ancestor = readonly [agent: string, node: string];

/** Where a send, or the task that it started, stands in its tree. */
export interface Position {
  readonly node: string;
  /** From the root down to the parent. Empty for a root. */
  readonly ancestors: readonly Ancestor[];
  readonly root: RootCaller;
}

export interface TaskLineage extends Position {
  /** The latest sends that continued the task. Like the first, each links children to it while it is open. */
  readonly laterSends?: readonly string[];
  /** The task is in the index of trees. A root that ended with no child need not be. */
  readonly isIndexed?: boolean;
}

/** A tree is named after its root's node. */
export function treeOf({ ancestors, node }: Position): string {
  return ancestors[0]?.[1] ?? node;
}
