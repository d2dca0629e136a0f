import { z } from 'zod';
import { durationUpTo, text } from '../values.js';

const price = z.number().min(0).max(1e9);

export const priceSchema = z.strictObject({
  input: price.describe('For a million input tokens.'),
  output: price.describe('For a million output tokens.'),
});

export const budgetSchema = z
  .strictObject({
    per: z.enum(['team', 'caller']).describe('Who has a budget of this size each.'),
    tokens: z.int().positive().optional().describe('Input and output tokens together.'),
    cost: z.number().positive().optional().describe('In the currency of `prices`.'),
    window: durationUpTo('366d').describe('How long spending counts, up to 366d.'),
    agents: z.array(text).min(1).optional().describe('The agents that it counts and closes. Unset: all.'),
  })
  .refine(({ tokens, cost }) => tokens !== undefined || cost !== undefined, 'write tokens or cost');

export const agentUsageSchema = z.strictObject({
  key: text.optional().describe('Another key of `metadata` that holds token counts. Dots lead into objects.'),
  counts: z
    .enum(['total', 'call'])
    .default('total')
    .describe("What that key counts: the task's total so far, or one model call."),
  model: text.optional().describe('The entry of `prices` for tokens that name no priced model.'),
});
