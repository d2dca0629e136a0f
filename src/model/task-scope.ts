/** What a call showed an agent beside its ids, and by which the agent may keep tasks apart. It holds no credential. */
export interface TaskScope {
  /** Repeated in every request of the gateway's own about the task. Names are in lower case. */
  readonly headers: Readonly<Record<string, string>>;
  /** A checksum of the call's other headers and parameters, which cannot be repeated. Unset when it had none. */
  readonly rest?: string;
}

export const VERSION_HEADER = 'a2a-version';

/** Whether a request in the scope `asked` shows the agent all that it was shown for the task. Unset is unknown. */
export function coversScope(asked: TaskScope | undefined, task: TaskScope | undefined): boolean {
  if (!asked || !task || (task.rest !== undefined && task.rest !== asked.rest)) return false;
  const names = Object.keys({ ...asked.headers, ...task.headers });
  return names.every((name) => name === VERSION_HEADER || asked.headers[name] === task.headers[name]);
}

/** 1.0 renamed the header that lists a call's extensions. */
export const EXTENSION_HEADERS = { modern: 'a2a-extensions', legacy: 'x-a2a-extensions' };
