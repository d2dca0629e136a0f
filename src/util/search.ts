/** The words of a search. Case, and how an apostrophe was typed, make no difference. */
export const wordsOf = (search: string) => plain(search).split(/\s+/).filter(Boolean);

/** Whether each word is part of some field. */
export function hasWords(words: readonly string[], fields: readonly (string | false | undefined)[]): boolean {
  const text = plain(fields.filter(Boolean).join('\n'));
  return words.every((word) => text.includes(word));
}

const plain = (text: string) => text.toLowerCase().replaceAll('’', "'");
