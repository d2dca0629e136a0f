import { median, number, printTable, progress, spread, verdict } from '../figures.js';

const KIB = 1024;
const MIB = 1024 * KIB;
const MOST = 1.5;
// As in sizes.js: caches and the allocator alone account for up to this much.
const LINEAR = 2;
const SIZES = [16 * KIB, MIB, 8 * MIB];
const KINDS = {
  Request: (bytes) => ({ parts: [{ text: 'x'.repeat(bytes) }] }),
  Reply: (bytes) => ({ metadata: { replyBytes: bytes } }),
};

/** The same calls to one gateway and its 1.0 agent, in turns of 1.0 and of 0.3. */
export async function translation(rig) {
  const { options, start, soleGateway } = rig;
  const { caller, program, metrics } = await start(soleGateway);
  let translatedCalls = 0;
  async function cpuPerCall(load, legacy) {
    const { cpu, calls } = await program.cpuOf(() =>
      caller.saturate({ ...load, content: { ...load.content, legacy } }),
    );
    if (legacy) translatedCalls += calls;
    return cpu / calls;
  }
  async function compare(label, load, turns) {
    progress(`  ${label}`);
    const [plain, translated] = [[], []];
    for (let turn = 0; turn < turns; turn++) {
      plain.push(await cpuPerCall(load, false));
      translated.push(await cpuPerCall(load, true));
    }
    const ratio = median(translated.map((cpu, turn) => cpu / plain[turn]));
    return { cells: [label, spread(plain), spread(translated)], ratio, cpu: median(translated) };
  }

  for (const legacy of [false, true]) await cpuPerCall({ seconds: options.warmUp / 2 }, legacy);
  const small = await compare('A small call', { seconds: options.seconds / 4 }, options.rounds * 4);
  const rows = [[...small.cells, `${number(small.ratio, 2)}: ${verdict(small.ratio <= MOST)}`, '']];
  for (const [kind, contentOf] of Object.entries(KINDS)) {
    const perByte = [];
    for (const bytes of SIZES) {
      const load = { count: Math.min(200, (32 * MIB) / bytes), connections: 1, content: contentOf(bytes) };
      const { cells, ratio, cpu } = await compare(`${kind} of ${bytes / KIB} KiB`, load, options.fewerRounds);
      perByte.push(cpu / bytes);
      const growth = perByte[2] / perByte[1];
      const linear = bytes === SIZES[2] ? `${number(growth, 2)}: ${verdict(growth <= LINEAR)}` : '';
      rows.push([...cells, `${number(ratio, 2)}: ${verdict(ratio <= MOST)}`, linear]);
    }
  }
  const counted = (await metrics())('translated_requests_total');
  if (counted !== translatedCalls) throw new Error(`The gateway translated ${counted} calls, not ${translatedCalls}.`);
  printTable(
    'Translation',
    `CPU in µs for a SendMessage to a 1.0 agent, from a 1.0 caller and from a 0.3 one. The ratio should be at most ${MOST}.`,
    ['What', 'Untranslated', 'Translated', 'Ratio', 'A translated byte, 8 MiB ÷ 1 MiB'],
    rows,
  );
  // Its libraries would weigh on the load of every other scenario.
  await (await import('./grpc.js')).grpcTranslation(rig);
}
