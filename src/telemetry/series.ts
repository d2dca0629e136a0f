// prom-client formats these metrics. Its own classes cost several times as much to update, and to keep for each agent.

const SEPARATOR = '\0';

type Labels<Label extends string> = object & Readonly<Record<Label, string>>;

interface Definition<Label extends string = string> {
  readonly name: string;
  readonly help: string;
  readonly type: 'counter' | 'gauge' | 'histogram';
  readonly labelNames: readonly Label[];
}

interface HistogramDefinition<Label extends string = string> extends Definition<Label> {
  readonly bounds: readonly number[];
}

interface Sample {
  readonly metricName?: string;
  readonly labels: Record<string, string | number | undefined>;
  readonly value: number;
  readonly exemplar?: { readonly labelSet: object; readonly value: number; readonly timestamp: number };
}

/** The series of one metric, by their label values, in the shape that a prom-client registry reads. */
abstract class Metric<Label extends string, Value> {
  protected readonly series = new Map<string, Value>();

  constructor(readonly definition: Definition<Label>) {}

  get name(): string {
    return this.definition.name;
  }

  get help(): string {
    return this.definition.help;
  }

  get type(): string {
    return this.definition.type;
  }

  get() {
    const { name, help, type, labelNames } = this.definition;
    const values = [...this.series].flatMap(([key, value]) => {
      const texts = key.split(SEPARATOR);
      return this.samples(Object.fromEntries(labelNames.map((label, nth) => [label, texts[nth]])), value);
    });
    return { name, help, type, values };
  }

  /** Label values come from the config or from fixed lists, so none holds the separator. */
  protected keyOf(labels: Partial<Labels<Label>>): string {
    let key: string | undefined;
    for (const label of this.definition.labelNames) {
      key = key === undefined ? labels[label] : key + SEPARATOR + labels[label];
    }
    return key ?? '';
  }

  protected abstract samples(labels: Sample['labels'], value: Value): Sample[];
}

/** A counter or a gauge. */
export class Scalar<Label extends string> extends Metric<Label, number> {
  constructor(definition: Definition<Label>) {
    super(definition);
    if (definition.labelNames.length === 0) this.series.set('', 0);
  }

  inc(labels: Labels<Label>, by = 1): void {
    const key = this.keyOf(labels);
    this.series.set(key, (this.series.get(key) ?? 0) + by);
  }

  set(labels: Labels<Label>, value: number): void {
    this.series.set(this.keyOf(labels), value);
  }

  clear(): void {
    this.series.clear();
  }

  protected samples(labels: Sample['labels'], value: number): Sample[] {
    return [{ labels, value }];
  }
}

interface Distribution {
  /** For each bucket: its own count, and the value and time of its exemplar. The sum comes last. */
  readonly cells: number[];
  readonly traceIds: (string | undefined)[];
}

const CELLS_PER_BUCKET = 3;

export class Histogram<Label extends string> extends Metric<Label, Distribution> {
  constructor(override readonly definition: HistogramDefinition<Label>) {
    super(definition);
    if (definition.labelNames.length === 0) this.#distributionOf({});
  }

  /** Records a duration, with an exemplar when there is an exported trace to point to. */
  observe(labels: Labels<Label>, seconds: number, traceId?: string): void {
    if (!Number.isFinite(seconds)) return;
    const value = Math.max(0, seconds);
    const { cells, traceIds } = this.#distributionOf(labels);
    const bucket = this.definition.bounds.findIndex((bound) => value <= bound);
    const first = bucket * CELLS_PER_BUCKET;
    cells[first] = (cells[first] ?? 0) + 1;
    cells[cells.length - 1] = (cells.at(-1) ?? 0) + value;
    if (!traceId) return;
    traceIds[bucket] = traceId;
    cells[first + 1] = value;
    cells[first + 2] = Date.now() / 1000;
  }

  protected samples(labels: Sample['labels'], { cells, traceIds }: Distribution): Sample[] {
    const { name, bounds } = this.definition;
    let count = 0;
    const buckets = bounds.map((bound, bucket) => {
      const [own = 0, value = 0, timestamp = 0] = cells.slice(
        bucket * CELLS_PER_BUCKET,
        (bucket + 1) * CELLS_PER_BUCKET,
      );
      const traceId = traceIds[bucket];
      count += own;
      return {
        metricName: `${name}_bucket`,
        labels: { le: bound === Infinity ? '+Inf' : bound, ...labels },
        value: count,
        exemplar: traceId ? { labelSet: { trace_id: traceId }, value, timestamp } : undefined,
      };
    });
    const sum = { metricName: `${name}_sum`, labels, value: cells.at(-1) ?? 0 };
    return [...buckets, sum, { metricName: `${name}_count`, labels, value: count }];
  }

  #distributionOf(labels: Partial<Labels<Label>>): Distribution {
    const key = this.keyOf(labels);
    let distribution = this.series.get(key);
    if (!distribution) {
      const { length } = this.definition.bounds;
      distribution = { cells: Array(length * CELLS_PER_BUCKET + 1).fill(0), traceIds: Array(length) };
      this.series.set(key, distribution);
    }
    return distribution;
  }
}
