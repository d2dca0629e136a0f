/**
 * Items that come and go with every call. A Set or Map would do, but V8 chains each table that one has outgrown to the
 * next, so everything that passed through it stays in memory until a full garbage collection.
 */
export class Slab<Item> {
  readonly #items: (Item | undefined)[] = [];
  readonly #free: number[] = [];

  get size(): number {
    return this.#items.length - this.#free.length;
  }

  /** Returns the item's index, which is to be given to `remove` once. */
  add(item: Item): number {
    const index = this.#free.pop() ?? this.#items.length;
    this.#items[index] = item;
    return index;
  }

  remove(index: number): void {
    this.#items[index] = undefined;
    this.#free.push(index);
  }

  list(): Item[] {
    return this.#items.filter((item) => item !== undefined);
  }
}
