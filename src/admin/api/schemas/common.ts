import { z } from 'zod';
import { TASK_STATES } from '../../../model/task-state.js';

// The console takes its types from this folder, so nothing in it may need Node.

export const list = <Item extends z.ZodType>(item: Item) => z.array(item).readonly();
export const count = z.int().min(0);
export const time = (what: string) => z.number().describe(`${what}, in epoch milliseconds.`);
export const now = time("The gateway's clock");
export const taskState = z.enum(TASK_STATES);
