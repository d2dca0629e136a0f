/** An included file or a Service, as the operator sees it. */
export interface SourceStatus {
  readonly id: string;
  /** The agents that are served from it. */
  readonly agents: readonly string[];
  readonly consumers: number;
  /** That of its first agent to name one. */
  readonly maintainer?: string;
  readonly problems: readonly string[];
  readonly warnings: readonly string[];
  /** In epoch milliseconds. */
  readonly brokenSince?: number;
}

/** An included file's consumers are named `PREFIX/NAME`. */
export function consumerPrefix(sourceId: string): string {
  return sourceId.replace(/\.(ya?ml|json)$/, '');
}
