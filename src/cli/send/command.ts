import { type Command, Option } from 'commander';
import type { SendOptions } from './connect.js';

const HELP = `
Other users of a machine can see a command's arguments. To keep a secret out of them, use its variable, or write @FILE.

Exit codes: 0 completed or answered, 1 the call failed, 2 failed or rejected, 3 waits for input or sign-in, 4 canceled.`;

export function addSend(root: Command): void {
  root
    .command('send')
    .description('send a message to any A2A agent, and print its states as they come')
    .argument('<url>', "the agent's address, or its card's")
    .argument('<text>', 'the message, or - to read it from standard input')
    .addOption(new Option('--token <token>', 'a bearer token, or @FILE').env('A2A_TOKEN'))
    .addOption(new Option('--api-key <key>', 'an API key, or @FILE; sent where the card asks').env('A2A_API_KEY'))
    .option('-H, --header <line>', '"Name: value", or @FILE of such lines; repeatable', (line, all: string[] = []) => [
      ...all,
      line,
    ])
    .option('--task <id>', 'continue this task')
    .option('--context <id>', 'send in this context')
    .addOption(new Option('--binding <name>', "instead of the card's first").choices(['jsonrpc', 'rest', 'grpc']))
    .option('--no-stream', 'make a blocking send')
    .option('--json', 'print each event as a line of A2A 1.0 JSON')
    .addHelpText('after', HELP)
    .action(async (url: string, text: string, options: SendOptions) => {
      const { send } = await import('./send.js');
      const code = await send(url, text, options);
      // A gRPC channel, or a stream that the agent leaves open, would hold the event loop.
      process.stdout.write('', () => process.exit(code));
    });
}
