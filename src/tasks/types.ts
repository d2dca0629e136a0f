import type { AgentSettings } from '../config/settings.js';
import type { AgentEvent } from '../model/agent-event.js';
import type { Awaitable } from '../model/awaitable.js';
import type { Dialect } from '../model/call.js';
import type { TraceRef } from '../model/call-report.js';
import type { Caller } from '../model/caller.js';
import type { TaskState } from '../model/task-state.js';

export interface TaskAgent {
  readonly name: string;
  readonly settings: AgentSettings;
  readonly hasOwnership: boolean;
  /** Its card may be that of an agent whose callers pick task ids. */
  readonly takesPickedTaskIds?: boolean;
}

/** Where a call is about to go. */
export interface Route {
  readonly replica: string;
  readonly trace?: TraceRef;
  /** False when the call forwards the caller's credential, so that the gateway could not ask about its task alone. */
  readonly askable: boolean;
}

/** One call's dealings with the ledger. */
export interface Visit {
  /** The replica that holds the call's task or context. */
  readonly replica?: string;
  /** The span that started the call's task. */
  readonly origin?: TraceRef;
  /** The agent's own "task not found" must be replaced, or its wording would tell a missing task from someone else's. */
  readonly masksNotFound: boolean;
  /** The call is a list that is forwarded to an agent which may have owners, so its reply must be read. */
  readonly filtersList: boolean;
  /** For each task in a forwarded list, whether it is someone else's. Throws STORE_UNAVAILABLE. */
  findHidden(tasks: readonly AgentEvent[]): Promise<boolean[]>;
  /**
   * Before forwarding, and again on failover: claims the ids that the caller picked and reserves a task slot.
   * Throws TASK_NOT_FOUND, TOO_MANY_OPEN_TASKS or STORE_UNAVAILABLE.
   */
  claim(route: Route): Awaitable<void>;
  /** A promise means that the event's bytes must wait. Throws OWNER_CONFLICT, but never because the store is down. */
  observe(event: AgentEvent): Awaitable<void>;
  close(): void;
}

/** What it takes to ask an agent about one task. */
export interface TaskAddress {
  readonly id: string;
  readonly replica?: string;
  readonly dialect: Dialect;
  readonly tenant?: string;
}

/** On whose behalf an agent was asked. `askable` means that it was shown no credential of the caller's. */
export interface Asker {
  readonly caller?: Pick<Caller, 'id'>;
  readonly askable?: boolean;
}

/** Fetches tasks and reports them to the ledger, as far as it can. */
export type Refresh = (tasks: readonly TaskAddress[]) => Promise<void>;

/** Rejects when the agent could not be reached. */
export type AskAgent = (agent: string, task: TaskAddress) => Promise<AgentEvent | 'gone' | 'cannot_ask'>;

/** How an event came to be seen outside a call on its task: in a webhook, or fetched for a list. */
export interface Hearsay {
  readonly replica?: string;
  readonly trace?: TraceRef;
  /** When the request that fetched it was sent. Unset: the agent volunteered it. */
  readonly askedAt?: number;
  /** The call that set up a webhook. A notification can overtake its reply, and so be the first sight of a task. */
  readonly call?: {
    readonly caller?: Caller;
    readonly hasOwnership: boolean;
    readonly askable: boolean;
    readonly dialect: Dialect;
    readonly tenant?: string;
    /** Set when the call was a send that started the task. */
    readonly sentAt?: number;
  };
}

export interface TaskList {
  readonly tasks: readonly TaskAddress[];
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
  readonly contextId?: string;
  readonly stuck?: boolean;
  /** A whole task id, or part of one. */
  readonly search?: string;
}

/** A task as the operator sees it. Times are epoch milliseconds. */
export interface TaskSummary {
  readonly agent: string;
  readonly id: string;
  readonly contextId?: string;
  readonly state: TaskState;
  /** The caller's name. Unset when the task is anonymous or has no owner. */
  readonly owner?: string;
  readonly replica?: string;
  readonly startedAt: number;
  /** When it entered `state`. */
  readonly changedAt: number;
  readonly finishedAt?: number;
  readonly stuck: boolean;
  readonly unobserved: boolean;
  readonly abandoned: boolean;
}

export type Via = 'call' | 'list' | 'webhook' | 'follow_up';

export interface TimelineStep {
  readonly state: TaskState;
  readonly at: number;
  /** Unset on the last step. */
  readonly durationMs?: number;
  /** `implied` is work that the agent did not report, while a caller waited for its reply. */
  readonly via: Via | 'implied';
  readonly traceId?: string;
}

export interface TaskDetail extends TaskSummary {
  readonly timeline: readonly TimelineStep[];
  /** Steps dropped from the middle of a long timeline. */
  readonly omittedSteps: number;
  /** The trace that started the task comes first. */
  readonly traceIds: readonly string[];
  readonly origin?: TraceRef;
}

export interface TaskPage {
  readonly tasks: readonly TaskSummary[];
  /** The cursor of the next page. A filter that scans can give a short or empty page that still has one. */
  readonly next?: string;
}
