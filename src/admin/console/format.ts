import type { TaskState } from '../../model/task-state.js';
import { plural as pluralOf } from '../../util/text.js';

const wholeNumber = new Intl.NumberFormat('en');
const oneDecimal = new Intl.NumberFormat('en', { maximumFractionDigits: 1 });
const timeFormat = new Intl.DateTimeFormat('en-GB', { timeStyle: 'medium' });
const dateTimeFormat = new Intl.DateTimeFormat('en-GB', { dateStyle: 'medium', timeStyle: 'medium' });

export const number = (value: number) => wholeNumber.format(value);
const rounded = (value: number) => (value < 100 ? oneDecimal.format(value) : number(Math.round(value)));
export const plural = (count: number, noun: string) => pluralOf(count, noun, number(count));
export const timeOfDay = (at: number) => timeFormat.format(at);
export const dateTime = (at: number) => dateTimeFormat.format(at);
export const bytes = (size: number) => (size < 1024 ? plural(size, 'byte') : `${rounded(size / 1024)} KiB`);
export const percent = (part: number, whole: number) => `${rounded((100 * part) / whole)}%`;

export function duration(milliseconds: number): string {
  const ms = Math.max(0, milliseconds);
  if (ms < 1000) return `${ms < 10 ? rounded(ms) : Math.round(ms)} ms`;
  if (ms < 60_000) return `${rounded(ms / 1000)} s`;
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 60) return `${minutes} min ${Math.floor(ms / 1000) % 60} s`;
  const hours = Math.floor(minutes / 60);
  return hours < 24 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

export function ago(at: number, now: number): string {
  const seconds = Math.floor((now - at) / 1000);
  if (seconds < 2) return 'just now';
  if (seconds < 60) return `${seconds} s ago`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ago`;
  return seconds < 86_400 ? `${Math.floor(seconds / 3600)} h ago` : `${Math.floor(seconds / 86_400)} d ago`;
}

export const tokensInAndOut = ({ inputTokens, outputTokens }: { inputTokens: number; outputTokens: number }) =>
  `${number(inputTokens)} in, ${number(outputTokens)} out`;

export const perMinute = (perSecond: number) => rounded(perSecond * 60);

/** `input_required` as "Input required". */
export function humanize(name: string): string {
  return name.charAt(0).toUpperCase() + name.slice(1).replaceAll('_', ' ');
}

export type Tone = 'good' | 'busy' | 'waiting' | 'warn' | 'bad' | 'quiet';

export const STATE_TONES: Record<TaskState, Tone> = {
  submitted: 'quiet',
  working: 'busy',
  input_required: 'waiting',
  auth_required: 'waiting',
  completed: 'good',
  failed: 'bad',
  canceled: 'quiet',
  rejected: 'warn',
  unknown: 'quiet',
};
