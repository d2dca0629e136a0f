import { once } from 'node:events';
import { skill } from '../sdk/agent.js';

const DAYS = ['Today: sunny, 24 °C. ', 'Tomorrow: showers, 19 °C. ', 'The day after: windy, 17 °C.'];

/** A public A2A 1.0 agent that streams its answer. */
export const weather = ({ pause }) => ({
  version: '1.0',
  name: 'Weather',
  description: 'Makes up a three-day forecast for any place.',
  skills: [skill('forecast', 'Streams a forecast, one day at a time.', ['weather', 'travel'])],

  async behave(turn) {
    if (/^(hello|hi)\b/i.test(turn.text)) return turn.reply('Hello. Name a place and I will forecast its weather.');
    if (/atlantis/i.test(turn.text)) return turn.status('rejected', 'There is no weather under the sea.');
    // A bug: the SDK answers a turn that says nothing with an internal error.
    if (/null island/i.test(turn.text)) return;
    turn.status('working');
    if (/jupiter/i.test(turn.text)) return once(turn.signal, 'abort');
    if (/krakatoa/i.test(turn.text)) {
      await pause(1, turn.signal);
      return turn.status('failed', 'The weather station is under ash.', { inputTokens: 120, outputTokens: 8 });
    }
    for (const [index, day] of DAYS.entries()) {
      await pause(0.5, turn.signal);
      turn.artifact(day, { id: 'forecast', append: index > 0 });
    }
    turn.status('completed', undefined, { inputTokens: 120, outputTokens: 45 });
  },
});
