import fc from 'fast-check';
import * as prom from 'prom-client';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createMetrics, openMetricsRegistry } from '../../src/telemetry/exposition.js';
import { AGENT_METRICS } from '../../src/telemetry/metric-list.js';

const { requests, tasksStarted, up, taskDuration, overhead } = AGENT_METRICS;
const LIST = { requests, tasksStarted, up, taskDuration, overhead };
const CLASSES = { counter: prom.Counter, gauge: prom.Gauge, histogram: prom.Histogram };

function promClientMetrics(registry) {
  const create = ({ name, help, type, labelNames, bounds }) => {
    const ofHistogram = bounds && { buckets: bounds.slice(0, -1), enableExemplars: true };
    return new CLASSES[type]({ name, help, labelNames, registers: [registry], ...ofHistogram });
  };
  return Object.fromEntries(Object.entries(LIST).map(([key, definition]) => [key, create(definition)]));
}

const linesOf = async (registry) => {
  const texts = await Promise.all(Object.values(LIST).map(({ name }) => registry.getSingleMetricAsString(name)));
  return texts.flatMap((text) => text.split('\n')).sort();
};

test("series read exactly as prom-client's own classes would", async () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => vi.useRealTimers());
  const update = fc.record({
    key: fc.constantFrom(...Object.keys(LIST)),
    texts: fc.array(fc.constantFrom('a', '', 'quote" \\ and\nbreak', 'é🌍'), { minLength: 4, maxLength: 4 }),
    value: fc.oneof(fc.constantFrom(0, 0.001, 0.05, 604_800, 1e6), fc.double({ min: 0, max: 20, noNaN: true })),
    traceId: fc.constantFrom(undefined, 'a1', 'b2'),
    clearsFirst: fc.boolean(),
  });
  const property = fc.asyncProperty(fc.array(update, { maxLength: 40, size: 'max' }), async (updates) => {
    const [ourRegistry, theirRegistry] = [openMetricsRegistry(), openMetricsRegistry()];
    const [ours, theirs] = [createMetrics(LIST, ourRegistry), promClientMetrics(theirRegistry)];
    for (const { key, texts, value, traceId, clearsFirst } of updates) {
      const { type, labelNames } = LIST[key];
      const labels = Object.fromEntries(labelNames.map((name, nth) => [name, texts[nth]]));
      vi.setSystemTime(Date.now() + 7);
      if (type === 'gauge' && clearsFirst) {
        ours[key].clear();
        theirs[key].reset();
      }
      if (type === 'histogram') {
        ours[key].observe(labels, value, traceId);
        theirs[key].observe({ labels, value, exemplarLabels: traceId && { trace_id: traceId } });
      } else {
        for (const metrics of [ours, theirs]) metrics[key][type === 'gauge' ? 'set' : 'inc'](labels, value);
      }
    }
    expect(await linesOf(ourRegistry)).toEqual(await linesOf(theirRegistry));
  });
  await fc.assert(property, { seed: 8, numRuns: 100 });
});
