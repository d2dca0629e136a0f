import { z } from 'zod';
import { duration, scopes, sizeUpTo, text } from '../values.js';

export const mcpSchema = z.strictObject({
  enabled: z.boolean().default(false).describe('Offer the agents as MCP tools at /mcp.'),
  audience: text.optional().describe("What a token's audience must hold. Unset: the endpoint's URL."),
  scopes: scopes.prefault([]).describe('The scopes that MCP clients are told to ask for.'),
  maxTools: z
    .int()
    .min(0)
    .max(1000)
    .default(40)
    .describe('A caller with more agents gets a search tool and a call tool instead.'),
  wait: duration.prefault('45s').describe('How long a tool call waits for its task before it returns a handle.'),
  maxBodySize: sizeUpTo('100MiB').prefault('16MiB').describe('The largest request, and the largest result.'),
});
