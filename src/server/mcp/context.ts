import type { VerifiedCredential } from '../../auth/credential.js';
import type { Caller } from '../../model/caller.js';
import type { KeyValueStore } from '../../model/key-value-store.js';
import type { CallHistory } from '../../pipeline/call-stats.js';
import type { RequestContext, Services } from '../../pipeline/context.js';
import type { Downstream } from '../../pipeline/downstream.js';
import type { Snapshot } from '../../registry/snapshot.js';
import type { Share } from '../../shares/shares.js';
import type { Telemetry } from '../../telemetry/telemetry.js';
import type { Slab } from '../../util/slab.js';

/** What the MCP endpoint needs of the gateway. */
export interface McpDeps {
  readonly services: Services & {
    readonly telemetry: Telemetry;
    readonly history: CallHistory;
    readonly keyValues: KeyValueStore;
  };
  /** The requests that a shutdown waits for, and then aborts. */
  readonly open: Slab<Downstream>;
  current(): Snapshot;
  isClosing(): boolean;
}

/** One authenticated request to the MCP endpoint. */
export interface McpContext extends Pick<RequestContext, 'info' | 'head' | 'downstream'> {
  readonly deps: McpDeps;
  /** The strongest first. Empty for an anonymous caller. */
  readonly credentials: readonly VerifiedCredential[];
  readonly caller: Caller | undefined;
  readonly share: Share;
}
