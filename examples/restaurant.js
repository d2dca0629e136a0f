// The tutorial's agent: `node examples/restaurant.js PORT`. It asks one question, and checks no credential.
import { agentApp, skill } from './sdk/agent.js';
import { listen } from './servers.js';

const { url } = await listen((request, response) => app(request, response), { port: Number(process.argv[2] ?? 9999) });

const app = agentApp({
  url,
  name: 'Restaurant',
  description: 'Books an imaginary table, after asking for the time.',
  skills: [skill('book', 'Books a table.')],

  behave(turn) {
    turn.status('working');
    if (!turn.resumed) return turn.status('input_required', 'At what time?');
    turn.artifact(`Booked for ${turn.headers['x-a2a-gateway-caller'] ?? 'a stranger'} at ${turn.text}.`, {
      id: 'booking',
    });
    turn.status('completed');
  },
});

console.log(`The restaurant agent is at ${url}`);
