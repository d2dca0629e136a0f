import { TASK_STATES, type TaskState } from '../../model/task-state.js';

/** In the order of the protobuf enum, whose integers are legal JSON. */
const NUMBERED: readonly TaskState[] = [
  'unknown',
  'submitted',
  'working',
  'completed',
  'failed',
  'canceled',
  'input_required',
  'rejected',
  'auth_required',
];

const SPELLINGS = new Map<unknown, TaskState>([
  ...NUMBERED.entries(),
  ...NUMBERED.map((state, number): [string, TaskState] => [String(number), state]),
  ...TASK_STATES.flatMap((state) => spellingsOf(state, state)),
  ...spellingsOf('cancelled', 'canceled'),
  ...spellingsOf('unspecified', 'unknown'),
  // What the official JS client writes for a state that was left out.
  ['UNRECOGNIZED', 'unknown'],
  [-1, 'unknown'],
  ['-1', 'unknown'],
]);

function spellingsOf(name: string, state: TaskState): [string, TaskState][] {
  const upper = name.toUpperCase();
  return [name, name.replace('_', '-'), upper, `TASK_STATE_${upper}`].map((spelling) => [spelling, state]);
}

/** What agents written without an SDK call their states. */
const LOOSE_NAMES = new Map<string, TaskState>([
  ...['complete', 'done', 'finished', 'ok', 'success', 'succeeded'].map((name) => [name, 'completed'] as const),
  ...['error', 'failure'].map((name) => [name, 'failed'] as const),
  ...['in_progress', 'in-progress', 'processing', 'running'].map((name) => [name, 'working'] as const),
  ...['accepted', 'pending', 'queued'].map((name) => [name, 'submitted'] as const),
]);

/** A state as an agent reports it. Undefined for a word that is not known. */
export function readReportedState(value: unknown): TaskState | undefined {
  const name = typeof value === 'string' && value.length <= 64 ? value : '';
  return SPELLINGS.get(value) ?? SPELLINGS.get(name.toLowerCase()) ?? LOOSE_NAMES.get(name.toLowerCase());
}

/** `undefined` for a value that is no state in any version. */
export function readTaskState(value: unknown): TaskState | undefined {
  return SPELLINGS.get(value);
}
