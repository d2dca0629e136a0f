import { expect, test } from 'vitest';
import { readError } from '../../src/a2a/json/reply.js';
import { isCallerError } from '../../src/model/verdict.js';

const error = (code, message = 'no') => ({ error: { code, message } });

test.each([
  ['cancelling a finished task', error(-32002), 200, 'jsonrpc', true],
  ['invalid params under a 500', error(-32602), 500, 'jsonrpc', true],
  ['not found, sent as an internal error', error(-32603, 'Task not found'), 200, 'jsonrpc', true],
  ['not cancelable, sent as an internal error', error(-32603, 'Task cannot be canceled'), 200, 'jsonrpc', true],
  ['a 401 page', undefined, 401, 'jsonrpc', true],
  ['a 429', error(429), 429, 'rest', true],
  ['a 404 for a path that the caller chose', undefined, 404, 'rest', true],
  ['a 400 as a stream event', error(400), 200, 'rest', true],
  ['an internal error', error(-32603, 'Model not found'), 200, 'jsonrpc', false],
  ['an invalid agent response', error(-32006), 200, 'jsonrpc', false],
  ['a 503', undefined, 503, 'rest', false],
  ['a 404 from a JSON-RPC endpoint', undefined, 404, 'jsonrpc', false],
])("whether %s is the caller's mistake", (_name, body, status, binding, expected) => {
  expect(isCallerError(readError(body, 0, status < 300 ? undefined : status), status, binding)).toBe(expected);
});
