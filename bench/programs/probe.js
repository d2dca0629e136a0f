// Loaded into the gateway for profiles and the soak. Nothing that is compared with a peer runs with it.
import { Session } from 'node:inspector/promises';
import { queryObjects } from 'node:v8';
import { isMainThread } from 'node:worker_threads';
import { takeOrders } from './orders.js';

if (isMainThread) {
  const session = new Session();
  session.connect();
  const timer = setTimeout(() => {});

  takeOrders({
    async startProfile() {
      await session.post('Profiler.enable');
      await session.post('Profiler.setSamplingInterval', { interval: 250 });
      await session.post('Profiler.start');
    },
    stopProfile: async () => (await session.post('Profiler.stop')).profile,
    async liveBytes() {
      await session.post('HeapProfiler.collectGarbage');
      const { heapUsed, external } = process.memoryUsage();
      return heapUsed + external;
    },
    // Unlike process.getActiveResourcesInfo(), this sees unreferenced timers too. One that has fired or was cleared
    // stays on the heap while a field holds it, and does not count.
    timers: () =>
      queryObjects(timer.constructor, { format: 'summary' }).filter((it) => it.includes('_destroyed: false')).length,
  });
  process.channel.unref();
}
