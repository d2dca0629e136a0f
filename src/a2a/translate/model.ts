import type { TaskState } from '../../model/task-state.js';
import type { JsonObject, RawJson } from '../../util/json.js';

// A2A 1.0 as ProtoJSON spells it. Every dialect is read into these types and written from them.

/** A `metadata` or `data` value: a `RawJson`, or a plain value. It is the user's, so it is carried as it came. */
export type UserData = unknown;

/** A long string stays raw. `textOf` reads either. */
export type LongText = string | RawJson;

export type Role = 'ROLE_UNSPECIFIED' | 'ROLE_USER' | 'ROLE_AGENT';

export type State =
  `TASK_STATE_${'UNSPECIFIED' | 'SUBMITTED' | 'WORKING' | 'COMPLETED' | 'FAILED' | 'CANCELED' | 'INPUT_REQUIRED' | 'REJECTED' | 'AUTH_REQUIRED'}`;

export function stateNamed(state: TaskState): State {
  return (state === 'unknown' ? 'TASK_STATE_UNSPECIFIED' : `TASK_STATE_${state.toUpperCase()}`) as State;
}

/** Exactly one of `text`, `raw`, `url` and `data` is set. */
export interface Part {
  readonly text?: LongText;
  /** In standard base64, with padding. */
  readonly raw?: LongText;
  readonly url?: LongText;
  readonly data?: UserData;
  readonly metadata?: UserData;
  readonly filename?: string;
  readonly mediaType?: string;
}

export interface Message {
  readonly messageId?: string;
  readonly contextId?: string;
  readonly taskId?: string;
  readonly role: Role;
  readonly parts: readonly Part[];
  readonly metadata?: UserData;
  readonly extensions?: readonly string[];
  readonly referenceTaskIds?: readonly string[];
}

export interface Artifact {
  readonly artifactId?: string;
  readonly name?: string;
  readonly description?: string;
  readonly parts: readonly Part[];
  readonly metadata?: UserData;
  readonly extensions?: readonly string[];
}

export interface TaskStatus {
  readonly state: State;
  readonly message?: Message;
  /** RFC 3339, in UTC. */
  readonly timestamp?: string;
}

export interface Task {
  readonly id: string;
  readonly contextId?: string;
  readonly status: TaskStatus;
  readonly artifacts?: readonly Artifact[];
  readonly history?: readonly Message[];
  readonly metadata?: UserData;
}

export interface StatusUpdate {
  readonly taskId: string;
  readonly contextId?: string;
  readonly status: TaskStatus;
  readonly metadata?: UserData;
  /** 0.3 only: the stream ends with this event. */
  readonly final?: boolean;
}

export interface ArtifactUpdate {
  readonly taskId: string;
  readonly contextId?: string;
  readonly artifact: Artifact;
  readonly append?: boolean;
  readonly lastChunk?: boolean;
  readonly metadata?: UserData;
}

export interface Authentication {
  readonly scheme?: string;
  /** 0.3 only: the schemes after the first. */
  readonly otherSchemes?: readonly string[];
  readonly credentials?: string;
}

export interface TaskPushConfig {
  readonly id?: string;
  readonly taskId?: string;
  readonly url?: string;
  readonly token?: string;
  readonly authentication?: Authentication;
}

export interface SendConfiguration {
  readonly acceptedOutputModes?: readonly string[];
  readonly taskPushNotificationConfig?: TaskPushConfig;
  readonly historyLength?: number;
  readonly returnImmediately?: boolean;
}

export interface SendParams {
  readonly message: Message;
  readonly configuration?: SendConfiguration;
  readonly metadata?: UserData;
}

export interface TaskParams {
  readonly id: string;
  /** On a get. */
  readonly historyLength?: number;
  /** On a cancel. */
  readonly metadata?: UserData;
}

export interface ListParams {
  readonly contextId?: string;
  readonly status?: State;
  readonly pageSize?: number;
  readonly pageToken?: string;
  readonly historyLength?: number;
  readonly statusTimestampAfter?: string;
  readonly includeArtifacts?: boolean;
}

export type A2aRequest = { readonly tenant?: string } & (
  | { readonly operation: 'SendMessage' | 'SendStreamingMessage'; readonly params: SendParams }
  | { readonly operation: 'GetTask' | 'CancelTask' | 'SubscribeToTask'; readonly params: TaskParams }
  | { readonly operation: 'ListTasks'; readonly params: ListParams }
  | {
      readonly operation: 'CreateTaskPushNotificationConfig';
      readonly params: TaskPushConfig & { readonly taskId: string };
    }
  | {
      readonly operation: 'GetTaskPushNotificationConfig' | 'DeleteTaskPushNotificationConfig';
      readonly params: { readonly taskId: string; readonly id: string };
    }
  | {
      readonly operation: 'ListTaskPushNotificationConfigs';
      readonly params: { readonly taskId: string; readonly pageSize?: number; readonly pageToken?: string };
    }
  | { readonly operation: 'GetExtendedAgentCard'; readonly params: Record<string, never> }
);

export interface TaskPage {
  readonly tasks: readonly Task[];
  readonly nextPageToken: string;
  readonly pageSize: number;
  readonly totalSize: number;
}

export interface A2aError {
  /** As JSON-RPC numbers it, whatever the binding. */
  readonly code: number;
  readonly message: string;
  /** 1.0's list of details, or whatever an older agent put in `data`. */
  readonly data?: UserData;
  /** The HTTP status of a failure that A2A has no code for, such as 401 or 429. */
  readonly status?: number;
}

/** A result, a stream's event or a notification. At most one member is set, and none after a deletion. */
export interface A2aReply {
  readonly task?: Task;
  readonly message?: Message;
  readonly statusUpdate?: StatusUpdate;
  readonly artifactUpdate?: ArtifactUpdate;
  readonly taskPage?: TaskPage;
  readonly pushConfig?: TaskPushConfig;
  readonly pushConfigs?: { readonly configs: readonly TaskPushConfig[]; readonly nextPageToken?: string };
  /** As the agent wrote it, since its signature covers that shape. */
  readonly card?: JsonObject;
  readonly error?: A2aError;
}
