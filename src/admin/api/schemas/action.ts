import { z } from 'zod';
import { TASK_STATES } from '../../../model/task-state.js';

export const AUDIT_KINDS = ['action', 'look', 'sign_in'] as const;

const at = z.int().describe('When, in epoch milliseconds.');
const made = { at, by: z.string().describe('The operator.'), note: z.string().optional() };
const block = z.object({ caller: z.string(), ...made });
const drain = z.object({ agent: z.string(), replica: z.string().describe("The replica's id."), ...made });

export const overrides = z.object({ blocks: z.array(block), drains: z.array(drain) });

const cancelResult = z.object({
  agent: z.string(),
  id: z.string(),
  result: z
    .enum(['canceled', 'requested', 'already_ended', 'failed'])
    .describe('requested: the agent took the cancel, and the task has not ended yet.'),
  state: z.enum(TASK_STATES).optional(),
  error: z.string().optional().describe('Why it failed.'),
});

export const cancelResults = z.object({
  results: z.array(cancelResult).describe('Parents before their children.'),
  partial: z.boolean().describe('The tree may have more open tasks, so cancel it again.'),
});

const auditRecord = z.object({
  id: z.string(),
  at,
  action: z.enum(['cancel', 'cancel_tree', 'block', 'unblock', 'drain', 'restore', 'read_reason', 'failed_sign_in']),
  actor: z.string().optional().describe('issuer:subject, admin.token, or (local) on an open listener.'),
  address: z.string(),
  agent: z.string().optional(),
  target: z.string().optional().describe("A task's id, a caller or a replica's id."),
  note: z.string().optional(),
  result: z.string().optional().describe('How an action ended. Unset while it runs, or if its gateway died.'),
  count: z.int().optional().describe('The failed sign-ins from this address in this minute.'),
});

export const auditPage = z.object({
  records: z.array(auditRecord),
  next: z.string().optional().describe('The `cursor` of the next page.'),
  retentionMs: z.number(),
});

export type AuditKind = (typeof AUDIT_KINDS)[number];
export type AuditRecord = z.output<typeof auditRecord>;
export type AuditPage = z.output<typeof auditPage>;
export type Block = z.output<typeof block>;
export type Drain = z.output<typeof drain>;
export type OverrideList = z.output<typeof overrides>;
export type Cancellation = z.output<typeof cancelResults>;
export type CancelResult = z.output<typeof cancelResult>;
