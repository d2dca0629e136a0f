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

/** `undefined` for a value that is no state in any version. */
export function readTaskState(value: unknown): TaskState | undefined {
  return SPELLINGS.get(value);
}
