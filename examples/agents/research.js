import { once } from 'node:events';
import { skill } from '../sdk/agent.js';

const SECTIONS = ['Summary', 'Background', 'Findings', 'Open questions', 'Sources'];

/** A slow A2A 0.3 agent that fails on some topics and never finishes others. */
export const research = ({ pause, ask }) => ({
  version: '0.3',
  name: 'Research',
  description: 'Writes a report on any topic, slowly and not always successfully.',
  skills: [skill('report', 'Streams a report, section by section.', ['research', 'writing'])],
  security: { schemes: { token: { type: 'http', scheme: 'bearer' } }, requirements: [{ token: [] }] },

  async behave(turn) {
    await pause(0.2, turn.signal);
    turn.status('working');
    if (/perpetual motion/i.test(turn.text)) return once(turn.signal, 'abort');
    const places = /^A field trip to (.+)/i.exec(turn.text)?.[1];
    if (places) {
      const { state } = await ask(turn, 'travel', `A tour of ${places}`, 'research-agent');
      const usage = { inputTokens: 2300, outputTokens: 480 };
      if (state === 'completed') return turn.status('completed', 'The trip is planned.', usage);
      return turn.status('failed', 'The trip could not be booked.', usage);
    }
    for (const [index, section] of SECTIONS.entries()) {
      await pause(2, turn.signal);
      if (index === 2 && /cold fusion/i.test(turn.text)) return turn.status('failed', 'No result could be repeated.');
      turn.artifact(`## ${section}\n`, { id: 'report', append: index > 0 });
    }
    turn.status('completed');
  },
});
