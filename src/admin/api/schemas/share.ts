import { z } from 'zod';
import { SHORT_RESOURCES, SHORTAGE_ACTIONS } from '../../../model/metrics-sink.js';

const amount = z.object({ used: z.number(), max: z.number() });
const who = { agent: z.string(), caller: z.string().describe("A name, or an anonymous caller's address.") };

export const sharesReport = z.object({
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
