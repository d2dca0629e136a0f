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
