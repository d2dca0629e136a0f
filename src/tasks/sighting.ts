import type { AgentEvent } from '../model/agent-event.js';
import type { Dialect } from '../model/call.js';
import type { TraceRef } from '../model/call-report.js';
import type { Caller } from '../model/caller.js';
import type { TaskState } from '../model/task-state.js';
import type { Via } from './types.js';

/** The call, webhook or follow-up through which something was seen. */
export interface Witness {
  readonly via: Via;
  /** When its request was sent. Nothing that it reports is older. */
  readonly askedAt: number;
  readonly sends?: boolean;
  /** Who gets the ids that have no owner yet. */
  readonly claimant?: Pick<Caller, 'id' | 'name'>;
  /** Ids that belong to anyone but this caller are a conflict. */
  readonly mustOwn?: string;
  /** The context that it reports is checked against `mustOwn` even when nobody is to own it. */
  readonly checksContext?: boolean;
  /** Callers may pick the id of the task that it reports. */
  readonly pickable?: true;
  readonly client?: string;
  readonly replica?: string;
  readonly tenant?: string;
  readonly dialect?: Dialect;
  readonly askable?: boolean;
  readonly trace?: TraceRef;
}

/**
 * `snapshot` is the task as it stands, `update` and `output` are news that the agent volunteers, `mention` names an id
 * and proves nothing about it, and `presence` is a stream that is still open.
 */
export type SightingKind = 'snapshot' | 'update' | 'output' | 'mention' | 'presence';

export interface Sighting {
  readonly witness: Witness;
  readonly kind: SightingKind;
  readonly at: number;
  readonly taskId?: string;
  readonly contextId?: string;
  readonly state?: TaskState;
  readonly statusAt?: number;
  readonly outputSize?: number;
  /** The state that the same witness reported before. */
  readonly previous?: TaskState;
  /** The witness is the send that started the task. */
  readonly starts?: boolean;
  /** The witness is a send that found the task waiting or finished at this turn. */
  readonly answers?: number;
  /** The agent's last word on that send. */
  readonly conclusive?: boolean;
  readonly mark: string;
}

export function kindOf({ kind }: AgentEvent): SightingKind {
  if (kind === 'task') return 'snapshot';
  if (kind === 'status') return 'update';
  return kind === 'artifact' ? 'output' : 'mention';
}

const PROCESS_MARK = Math.random().toString(36).slice(2, 8);
let marks = 0;

/** Unique among the few writes that any one task sees. */
export function newMark(): string {
  marks = (marks + 1) % 2 ** 30;
  return PROCESS_MARK + marks.toString(36);
}
