import type { IncomingMessage } from 'node:http';
import type { Readable } from 'node:stream';
import type { AgentCards } from '../cards/agent-cards.js';
import type { AgentSettings, Settings } from '../config/settings.js';
import type { Caller, CallerSelector } from '../model/caller.js';
import type { Delivery } from '../model/delivery.js';
import type { DeclaredSecurity } from '../model/security.js';
import type { SourceStatus } from '../model/source-status.js';
import type { Shares } from '../shares/shares.js';
import type { Ledger } from '../tasks/ledger.js';
import type { PollAgent } from '../tasks/types.js';
import type { UsageMeter } from '../usage/meter.js';
import type { Logger } from '../util/logger.js';
import type { History } from './history/history.js';
import type { AuditLog } from './operator/audit.js';
import type { Overrides } from './operator/overrides.js';

// The parts of an agent's runtime that are shown. They are declared here because admin may not import their folders.

interface AdminReplica {
  readonly id: string;
  readonly name: string;
  readonly url: string;
  readonly release?: string;
  readonly weight: number;
  readonly isDraining: boolean;
  readonly isNotReady?: boolean;
  readonly healthy: boolean;
  readonly busy: number;
  readonly problem?: string;
}

interface AdminAuthenticator {
  readonly summary: string;
  readonly problem?: string;
  readonly warnings: readonly string[];
  readonly hasOwnership: boolean;
  readonly isPublic: boolean;
}

export interface AdminAgent {
  readonly settings: AgentSettings;
  readonly cards: AgentCards;
  readonly upstream: { readonly replicas: readonly AdminReplica[] };
  authenticatorFor(security: DeclaredSecurity): AdminAuthenticator;
}

/** Everything that the admin listener reads and acts on. */
export interface AdminSources {
  settings(): Settings;
  isReady(): boolean;
  scrape(accept?: string): Promise<{ contentType: string; body: string | Readable }>;
  readonly ledger: Pick<Ledger, 'overview' | 'openTasks' | 'endings' | 'find' | 'get' | 'record' | 'observe' | 'tree'>;
  readonly history: History;
  readonly usage: Pick<UsageMeter, 'report'>;
  readonly shares: Shares;
  deliveries(agent: string, taskId: string): Promise<Delivery[]>;
  configSources(): SourceStatus[];
  keyLastUsed(digest: string): Promise<number | undefined>;
  agents(): ReadonlyMap<string, AdminAgent>;
  /** The id under which a caller's tasks are stored. */
  callerId(name: string): string | undefined;
  /** Where clients reach the data listener, with no trailing slash. */
  publicRoot(): string;
  readonly audit: AuditLog;
  readonly overrides: Overrides;
  readonly cancelTask: PollAgent;
  /** The caller of an issuer's valid token. Rejects while the issuer cannot tell. */
  holderOf(token: string, selectors: readonly CallerSelector[], address: string): Promise<Caller | undefined>;
  /** The client's address, also behind a trusted proxy. */
  addressOf(request: IncomingMessage): string;
  readonly log: Logger;
}
