import { setImmediate } from 'node:timers/promises';
import { collectDefaultMetrics, Registry, type RegistryContentType } from 'prom-client';

const SLICE_MS = 5;
const HEADER = /^.*\n.*/;
const EXEMPLARS = / # \{trace_id="[0-9a-f]+"\} \S+ \S+$/gm;
// Gauges with a counter's suffix. Each has a twin without it.
const MISNAMED = ['nodejs_active_handles_total', 'nodejs_active_requests_total', 'nodejs_active_resources_total'];

export type AnyRegistry = Registry<RegistryContentType>;

/** One metric, whose series are spread over several registries. */
export interface Family {
  readonly name: string;
  readonly help: string;
  readonly type: string;
  readonly registries: readonly AnyRegistry[];
}

export function openMetricsRegistry(): AnyRegistry {
  const registry = new Registry<RegistryContentType>();
  registry.setContentType(Registry.OPENMETRICS_CONTENT_TYPE);
  return registry;
}

let ofProcess: Registry | undefined;

/** Shared, because prom-client's process observers cannot be stopped. */
export function processRegistry(): Registry {
  if (ofProcess) return ofProcess;
  ofProcess = new Registry();
  collectDefaultMetrics({ register: ofProcess });
  for (const name of MISNAMED) ofProcess.removeSingleMetric(name);
  return ofProcess;
}

export function familiesOf(registry: AnyRegistry): Family[] {
  return registry
    .getMetricsAsArray()
    .map(({ name, help, type }) => ({ name, help, type: String(type), registries: [registry] }));
}

function headerOf({ name, help, type }: Family, openMetrics: boolean): string {
  const shown = type === 'counter' ? name.replace(/_total$/, '') + (openMetrics ? '' : '_total') : name;
  return `# HELP ${shown} ${help}\n# TYPE ${shown} ${type}`;
}

/** Runs `step` for every item, and lets traffic through every few milliseconds. */
export async function inSlices<T>(items: Iterable<T>, step: (item: T) => void): Promise<void> {
  let sliceEnd = performance.now() + SLICE_MS;
  for (const item of items) {
    step(item);
    if (performance.now() < sliceEnd) continue;
    await setImmediate();
    sliceEnd = performance.now() + SLICE_MS;
  }
}

/** The text of a scrape, made a few milliseconds at a time: prom-client would format it all in one go. */
export async function* exposition(families: readonly Family[], openMetrics: boolean): AsyncGenerator<string> {
  let text = '';
  let sliceEnd = performance.now() + SLICE_MS;
  for (const family of families) {
    text += headerOf(family, openMetrics);
    for (const registry of family.registries) {
      // A release's registry has only some of an agent's metrics.
      if (!registry.getSingleMetric(family.name)) continue;
      const samples = (await registry.getSingleMetricAsString(family.name)).replace(HEADER, '');
      text += openMetrics ? samples : samples.replace(EXEMPLARS, '');
      if (performance.now() < sliceEnd) continue;
      yield text;
      text = '';
      await setImmediate();
      sliceEnd = performance.now() + SLICE_MS;
    }
    text += '\n';
  }
  yield openMetrics ? `${text}# EOF\n` : text;
}
