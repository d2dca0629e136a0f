/** A problem, and what the operator can do about it. */
export interface Advice {
  readonly message: string;
  readonly remedy: string;
}

/** Why a card was not accepted. Callers may see `summary` and `remedy`, so only the detail names an address. */
export class CardError extends Error implements Advice {
  constructor(
    readonly summary: string,
    readonly remedy: string,
    detail?: string,
  ) {
    super(detail ? `${summary} (${detail}).` : `${summary}.`);
  }
}

/** A failure to get any answer from an agent, in words that an operator can act on. */
export function explainUnreachable(failure: string): { cause: string; remedy: string } {
  const cause = failure.trim();
  if (/\b(https?|no)_proxy\b/i.test(cause)) {
    return { cause, remedy: "Check the proxy and its variables, or remove the agent's `proxy: true`." };
  }
  if (/wrong version number|packet length too long/.test(cause)) {
    return { cause: 'it does not speak TLS', remedy: 'Write `url` with http://, or name its TLS port.' };
  }
  if (/certificate|\bssl\b|\btls\b/i.test(cause)) {
    return { cause, remedy: "Check the scheme and host in `url`, and name the agent's CA in `tls.ca`." };
  }
  if (cause.startsWith('no answer')) {
    return { cause, remedy: "See the agent's own log, and check that `url` names the port on which it serves HTTP." };
  }
  return { cause, remedy: 'Start the agent, or correct its `url`.' };
}

/** Starts the problem of a replica that has no usable card. */
export const NO_CARD = 'no usable card: ';

/** Why a replica counts as down, and what to do. The console and doctor say the same. */
export function replicaAdvice(url: string, problem: string): Advice {
  if (problem.startsWith('health.path')) {
    const remedy = "See the agent's own log, or correct `health.path`.";
    return { message: `${url} is not healthy (${problem}).`, remedy };
  }
  if (problem.startsWith(NO_CARD)) {
    const remedy = 'Run `a2a-gateway doctor`. Check `url`, or name the card in `card.url` or `card.file`.';
    return { message: `${url} has ${problem}`, remedy };
  }
  if (problem.startsWith('calls ')) {
    return {
      message: `${url} takes connections, but its ${problem}.`,
      remedy: "See its failed calls, and the agent's own log.",
    };
  }
  const { cause, remedy } = explainUnreachable(problem);
  return { message: `${url} cannot be reached (${cause}).`, remedy };
}
