import { type DestinationStream, pino } from 'pino';
import { prettyFactory } from 'pino-pretty';
import type { Settings } from '../../config/settings.js';
import type { Logger } from '../../util/logger.js';
import { LogWriter } from './log-writer.js';

export interface Log extends Logger {
  level: string;
  /** Resolves when every line is written, or after a second if the reader is not taking them. */
  flush(): Promise<void>;
}

/** JSON lines on standard output, or readable text when that is a terminal. */
export function createLog({ level }: Settings['log'], destination: DestinationStream & Flushable = stdout()): Log {
  const options = {
    level,
    base: null,
    timestamp: isoTimeField(),
    formatters: { level: (label: string) => ({ level: label }) },
  };
  return Object.assign(pino(options, destination), { flush: async () => destination.flush?.() });
}

/** Formatting a date is slow, and under load many lines share their millisecond. */
function isoTimeField(): () => string {
  let formattedAt = 0;
  let field = '';
  return () => {
    const now = Date.now();
    if (now !== formattedAt) field = pino.stdTimeFunctions.isoTime();
    formattedAt = now;
    return field;
  };
}

interface Flushable {
  flush?(): Promise<void>;
}

function stdout(): DestinationStream & Flushable {
  const writer = new LogWriter(process.stdout);
  process.once('exit', () => writer.writePending());
  if (!process.stdout.isTTY) return writer;
  const readable = terminalFormat(process.stdout.hasColors());
  return { write: (line) => writer.write(readable(line)), flush: () => writer.flush() };
}

export function terminalFormat(colorize: boolean): (line: string) => string {
  return prettyFactory({
    colorize,
    hideObject: true,
    translateTime: 'SYS:HH:MM:ss',
    messageFormat: ({ level: _level, time: _time, msg, ...fields }, _key, _label, { colors }) => {
      const pairs = Object.entries(fields).map(([name, value]) => colors.gray(`${name}=`) + colors.reset(shown(value)));
      return [msg, ...pairs].join(' ');
    },
  });
}

/** Values come from callers and agents, so none may reach the terminal as a control sequence. */
function shown(value: unknown): string {
  if (typeof value === 'string' && /^[!#-~]+$/.test(value)) return value;
  return JSON.stringify(value).replace(/\p{C}/gu, (hidden) => `\\u{${hidden.codePointAt(0)?.toString(16)}}`);
}
