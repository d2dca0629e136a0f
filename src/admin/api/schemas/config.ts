import { z } from 'zod';

const total = z.int().describe('How many match, on all pages.');

export const sourcePage = z.object({
  sources: z
    .array(
      z.object({
        id: z.string().describe("An included file's path, or a Service."),
        agents: z.array(z.string()).readonly().describe('The agents that are served from it.'),
        consumers: z.int().describe('How many of its consumers are served.'),
        maintainer: z.string().optional(),
        problems: z.array(z.string()).readonly().describe('Its mistakes. With any, its last good state is served.'),
        warnings: z.array(z.string()).readonly(),
        brokenSince: z.number().optional().describe('In epoch milliseconds.'),
      }),
    )
    .describe('Those with mistakes come first.'),
  total,
});

export const keyPage = z.object({
  keys: z
    .array(
      z.object({
        consumer: z.string(),
        id: z.string().describe("The first eight hex digits of the key's SHA-256."),
        state: z.enum(['active', 'disabled', 'expired']),
        expires: z.number().optional().describe('In epoch milliseconds.'),
        lastUsedAt: z.number().optional().describe('On any gateway that shares the store, in epoch milliseconds.'),
      }),
    )
    .describe('Working keys come first, by how soon they expire.'),
  total,
  storeIsDown: z.boolean().describe('`lastUsedAt` could not be read.'),
});

export type SourcePage = z.output<typeof sourcePage>;
export type KeyPage = z.output<typeof keyPage>;
