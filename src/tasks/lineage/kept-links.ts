const MAX_LINKS = 100_000;

interface Kept<Link> {
  readonly link: Link;
  readonly holder: string;
  readonly until: number;
}

/** The links of tasks that outlive their sends. When there are too many, whoever holds the most loses its oldest. */
export class KeptLinks<Link> {
  readonly #kept = new Map<string, Kept<Link>>();
  readonly #byHolder = new Map<string, Set<string>>();
  readonly #max: number;

  constructor(max = MAX_LINKS) {
    this.#max = max;
  }

  get(id: string): Link | undefined {
    const kept = this.#kept.get(id);
    return kept && kept.until > Date.now() ? kept.link : undefined;
  }

  add(id: string, link: Link, holder: string, until: number): void {
    this.#kept.set(id, { link, holder, until });
    this.#byHolder.set(holder, (this.#byHolder.get(holder) ?? new Set<string>()).add(id));
    if (this.#kept.size <= this.#max) return;
    let largest = new Set<string>();
    for (const ids of this.#byHolder.values()) if (ids.size > largest.size) largest = ids;
    const [oldest = id] = largest;
    this.remove(oldest);
  }

  remove(id: string): void {
    const kept = this.#kept.get(id);
    if (!kept) return;
    const ids = this.#byHolder.get(kept.holder);
    this.#kept.delete(id);
    if (ids?.delete(id) && ids.size === 0) this.#byHolder.delete(kept.holder);
  }

  removeExpired(now: number): void {
    for (const [id, { until }] of this.#kept) if (until <= now) this.remove(id);
  }
}
