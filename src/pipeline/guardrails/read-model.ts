import { readInSteps, STEP_BYTES } from '../../a2a/translate/read-values.js';
import { type Meter, runInTurns } from '../../util/turns.js';

/** Reads a message into the model. A large one gives way to other calls. */
export async function readModel<Model>(bytes: Buffer, read: () => Model, meter?: Meter): Promise<Model> {
  if (bytes.length > STEP_BYTES) return runInTurns(readInSteps(read), meter);
  return meter ? meter.timed(read) : read();
}
