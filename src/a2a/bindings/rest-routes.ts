import type { Call, Dialect, Operation } from '../../model/call.js';
import { Refusal } from '../../model/refusal.js';
import { DIALECTS } from '../dialects.js';

export interface RestRoute {
  readonly operation: Operation;
  readonly dialect: Dialect;
  readonly tenant?: string;
  readonly taskId?: string;
  readonly pushConfigId?: string;
}

const TASK = 'tasks/(?<task>[^/]+)';
const CONFIGS = `${TASK}/pushNotificationConfigs`;

// Routes with a verb come first, because a task id may itself hold a colon.
const TEMPLATES: readonly (readonly [httpMethod: string, template: string, Operation])[] = [
  ['POST', 'message:send', 'SendMessage'],
  ['POST', 'message:stream', 'SendStreamingMessage'],
  ['POST', `${TASK}:cancel`, 'CancelTask'],
  ['POST', `${TASK}:subscribe`, 'SubscribeToTask'],
  ['GET', `${TASK}:subscribe`, 'SubscribeToTask'],
  ['GET', 'tasks', 'ListTasks'],
  ['GET', TASK, 'GetTask'],
  ['POST', CONFIGS, 'CreateTaskPushNotificationConfig'],
  ['GET', CONFIGS, 'ListTaskPushNotificationConfigs'],
  ['GET', `${CONFIGS}/(?<config>[^/]+)`, 'GetTaskPushNotificationConfig'],
  ['DELETE', `${CONFIGS}/(?<config>[^/]+)`, 'DeleteTaskPushNotificationConfig'],
  ['GET', '(?:extendedAgentCard|(?<=^/v1/)card)', 'GetExtendedAgentCard'],
];

const ROUTES = TEMPLATES.map(([httpMethod, template, operation]) => ({
  httpMethod,
  operation,
  pattern: new RegExp(`^(?:/(?<prefix>[^/]+))??/${template}$`),
}));

/** Task ids that a server which decodes before it routes would take for part of another route. */
const ROUTE_LIKE_ID = /^(?:tasks|extendedAgentCard)$|:(?:cancel|subscribe|send|stream)$/i;

/** `path` is what follows the HTTP+JSON base, still percent-encoded. */
export function matchRestRoute(httpMethod: string, path: string): RestRoute | undefined {
  for (const route of ROUTES) {
    const found = route.httpMethod === httpMethod ? route.pattern.exec(path)?.groups : undefined;
    if (!found) continue;
    const [prefix, taskId, pushConfigId] = [found.prefix, found.task, found.config].map(
      (segment) => segment && decodeSegment(segment),
    );
    if (taskId && ROUTE_LIKE_ID.test(taskId)) throw ambiguousPath();
    const legacy = prefix === 'v1';
    const dialect = DIALECTS.rest[legacy ? '0.3' : '1.0'];
    return { operation: route.operation, dialect, tenant: legacy ? undefined : prefix, taskId, pushConfigId };
  }
  return undefined;
}

/** Enough to answer a request that was not decoded. */
export function guessRestCall(httpMethod: string, path: string): Call {
  const route = ROUTES.find((candidate) => candidate.httpMethod === httpMethod && candidate.pattern.test(path));
  return { method: route?.operation ?? '_OTHER', dialect: DIALECTS.rest[path.startsWith('/v1/') ? '0.3' : '1.0'] };
}

/** Decodes one path segment, and refuses any that servers would split or resolve in different ways. */
export function decodeSegment(segment: string): string {
  let decoded: string;
  try {
    decoded = decodeURIComponent(segment);
  } catch {
    throw ambiguousPath();
  }
  if (/^\.{1,2}\s*$|[/\\;?#\p{Cc}]|%[\da-f]{2}/iu.test(decoded)) throw ambiguousPath();
  return decoded;
}

function ambiguousPath(): Refusal {
  return new Refusal(
    'INVALID_REQUEST',
    'The path can be read in more than one way. Remove dot segments, encoded separators and double encoding.',
  );
}

const A2A_PATH = new RegExp(
  [
    // Agno also serves `/message/send`, and `/tasks:get` and `/tasks:cancel` with the id in the body.
    '/message[:/](?:send|stream)/*$',
    '/tasks:[^/]*/*$',
    '/tasks/+[^/]+/+(?:cancel|(?:re)?subscribe)/*$',
    '/tasks/+pushNotification(?:Config)?/',
    '/tasks(?:/+[^/]+(?:/+pushNotificationConfigs(?:/.*)?)?)?/*$',
    '/(?:extendedAgentCard|authenticatedExtendedCard|v1/+card)/*$',
    '/\\.well-known/(?:.*/)?agent(?:-card)?\\.json/*$',
    'A2AService/',
  ].join('|'),
  'i',
);

/** Whether a decoded path, under any base, might be an A2A operation or a card. */
export function isA2aPath(path: string): boolean {
  return A2A_PATH.test(path);
}
