type LogMethod = (fields: Record<string, unknown>, message: string) => void;

export interface Logger {
  debug: LogMethod;
  info: LogMethod;
  warn: LogMethod;
  error: LogMethod;
}

/** For commands that report problems in their own output. */
export const SILENT: Logger = { debug() {}, info() {}, warn() {}, error() {} };

export function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  // A failed connection to a name with several addresses is an AggregateError with no message.
  return error.message || (error as { code?: string }).code || error.name;
}

/** Runs work that nobody waits for. A failure is logged and gives undefined, so it cannot end the process. */
export async function runLogged<Result>(log: Logger, what: string, work: () => Result | Promise<Result>) {
  try {
    return await work();
  } catch (error) {
    log.error({ error: messageOf(error) }, `${what} failed; please report this`);
    return undefined;
  }
}
