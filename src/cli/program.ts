import { hash, randomBytes } from 'node:crypto';
import { Command } from 'commander';
import { stringify } from 'yaml';
import { consumerNameProblem } from '../config/values.js';
import { DESCRIPTION, VERSION } from '../util/package.js';
import { plural } from '../util/text.js';
import { addSend } from './send/command.js';
import { type SourceOptions, sourceOf, withSourceOptions } from './source.js';

const EXAMPLES = `
Examples:
  a2a-gateway --agent mine=http://localhost:9999    serve one agent, with no config file
  a2a-gateway --config gateway.yaml                 serve a fleet
  a2a-gateway doctor --config gateway.yaml          find out why an agent does not work
  a2a-gateway send http://localhost:9999 hello      talk to an agent`;

/** The command line. Serving and `doctor` are imported on use, so that the other commands start quickly. */
export function program(): Command {
  const root = new Command('a2a-gateway').description(DESCRIPTION).version(VERSION).addHelpText('after', EXAMPLES);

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
    .action(async (options: SourceOptions) => {
      const { settings, problems } = await loadAll(options);
      if (problems.length > 0) throw new Error(problems.join('\n'));
      const { agents, consumers, issuers, discovery, warnings } = settings;
      for (const warning of warnings) console.error(`Warning: ${warning}`);
      const named = Object.entries({ agent: agents, consumer: consumers, issuer: issuers });
      const counts = named.map(([noun, entries]) => plural(Object.keys(entries).length, noun));
      console.log(`${options.config ?? 'The config'} is valid: ${counts.join(', ')}`);
      if (!discovery.kubernetes) return;
      const { selector, namespaces } = discovery.kubernetes;
      console.log(`It also serves the Services labelled ${selector} in ${namespaces.join(', ')}. doctor checks those.`);
    });

  withSourceOptions(root.command('doctor'))
    .description('contact the agents, issuers, store and collector, and explain what is found')
    .option('--json', 'print the findings as JSON', false)
    .action(async (options: SourceOptions & { json: boolean }) => {
      const { settings, problems } = await loadAll(options);
      for (const problem of problems) console.error(problem);
      const { diagnose } = await import('./doctor/diagnose.js');
      const { reportText } = await import('./doctor/text.js');
      const report = await diagnose(settings);
      console.log(options.json ? JSON.stringify(report, null, 2) : reportText(report));
      process.exitCode = report.ok && problems.length === 0 ? 0 : 1;
    });

  addSend(root);

  root
    .command('keys')
    .description('manage API keys')
    .command('new')
    .description('print a fresh API key once, and the config lines that hold its hash')
    .argument('<consumer>', 'the name of the consumer who will use the key')
    .action((consumer: string) => console.log(describeNewKey(consumer)));

  return root;
}

async function loadAll(options: SourceOptions) {
  const settings = sourceOf(options).load();
  if (settings.include.length === 0) return { settings, problems: [] };
  return (await import('./included.js')).withIncluded(settings);
}

/** A new key and the config lines for it. The key itself is kept nowhere. */
function describeNewKey(consumer: string): string {
  const problem = consumerNameProblem(consumer);
  if (problem) throw new Error(`${JSON.stringify(consumer)}: ${problem}`);
  const key = `a2a_${randomBytes(32).toString('base64url')}`;
  const lines = stringify({ consumers: { [consumer]: { apiKeys: [`sha256:${hash('sha256', key)}`] } } }).trimEnd();
  return [
    `Give this API key to ${consumer}. It is not shown again:`,
    `  ${key}`,
    'Add its hash to the config. It counts for agents that ask for a key, and for those whose card declares nothing:',
    lines,
  ].join('\n\n');
}
