import { createRequire } from 'node:module';
import { Command } from 'commander';
import { describeNewKey } from './new-key.js';
import { type SourceOptions, sourceOf, withSourceOptions } from './source.js';

const EXAMPLES = `
Examples:
  a2a-gateway --agent mine=http://localhost:9999    serve one agent, with no config file
  a2a-gateway --config gateway.yaml                 serve a fleet
  a2a-gateway doctor --config gateway.yaml          find out why an agent does not work`;

/** The command line. Serving and `doctor` are imported on use, so that the other commands start quickly. */
export function program(): Command {
  const { version, description } = createRequire(import.meta.url)('../../package.json');
  const root = new Command('a2a-gateway').description(description).version(version).addHelpText('after', EXAMPLES);

  withSourceOptions(root.command('serve', { isDefault: true }))
    .description('run the gateway (the default command)')
    .allowExcessArguments()
    .action(async (options: SourceOptions, { args: [stray] }: Command) => {
      // As the default command, `serve` is also handed any mistyped one.
      if (stray !== undefined) {
        throw new Error(`"${stray}" is not a command, and a file is named with --config; see a2a-gateway --help`);
      }
      const source = sourceOf(options);
      const { serve } = await import('./serve/serve.js');
      await serve(source);
    });

  withSourceOptions(root.command('check'))
    .description('validate a config without contacting anything')
    .action((options: SourceOptions) => {
      const { agents, consumers, issuers, warnings } = sourceOf(options).load();
      for (const warning of warnings) console.error(`Warning: ${warning}`);
      const counts = [counted(agents, 'agent'), counted(consumers, 'consumer'), counted(issuers, 'issuer')];
      console.log(`${options.config ?? 'The config'} is valid: ${counts.join(', ')}`);
    });

  withSourceOptions(root.command('doctor'))
    .description('contact the agents, issuers, store and collector, and explain what is found')
    .option('--json', 'print the findings as JSON', false)
    .action(async (options: SourceOptions & { json: boolean }) => {
      const settings = sourceOf(options).load();
      const { doctor } = await import('./doctor/doctor.js');
      process.exitCode = await doctor(settings, { json: options.json });
    });

  root
    .command('keys')
    .description('manage API keys')
    .command('new')
    .description('print a fresh API key once, and the config lines that hold its hash')
    .argument('<consumer>', 'the name of the consumer who will use the key')
    .action((consumer: string) => console.log(describeNewKey(consumer)));

  return root;
}

function counted(named: object, noun: string): string {
  const { length } = Object.keys(named);
  return `${length} ${noun}${length === 1 ? '' : 's'}`;
}
