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
  readonly #series = new Map<string, Value>();
  /** Most updates are of the same series as the one before, and comparing labels is cheaper than making a key. */
  #lastLabels: Partial<Labels<Label>> = {};
  #lastValue: Value | undefined;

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
    const values = [...this.#series].flatMap(([key, value]) => {
      const texts = key.split(SEPARATOR);
      return this.samples(Object.fromEntries(labelNames.map((label, nth) => [label, texts[nth]])), value);
    });
    return { name, help, type, values };
  }

  clear(): void {
    this.#series.clear();
    this.#lastValue = undefined;
  }

  /** Starts the series if it is new. `labels` must not change afterwards. */
  protected seriesOf(labels: Partial<Labels<Label>>): Value {
    if (this.#lastValue && this.#areLast(labels)) return this.#lastValue;
    const key = this.#keyOf(labels);
    const value = this.#series.get(key) ?? this.zero();
    this.#series.set(key, value);
    this.#lastLabels = labels;
    this.#lastValue = value;
    return value;
  }

  #areLast(labels: Partial<Labels<Label>>): boolean {
    for (const label of this.definition.labelNames) if (labels[label] !== this.#lastLabels[label]) return false;
    return true;
  }

  /** Label values come from the config or from fixed lists, so none holds the separator. */
  #keyOf(labels: Partial<Labels<Label>>): string {
    let key: string | undefined;
    for (const label of this.definition.labelNames) {
      key = key === undefined ? labels[label] : key + SEPARATOR + labels[label];
    }
    return key ?? '';
  }

  protected abstract zero(): Value;

  protected abstract samples(labels: Sample['labels'], value: Value): Sample[];
}

/** A counter or a gauge. */
export class Scalar<Label extends string> extends Metric<Label, { value: number }> {
  constructor(definition: Definition<Label>) {
    super(definition);
    if (definition.labelNames.length === 0) this.seriesOf({});
  }

  inc(labels: Labels<Label>, by = 1): void {
    this.seriesOf(labels).value += by;
  }

  set(labels: Labels<Label>, value: number): void {
    this.seriesOf(labels).value = value;
  }

  protected zero() {
    return { value: 0 };
  }

  protected samples(labels: Sample['labels'], { value }: { value: number }): Sample[] {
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
    if (definition.labelNames.length === 0) this.seriesOf({});
  }

  /** Records a duration, with an exemplar when there is an exported trace to point to. */
  observe(labels: Labels<Label>, seconds: number, traceId?: string): void {
    if (!Number.isFinite(seconds)) return;
    const value = Math.max(0, seconds);
    const { cells, traceIds } = this.seriesOf(labels);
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

  protected zero(): Distribution {
    const { length } = this.definition.bounds;
    return { cells: Array(length * CELLS_PER_BUCKET + 1).fill(0), traceIds: Array(length) };
  }
}
