// Runs before each test file, also in a process that has run others.
import { afterAll, vi } from 'vitest';
import { cleanUpFile } from './cleanup.js';
import { lookUp } from './dns.js';

// A gateway in the test's own process asks no real resolver about a webhook.
vi.mock('node:dns/promises', async (original) => ({ ...(await original()), lookup: lookUp }));

afterAll(cleanUpFile);
