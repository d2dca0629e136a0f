export function plural(count: number, noun: string, shown: string | number = count): string {
  return `${shown} ${noun}${count === 1 ? '' : 's'}`;
}

/** The first few distinct names, and how many more there are. */
export function commaList(names: readonly string[], most = 5): string {
  const distinct = [...new Set(names)];
  const more = distinct.length - most;
  return distinct.slice(0, most).join(', ') + (more > 0 ? ` and ${more} more` : '');
}

/** How protobuf and Python spell a camelCase name. */
export const snakeCase = (name: string) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

/** The words of a search. Case, and how an apostrophe was typed, make no difference. */
export const wordsOf = (search: string) => plain(search).split(/\s+/).filter(Boolean);

/** Whether each word is part of some field. */
export function hasWords(words: readonly string[], fields: readonly (string | false | undefined)[]): boolean {
  const text = plain(fields.filter(Boolean).join('\n'));
  return words.every((word) => text.includes(word));
}

const plain = (text: string) => text.toLowerCase().replaceAll('’', "'");
