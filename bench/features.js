import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { freePort, listen } from '../examples/servers.js';
import { grpcCaller } from './grpc-caller.js';

/**
 * What the soak turns on beyond plain calls: translation, gRPC on both sides, a guardrail, MCP, a team's file, a canary,
 * lineage, usage and a budget. `adapt` adds them to a config, and `useEach` makes one checked call of each.
 */
export async function everyFeature({ helper, direct, agent, tokens }) {
  const card = await (await fetch(`${direct.caller.url}/.well-known/agent-card.json`)).json();
  const grpcAgent = await helper('grpc-agent').order('start', card);
  const [stable, canary, teams] = await agent.order('hosts', 4).then((urls) => urls.slice(1));
  const hook = await listen((request, response) => request.resume().on('end', () => response.end('{"action":"pass"}')));
  const folder = mkdtempSync(join(tmpdir(), 'a2a-gateway-teams-'));
  process.on('exit', () => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, 'team.yaml'), JSON.stringify({ agents: { included: { url: teams } } }));
  const address = `127.0.0.1:${await freePort()}`;
  const grpc = grpcCaller(address);
  const authorization = `Bearer ${tokens[1]}`;

  const adapt = (config) => ({
    ...config,
    grpc: { listen: address },
    mcp: { enabled: true, audience: 'agents' },
    include: [join(folder, '*.yaml')],
    prices: { default: { input: 3, output: 15 } },
    budgets: [{ per: 'caller', tokens: 1_000_000_000, window: '30d' }],
    agents: {
      ...config.agents,
      grpc: { url: grpcAgent },
      guarded: { url: stable, guardrails: [{ url: hook.url }] },
      canary: {
        url: [
          { url: stable, weight: 9, release: 'v1' },
          { url: canary, weight: 1, release: 'v2' },
        ],
      },
    },
  });

  async function useEach({ url, caller }) {
    const params = (metadata) => ({
      message: { messageId: randomUUID(), role: 'ROLE_USER', parts: [{ text: 'Hello' }] },
      metadata,
    });
    const send = (name, metadata) => caller.send(name, params(metadata), authorization);
    const tool = { name: 'canary', arguments: { message: 'Finish at once' } };
    const delegate = { url: `${url}/agents/canary/`, authorization, params: params({ tokens: 100 }) };
    const [answers] = await Promise.all([
      Promise.all([
        ...['grpc', 'guarded', 'included'].map((name) => send(name)),
        send('canary', { delegate }),
        grpc.send('canary', params(), authorization).then(JSON.stringify),
        caller.rpc('/mcp', 'tools/call', tool, { authorization, accept: 'application/json, text/event-stream' }),
      ]),
      caller.call({ legacy: true }),
    ]);
    const wrong = answers.find((answer) => !/completed/i.test(answer));
    if (wrong) throw new Error(`A wrong reply from ${url}: ${wrong.slice(0, 500)}`);
    // One more for the delegated call.
    caller.made.calls += answers.length + 1;
    caller.made.tasks += answers.length + 1;
  }

  return { adapt, useEach };
}
