/**
 * Items that come and go with every call. A Set or Map would do, but V8 chains each table that one has outgrown to the
 * next, so everything that passed through it stays in memory until a full garbage collection.
 */
export class Slab<Item> {
  readonly #items: (Item | undefined)[] = [];
  readonly #vacant: number[] = [];

  get size(): number {
    return this.#items.length - this.#vacant.length;
  }

  /** Returns the item's place, which is to be given to `remove` once. */
  add(item: Item): number {
    const place = this.#vacant.pop() ?? this.#items.length;
    this.#items[place] = item;
    return place;
  }

  remove(place: number): void {
    this.#items[place] = undefined;
    this.#vacant.push(place);
  }

  list(): Item[] {
    return this.#items.filter((item) => item !== undefined);
  }
}
