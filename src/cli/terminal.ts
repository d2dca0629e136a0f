const escaped = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;

/** Escapes whatever a terminal would obey, so that an agent's text cannot move the cursor or pass for a line of ours. */
export const printableLine = (text: string) => text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, escaped);

/** The same, but line breaks and tabs stay. */
export const printableText = (text: string) => text.replaceAll('\r\n', '\n').replace(/[^\n\t]+/g, printableLine);
