import { styleText } from 'node:util';
import type { Advice } from '../../cards/advice.js';
import { printableLine } from '../terminal.js';
import type { Finding } from './finding.js';

export interface PageOptions {
  readonly width: number;
  readonly colour: boolean;
}

/** A label, and the lines beside it. A row with no lines is left out. */
export type Row = readonly [label: string, ...lines: (string | undefined)[]];

type Style = Parameters<typeof styleText>[0];

const LABEL_WIDTH = 13;
const MARKS = { ok: ['✔', 'green'], warning: ['!', 'yellow'], error: ['✖', 'red'], note: ['·', 'cyan'] } as const;

type Status = keyof typeof MARKS;

export function statusOf(findings: readonly Finding[]): Status {
  return findings.find(({ level }) => level === 'error')?.level ?? findings[0]?.level ?? 'ok';
}

/** Lays out sections of labelled rows. */
export class Page {
  readonly #options: PageOptions;
  readonly #lines: string[] = [];

  constructor(options: PageOptions) {
    this.#options = options;
  }

  heading(status: Status, title: string): void {
    const [mark, colour] = MARKS[status];
    if (this.#lines.length > 0) this.#lines.push('');
    this.#lines.push(`${this.#paint(colour, mark)} ${this.#paint('bold', printableLine(title))}`);
  }

  row([label, ...texts]: Row, style: Style = 'dim'): void {
    const lines = texts.flatMap((text) => (text === undefined ? [] : this.#wrap(printableLine(text))));
    for (const [index, line] of lines.entries()) {
      const shown = index === 0 ? label : '';
      this.#lines.push(`  ${shown && this.#paint(style, shown)}${' '.repeat(LABEL_WIDTH - shown.length)}${line}`);
    }
  }

  advice(label: string, status: Status, { message, remedy }: Advice): void {
    this.#lines.push('');
    this.row([label, message], MARKS[status][1]);
    this.row(['Remedy', remedy]);
  }

  toString(): string {
    return this.#lines.join('\n');
  }

  #paint(style: Style, text: string): string {
    return this.#options.colour ? styleText(style, text) : text;
  }

  /** Breaks between words only, so that a URL can still be copied. */
  #wrap(text: string): string[] {
    const room = this.#options.width - LABEL_WIDTH - 2;
    const lines: string[] = [];
    for (const word of text.split(' ')) {
      const last = lines.at(-1);
      if (last !== undefined && last.length + 1 + word.length <= room) lines[lines.length - 1] = `${last} ${word}`;
      else lines.push(word);
    }
    return lines;
  }
}
