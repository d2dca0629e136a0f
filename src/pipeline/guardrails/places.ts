import { writeJson } from '../../a2a/json/raw/write.js';
import type { A2aReply, A2aRequest, Artifact, Message, Part, Task, TaskStatus } from '../../a2a/translate/model.js';

/** Is shown each place of a message that can hold text, and returns what is to be there. */
export interface PlaceVisitor {
  /** Lists with the same `group` are text that a client would join. */
  parts(parts: readonly Part[], group: string): readonly Part[];
  text(text: string | undefined, field: string): string | undefined;
  texts(texts: readonly string[] | undefined, field: string): readonly string[] | undefined;
  /** `isObject`: no other value may take its place. */
  data(data: unknown, field: string, isObject: boolean): unknown;
  /** Ids and push configs, which cannot be changed. */
  fixed(...values: (string | undefined)[]): void;
}

export type Places<Subject> = (subject: Subject, visit: PlaceVisitor) => Subject;

/** The caller's push config is not shown: it holds the caller's own credential, which has a purpose there. */
export const placesOfRequest: Places<A2aRequest> = (request, visit) => {
  if ('message' in request.params) {
    const { params } = request;
    const sent = message(params.message, 'message', 'message', visit);
    visit.fixed(...(params.configuration?.acceptedOutputModes ?? []));
    const metadata = visit.data(params.metadata, 'metadata', true);
    return { ...request, params: { ...params, message: sent, metadata } } as A2aRequest;
  }
  if (request.operation !== 'CancelTask') return request;
  return { ...request, params: { ...request.params, metadata: visit.data(request.params.metadata, 'metadata', true) } };
};

export const placesOfReply: Places<A2aReply> = (reply, visit) => {
  const { statusUpdate, artifactUpdate, taskPage, pushConfig, pushConfigs, card, error } = reply;
  if (reply.task) return { task: task(reply.task, 'task', visit) };
  if (reply.message) return { message: message(reply.message, 'message', 'event', visit) };
  if (statusUpdate) {
    visit.fixed(statusUpdate.taskId, statusUpdate.contextId);
    const shown = status(statusUpdate.status, 'status', 'event', visit);
    const metadata = visit.data(statusUpdate.metadata, 'metadata', true);
    return { statusUpdate: { ...statusUpdate, status: shown, metadata } };
  }
  if (artifactUpdate) {
    visit.fixed(artifactUpdate.taskId, artifactUpdate.contextId);
    const shown = artifact(artifactUpdate.artifact, 'artifact', 'event', visit);
    const metadata = visit.data(artifactUpdate.metadata, 'metadata', true);
    return { artifactUpdate: { ...artifactUpdate, artifact: shown, metadata } };
  }
  if (taskPage) {
    visit.fixed(taskPage.nextPageToken);
    return { taskPage: { ...taskPage, tasks: taskPage.tasks.map((it, n) => task(it, `tasks[${n}]`, visit)) } };
  }
  if (card) return { card: (visit.data(card, 'card', true) ?? {}) as typeof card };
  if (error) {
    const text = visit.text(error.message, 'error.message') ?? 'A guardrail removed the text of this error.';
    return { error: { ...error, message: text, data: visit.data(error.data, 'error.data', false) } };
  }
  visit.fixed(pushConfigs?.nextPageToken);
  for (const { id, url, token, authentication } of pushConfigs?.configs ?? (pushConfig ? [pushConfig] : [])) {
    visit.fixed(id, url, token, authentication?.scheme, authentication?.credentials);
    visit.fixed(...(authentication?.otherSchemes ?? []));
  }
  return reply;
};

export const placesOfSeams: Places<readonly string[]> = (texts, visit) =>
  texts.map((text, n) => visit.text(text, `joined[${n}]`) ?? '');

function task(source: Task, field: string, visit: PlaceVisitor): Task {
  visit.fixed(source.id, source.contextId);
  const artifacts = source.artifacts?.map((it, n) => artifact(it, `${field}.artifacts[${n}]`, field, visit));
  // An agent that streams its answer in status messages leaves it in the history, one piece after another, and its
  // next turn may go on where one stopped.
  let turn = 0;
  const history = source.history?.map((it, n) => {
    const group = it.role === 'ROLE_USER' ? `${field} user ${turn++}` : `${field} agent`;
    return message(it, `${field}.history[${n}]`, group, visit);
  });
  // Shown twice, a message would be joined to itself, and its second copy would keep the end of a secret.
  const shown = repeatsStatus(source)
    ? { ...source.status, message: history?.at(-1) }
    : status(source.status, `${field}.status`, `${field} agent`, visit);
  const metadata = visit.data(source.metadata, `${field}.metadata`, true);
  return { ...source, artifacts, history, status: shown, metadata };
}

/** Whether the history ends with the status message, as the JavaScript SDK has it. */
export function repeatsStatus({ history, status: { message } }: Task): boolean {
  const last = history?.at(-1);
  if (!last || !message || last.role === 'ROLE_USER' || last.messageId !== message.messageId) return false;
  return last === message || writeJson(last).equals(writeJson(message));
}

function status(source: TaskStatus, field: string, group: string, visit: PlaceVisitor): TaskStatus {
  return { ...source, message: source.message && message(source.message, `${field}.message`, group, visit) };
}

function message(source: Message, field: string, group: string, visit: PlaceVisitor): Message {
  visit.fixed(source.messageId, source.taskId, source.contextId);
  for (const id of source.referenceTaskIds ?? []) visit.fixed(id);
  return {
    ...source,
    parts: visit.parts(source.parts, group),
    metadata: visit.data(source.metadata, `${field}.metadata`, true),
    extensions: visit.texts(source.extensions, `${field}.extensions`),
  };
}

function artifact(source: Artifact, field: string, group: string, visit: PlaceVisitor): Artifact {
  visit.fixed(source.artifactId);
  return {
    ...source,
    parts: visit.parts(source.parts, group),
    name: visit.text(source.name, `${field}.name`),
    description: visit.text(source.description, `${field}.description`),
    metadata: visit.data(source.metadata, `${field}.metadata`, true),
    extensions: visit.texts(source.extensions, `${field}.extensions`),
  };
}

/** Every `data` and `metadata` of a message. */
export function userDataOf<Subject>(subject: Subject, places: Places<Subject>): unknown[] {
  const values: unknown[] = [];
  places(subject, {
    parts(parts) {
      for (const { data, metadata } of parts) if (data ?? metadata) values.push(data, metadata);
      return parts;
    },
    data: (data) => values.push(data),
    text: () => undefined,
    texts: () => undefined,
    fixed() {},
  });
  return values;
}
