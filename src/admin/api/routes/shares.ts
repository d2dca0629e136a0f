import type { AdminSources } from '../../sources.js';
import { type Api, replies } from '../routing.js';
import { sharesReport } from '../schemas/share.js';

const MAX_HEAVIEST = 10;

const schema = {
  operationId: 'getShares',
  summary: 'Who takes most of this process, and who is being slowed or refused',
  response: replies(sharesReport),
};

export function shareRoutes(api: Api, { shares, settings }: AdminSources): void {
  api.get('/api/shares', { schema }, async () => {
    const now = performance.now();
    const bytes = { used: shares.buffers.usedBytes, max: settings().overload.maxBufferedBytes };
    const connections = { used: shares.connections.size, max: shares.maxConnections };
    const users = Array.from(shares.table.all(), (usage) => ({
      agent: usage.user.agent,
      caller: usage.user.name,
      bytes: usage.bytes,
      calls: usage.calls,
      load: Math.min(usage.load(now), 1),
    }));
    const part = (it: (typeof users)[number]) => Math.max(it.bytes / bytes.max, it.calls / connections.max, it.load);
    const heaviest = users.sort((a, b) => part(b) - part(a)).slice(0, MAX_HEAVIEST);
    return { bytes, connections, calls: shares.calls, heaviest, shortages: shares.shortages.list() };
  });
}
