import type { AgentEvent } from '../../model/agent-event.js';
import type { Dialect } from '../../model/call.js';
import type { TraceRef } from '../../model/call-report.js';
import type { Caller } from '../../model/caller.js';
import type { TaskLineage } from '../../model/lineage.js';
import type { TaskScope } from '../../model/task-scope.js';
import type { TaskState } from '../../model/task-state.js';
import type { Payer, UsageReport } from '../../model/usage.js';
import type { Via } from './records.js';

/** The call, webhook or follow-up through which something was seen. */
export interface ObservationSource {
  readonly via: Via;
  /** When its request was sent. Nothing that it reports is older. */
  readonly requestedAt: number;
  readonly isSend?: boolean;
  /** Who gets the ids that have no owner yet. */
  readonly newOwner?: Pick<Caller, 'id' | 'name'>;
  /** Ids that belong to anyone but this caller are a conflict. */
  readonly mustOwn?: string;
  /** The context that it reports is checked against `mustOwn` even when nobody is to own it. */
  readonly checksContext?: boolean;
  /** Callers may pick the id of the task that it reports. */
  readonly pickable?: true;
  readonly client?: string;
  readonly replica?: string;
  /** That replica's. */
  readonly release?: string;
  /** It names a task that exists. */
  readonly continuesTask?: boolean;
  readonly tenant?: string;
  readonly dialect?: Dialect;
  readonly pollable?: boolean;
  readonly callerId?: string;
  readonly scope?: TaskScope;
  readonly trace?: TraceRef;
  /** Set for a send. */
  readonly lineage?: {
    applyTo(old: TaskLineage | undefined, isTaskOpen: boolean): TaskLineage | undefined;
  };
}

/**
 * `snapshot` is a whole task, `update` a status event and `output` an artifact event. `mention` only names an id, and
 * `keepalive` says that a stream is still open.
 */
export type ObservationKind = 'snapshot' | 'update' | 'output' | 'mention' | 'keepalive';

export interface Observation {
  readonly source: ObservationSource;
  readonly kind: ObservationKind;
  readonly at: number;
  readonly taskId?: string;
  readonly contextId?: string;
  readonly state?: TaskState;
  readonly statusAt?: number;
  readonly outputSize?: number;
  readonly reason?: string;
  /** The agent did not say this. It follows from a blocking send that is still running. */
  readonly implied?: boolean;
  /** The state that the same source reported before, and its timestamp. */
  readonly previous?: TaskState;
  readonly previousStatusAt?: number;
  /** The source is the send that started the task. */
  readonly starts?: boolean;
  /** The source is a send that found the task waiting or finished, after this many transitions. */
  readonly answers?: number;
  /** The agent will say no more in reply to that send. */
  readonly conclusive?: boolean;
  readonly usage?: readonly UsageReport[];
  /** Who pays, unless the task's record says. */
  readonly payer?: Payer;
  /** It is the one reply to a call that is no stream. */
  readonly isWholeReply?: boolean;
  readonly writeId: string;
}

const KINDS: Partial<Record<string, ObservationKind>> = { task: 'snapshot', status: 'update', artifact: 'output' };

export function kindOf({ kind }: AgentEvent): ObservationKind {
  return KINDS[kind] ?? 'mention';
}

/** An event as it is seen now. */
export function observationOf(event: AgentEvent, source: ObservationSource): Observation {
  const { taskId, contextId, state, statusAt, outputSize, reason, usage } = event;
  const [kind, at] = [kindOf(event), Date.now()];
  return { source, kind, at, taskId, contextId, state, statusAt, outputSize, reason, usage, writeId: newWriteId() };
}

const PROCESS_ID = Math.random().toString(36).slice(2, 8);
let writes = 0;

/** Unique among the few writes that any one task sees. */
export function newWriteId(): string {
  writes = (writes + 1) % 2 ** 30;
  return PROCESS_ID + writes.toString(36);
}
