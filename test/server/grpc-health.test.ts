import { PassThrough } from 'node:stream';
import { expect, onTestFinished, test } from 'vitest';
import { HealthService } from '../../src/server/grpc/health.js';

test('one address cannot take all the watches, and gets back those that it closes', () => {
  const health = new HealthService(() => true);
  onTestFinished(() => health.stop());
  function watch(address) {
    const stream = Object.assign(new PassThrough(), {
      respond: (head) => Object.assign(stream, { isRefused: 'grpc-status' in head }),
    });
    health.answer(stream, '/grpc.health.v1.Health/Watch', '', address);
    return stream;
  }
  const watches = Array.from({ length: 1001 }, () => watch('127.0.0.1'));
  expect(watches.findIndex(({ isRefused }) => isRefused)).toBe(1000);
  expect(watch('127.0.0.2').isRefused).toBe(false);
  watches[0].emit('close');
  expect(watch('127.0.0.1').isRefused).toBe(false);
});
