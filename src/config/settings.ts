import type { z } from 'zod';
import type { configSchema } from './schema.js';

export type { ClientSettings, GrantKind, GrantSettings } from './schemas/oauth.js';

type Parsed = z.output<typeof configSchema>;

/** Plain JSON: durations in milliseconds, sizes in bytes, file paths absolute, `defaults` merged in. */
export type Settings = Omit<Parsed, '$schema' | 'defaults' | 'agents' | 'consumers'> & {
  agents: Record<string, AgentSettings>;
  consumers: Record<string, ConsumerSettings>;
  /** The folder at which `include` starts, and the main file, which it never matches. */
  includeFrom?: { folder: string; file?: string };
  /** What teams' agents inherit of `defaults`, not yet parsed. */
  sourceDefaults: Record<string, unknown>;
  /** What is amiss and does not stop the config from being served, one line each. */
  warnings: readonly string[];
  /** Set for `--agent`, which has no file in which to name callers. */
  fromFlags?: boolean;
};
/** No file can set `allowLoopback`: it comes from `--agent` on a loopback listener. */
export type AgentSettings = NonNullable<Parsed['agents']>[string] & {
  name: string;
  push: { allowLoopback?: boolean };
  /** Unset for an agent of the main file. */
  source?: AgentSource;
};
/** `source` is the id of the included file that holds it. */
export type ConsumerSettings = Parsed['consumers'][string] & { source?: string };
export type IssuerSettings = Parsed['issuers'][string];
export type KubernetesSettings = NonNullable<Parsed['discovery']['kubernetes']>;
export type StoreSettings = Parsed['store'];

/** Where a team wrote an agent. */
export interface AgentSource {
  /** An included file's path, or the like for a Service. */
  readonly id: string;
  readonly kind: 'file' | 'service';
  /** Whether a Service may have pods that this gateway has not heard of. */
  readonly isStale?: () => boolean;
  /** The hosts that a file's agent may reach. Unset: any. */
  readonly hosts?: readonly string[];
  /** The ports of the gateway's listeners, at which the agent may not be. */
  readonly ports?: readonly number[];
}

/** One version of a source. It is run again whenever the main file changes, and may throw. */
export type Compile = (main: Settings) => SourceContent;

/** The form that every source compiles to. */
export interface SourceContent {
  readonly agents: Record<string, AgentSettings>;
  /** In a source with mistakes, those that it still clearly states. */
  readonly consumers: Record<string, ConsumerSettings>;
  /** One line each. With any, this version is not served. */
  readonly problems: readonly string[];
  readonly warnings: readonly string[];
}
