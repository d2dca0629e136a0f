import type { AgentEvent } from '../model/agent-event.js';
import type { Dialect } from '../model/call.js';
import type { TraceRef } from '../model/call-report.js';
import type { Caller } from '../model/caller.js';
import type { Position } from '../model/lineage.js';
import type { TaskScope } from '../model/task-scope.js';
import type { TaskState } from '../model/task-state.js';
import type { TaskAddress } from './address.js';
import type { Via } from './lifecycle/records.js';

export type { TaskAddress };

/** Fetches tasks and reports them to the ledger, as far as it can. */
export type Refresh = (tasks: readonly TaskAddress[]) => Promise<void>;

/** Rejects when the agent could not be reached. */
export type PollAgent = (
  agent: string,
  task: TaskAddress,
  decoding?: { recordContent: true },
) => Promise<AgentEvent | 'gone' | 'cannot_ask'>;

/** Where an event came from that is no reply to a call on its task: a webhook, or a list. */
export interface EventOrigin {
  readonly replica?: string;
  readonly trace?: TraceRef;
  /** Set for the reply to an operator's cancel. */
  readonly via?: 'call';
  /** When the request that fetched it was sent. Unset for a webhook. */
  readonly requestedAt?: number;
  /** The call that registered the webhook, as the push relay stores it. A notification can overtake its reply. */
  readonly call?: {
    readonly caller?: Caller;
    readonly hasOwnership: boolean;
    /** The stored name of `pollable`. */
    readonly askable: boolean;
    readonly dialect: Dialect;
    readonly tenant?: string;
    readonly scope?: TaskScope;
    readonly release?: string;
    /** Set when the call was a send that started the task. */
    readonly sentAt?: number;
    readonly position?: Position;
  };
}

/** A task on a page of a list, with what the ledger knows of it. */
export interface ListEntry extends TaskAddress {
  readonly contextId?: string;
  readonly state: TaskState;
  readonly statusAt?: number;
  /** For a page that ends with this task. */
  readonly nextPageToken: string;
}

export interface TaskList {
  readonly tasks: readonly ListEntry[];
  /** Empty on the last page. */
  readonly nextPageToken: string;
  readonly totalSize: number;
}

export interface TaskFilter {
  readonly agent?: string;
  readonly state?: TaskState;
  /** A caller's name. */
  readonly caller?: string;
  /** That caller's stored id, which makes the search an index lookup instead of a scan. */
  readonly callerId?: string;
  /** Only tasks with no caller's name. */
  readonly anonymous?: boolean;
  readonly contextId?: string;
  readonly open?: boolean;
  readonly stuck?: boolean;
  readonly unobserved?: boolean;
  readonly abandoned?: boolean;
  /** Only tasks whose status is this recent. */
  readonly since?: number;
  /** A whole task id, or words from what the operator sees of a task. */
  readonly search?: string;
}

/** One agent's tasks as the operator counts them. Each count is the size of a list that a `TaskFilter` selects. */
export interface TaskOverview {
  /** By the state last seen, the unobserved included. */
  readonly open: Partial<Record<TaskState, number>>;
  readonly waiting: number;
  readonly stuck: number;
  readonly unobserved: number;
  /** Since the time that was asked for. */
  readonly failed: number;
  readonly completed: number;
}

export interface OpenTasks {
  /** By replica id. */
  readonly byReplica: ReadonlyMap<string, number>;
  readonly byRelease: ReadonlyMap<string, number>;
  /** There were too many to read them all. */
  readonly isPartial: boolean;
}

export type Endings = Record<'completed' | 'failed' | 'canceled' | 'rejected' | 'abandoned', number>;

/** A task as the operator sees it. Times are epoch milliseconds. */
export interface TaskSummary {
  readonly agent: string;
  readonly id: string;
  readonly contextId?: string;
  readonly state: TaskState;
  /** The caller's name. Unset when the task is anonymous or has no owner. */
  readonly owner?: string;
  readonly replica?: string;
  /** The release on which it began. */
  readonly release?: string;
  readonly startedAt: number;
  /** When it entered `state`. */
  readonly changedAt: number;
  readonly finishedAt?: number;
  readonly stuck: boolean;
  readonly unobserved: boolean;
  readonly abandoned: boolean;
  /** A blocking send whose task the agent has not named yet. Its id is the gateway's own. */
  readonly unnamed?: true;
}

export interface TimelineEntry {
  readonly state: TaskState;
  readonly at: number;
  /** Unset on the last entry. */
  readonly durationMs?: number;
  /** `implied` is work that the agent did not report, while a caller waited for its reply. */
  readonly via: Via | 'implied';
  readonly traceId?: string;
}

/** Why a task failed or was rejected, in the agent's words, or else why that is not known. */
export interface FailureReason {
  readonly reason?: string;
  readonly noReason?: string;
}

export interface TaskUsage {
  readonly inputTokens: number;
  readonly outputTokens: number;
}

export interface TaskDetail extends TaskSummary, FailureReason {
  readonly timeline: readonly TimelineEntry[];
  /** Entries dropped from the middle of a long timeline. */
  readonly omittedSteps: number;
  /** The trace that started the task comes first. */
  readonly traceIds: readonly string[];
  readonly origin?: TraceRef;
  /** Unset when the agent has reported none. */
  readonly usage?: TaskUsage;
  /** The name and team of the caller at the root of its tree. */
  readonly rootCaller?: string;
  readonly team?: string;
}

export interface TaskPage {
  readonly tasks: readonly TaskSummary[];
  /** The cursor of the next page. A filter that scans can give a short or empty page that still has one. */
  readonly next?: string;
}
