import type { z } from 'zod';
import type { configSchema } from './schema.js';

export type { ClientSettings, GrantKind, GrantSettings } from './oauth-schema.js';

type Parsed = z.output<typeof configSchema>;

/** Plain JSON: durations in milliseconds, sizes in bytes, file paths absolute, `defaults` merged in. */
export type Settings = Omit<Parsed, '$schema' | 'defaults' | 'agents'> & {
  agents: Record<string, AgentSettings>;
  /** What is amiss and does not stop the config from being served, one line each. */
  warnings: readonly string[];
  /** Set for `--agent`, which has no file in which to name callers. */
  fromFlags?: boolean;
};
/** No file can set `allowLoopback`: it comes from `--agent` on a loopback listener. */
export type AgentSettings = Parsed['agents'][string] & { name: string; push: { allowLoopback?: boolean } };
export type ConsumerSettings = Parsed['consumers'][string];
export type IssuerSettings = Parsed['issuers'][string];
export type StoreSettings = Parsed['store'];
