const MAX_LISTED = 5;

export function plural(count: number, noun: string, shown: string | number = count): string {
  return `${shown} ${noun}${count === 1 ? '' : 's'}`;
}

/** The first few distinct names, and how many more there are. */
export function commaList(names: readonly string[]): string {
  const distinct = [...new Set(names)];
  const more = distinct.length - MAX_LISTED;
  return distinct.slice(0, MAX_LISTED).join(', ') + (more > 0 ? ` and ${more} more` : '');
}
