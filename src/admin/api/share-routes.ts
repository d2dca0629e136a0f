import { z } from 'zod';
import { SHORT_RESOURCES, SHORTAGE_ACTIONS } from '../../model/metrics-sink.js';
import type { AdminSources } from '../sources.js';
import { type Api, replies } from './routing.js';

const MAX_HEAVIEST = 10;

const amount = z.object({ used: z.number(), max: z.number() });
const who = { agent: z.string(), caller: z.string().describe("A name, or an anonymous caller's address.") };

const sharesReport = z.object({
  bytes: amount.describe('Buffered bytes, of overload.maxBufferedBytes.'),
  connections: amount.describe("Callers' connections, of overload.maxConnections."),
  calls: z.number().describe('Calls in flight.'),
  heaviest: z
    .array(
      z.object({
        ...who,
        bytes: z.number(),
        calls: z.number(),
        load: z.number().describe("The part of the event loop's recent time, from 0 to 1."),
      }),
    )
    .describe('Those who take the largest part of any resource now.'),
  shortages: z
    .array(
      z.object({
        ...who,
        resource: z.enum(SHORT_RESOURCES),
        action: z.enum(SHORTAGE_ACTIONS),
        detail: z.string(),
        count: z.number(),
        lastAt: z.number().describe('In epoch milliseconds.'),
      }),
    )
    .describe('Who was held back in the last five minutes, the latest first.'),
});

export type SharesReport = z.output<typeof sharesReport>;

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
