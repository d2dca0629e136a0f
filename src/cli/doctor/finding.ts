import type { Advice } from '../../cards/advice.js';

const MAX_NAMES = 10;

/** An error is something that does not work. A warning is something that works, but perhaps not as meant. */
export interface Finding extends Advice {
  readonly level: 'error' | 'warning';
}

export interface Checked {
  readonly findings: readonly Finding[];
}

export const error = ({ message, remedy }: Advice): Finding => ({ level: 'error', message, remedy });

export const warning = ({ message, remedy }: Advice): Finding => ({ level: 'warning', message, remedy });

/** Splits one of the gateway's own messages, which give the cause and then the remedy as an imperative. */
export function adviceFrom(text: string, fallbackRemedy: string): Advice {
  const [, cause, remedy] =
    /^(.*)(?:[.:;]) ((?:add|check|make|mend|remove|require|restore|set|upgrade|use)\b.*)$/is.exec(text) ?? [];
  return { message: sentence(cause ?? text), remedy: sentence(remedy ?? fallbackRemedy) };
}

export function sentence(text: string): string {
  const startsWithKey = /^\w+\.\w/.test(text);
  return (startsWithKey ? text : text.charAt(0).toUpperCase() + text.slice(1)).replace(/\.?$/, '.');
}

export function andList(names: readonly string[]): string {
  const shown =
    names.length > MAX_NAMES + 1 ? [...names.slice(0, MAX_NAMES), `${names.length - MAX_NAMES} more`] : names;
  return new Intl.ListFormat('en-GB').format(shown);
}
