import { vi } from 'vitest';
import { lookUp } from './dns.js';

// A gateway in the test's own process asks no real resolver about a webhook.
vi.mock('node:dns/promises', async (original) => ({ ...(await original()), lookup: lookUp }));
