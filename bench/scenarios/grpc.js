import { randomUUID } from 'node:crypto';
import { freePort } from '../../examples/servers.js';
import { Caller } from '../caller.js';
import { median, number, printTable, progress, spread, verdict } from '../figures.js';
import { grpcCaller } from '../grpc-caller.js';

const MIB = 2 ** 20;
const MOST = 1.5;
const LINEAR = 2;
const SMALL = 256;
const LOADS = [
  ['A small call', SMALL, 0],
  ['Request of 1 MiB', MIB, 0],
  ['Request of 8 MiB', 8 * MIB, 0],
  ['Reply of 1 MiB', SMALL, MIB],
  ['Reply of 8 MiB', SMALL, 8 * MIB],
];

/** Part of `translation`: gRPC and JSON-RPC callers, each to an agent of its own binding and of the other. */
export async function grpcTranslation({ options, start, helper, direct, tokens, soleGateway }) {
  const card = await (await fetch(`${direct.caller.url}/.well-known/agent-card.json`)).json();
  const url = await helper('grpc-agent').order('start', card);
  const address = `127.0.0.1:${await freePort()}`;
  const adapt = (config) => ({
    ...config,
    grpc: { listen: address },
    agents: { json: config.agents['agent-0'], grpc: { url } },
  });
  const { caller: counted, program } = await start(soleGateway, { adapt });
  const client = grpcCaller(address);

  const senders = {
    gRPC: client.send,
    'JSON-RPC': async (...request) => JSON.parse(await counted.send(...request)).result,
  };

  async function cpuPerCall(binding, agent, [, requestBytes, replyBytes], seconds) {
    const parts = [{ text: 'x'.repeat(requestBytes) }];
    async function call() {
      const message = { messageId: randomUUID(), role: 'ROLE_USER', parts };
      const token = tokens[counted.made.calls++ % tokens.length];
      const task = (await senders[binding](agent, { message, metadata: { replyBytes } }, `Bearer ${token}`))?.task;
      const { messageId, receivedBytes, receivedText } = task?.metadata ?? {};
      const isWhole =
        (receivedBytes ?? receivedText) >= requestBytes && task.artifacts[0].parts[0].text.length >= replyBytes;
      if (messageId !== message.messageId || !isWhole)
        throw new Error(`A wrong reply over ${binding} from the ${agent} agent.`);
      counted.made.tasks++;
    }
    const bytes = Math.max(requestBytes, replyBytes);
    const load = bytes === SMALL ? { seconds } : { count: (32 * MIB) / bytes, connections: 1 };
    const { cpu, calls } = await program.cpuOf(() => Caller.prototype.saturate.call({ call }, load));
    return cpu / calls;
  }

  const rows = [];
  for (const [binding, own, other] of [
    ['gRPC', 'grpc', 'json'],
    ['JSON-RPC', 'json', 'grpc'],
  ]) {
    for (const agent of [own, other]) await cpuPerCall(binding, agent, LOADS[0], options.warmUp / 4);
    let cpuOfOneMib;
    for (const load of LOADS) {
      const [label] = load;
      progress(`  ${binding} caller: ${label}`);
      const [plain, translated] = [[], []];
      for (let turn = 0; turn < (load === LOADS[0] ? options.rounds * 2 : options.fewerRounds); turn++) {
        plain.push(await cpuPerCall(binding, own, load, options.seconds / 4));
        translated.push(await cpuPerCall(binding, other, load, options.seconds / 4));
      }
      const ratio = median(translated.map((cpu, turn) => cpu / plain[turn]));
      const growth = load.includes(8 * MIB) ? median(translated) / 8 / cpuOfOneMib : undefined;
      cpuOfOneMib = median(translated);
      const linear = growth === undefined ? '' : `${number(growth, 2)}: ${verdict(growth <= LINEAR)}`;
      rows.push([
        binding,
        label,
        spread(plain),
        spread(translated),
        `${number(ratio, 2)}: ${verdict(ratio <= MOST)}`,
        linear,
      ]);
    }
  }
  client.close();
  printTable(
    'Translation to and from gRPC',
    `CPU in µs for a SendMessage in 1.0, to an agent of the caller's binding and of the other. The ratio should be at most ${MOST}.`,
    ['Caller', 'What', 'Untranslated', 'Translated', 'Ratio', 'A translated byte, 8 MiB ÷ 1 MiB'],
    rows,
  );
}
