import { skill } from '../sdk/agent.js';

/**
 * An A2A 1.0 agent that asks a question before it finishes, and calls another agent through the gateway.
 * Its card asks for an API key, which only the gateway checks.
 */
export const travel = ({ pause, ask }) => ({
  version: '1.0',
  name: 'Travel',
  description: 'Books imaginary trips, after asking for the dates.',
  skills: [skill('book', 'Books a flight and a hotel.', ['travel', 'booking'])],
  security: {
    schemes: { key: { type: 'apiKey', in: 'header', name: 'X-API-Key' } },
    requirements: [{ key: [] }],
  },

  async behave(turn) {
    turn.status('working');
    await pause(3, turn.signal);
    const stops = /^A tour of (.+)/i.exec(turn.text)?.[1].split(' and ');
    if (stops) {
      const forecasts = await Promise.all(stops.map((stop) => ask(turn, 'weather', stop)));
      const usage = { inputTokens: 640, outputTokens: 210 };
      if (forecasts.every(({ state }) => state === 'completed')) turn.status('completed', 'Booked.', usage);
      else turn.status('failed', 'One stop has no forecast.', usage);
    } else if (turn.resumed) {
      const { text: forecast } = await ask(turn, 'weather', turn.text).catch(() => ({ text: 'No forecast.' }));
      turn.artifact(`Booked: ${turn.text}. ${forecast}`, { id: 'itinerary' });
      turn.status('completed');
    } else if (/first class/i.test(turn.text)) {
      turn.status('auth_required', 'First class needs an approval.');
    } else {
      turn.status('input_required', 'On which dates?');
    }
  },
});
