import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { parse } from 'yaml';
import { research } from './agents/research.js';
import { travel } from './agents/travel.js';
import { weather } from './agents/weather.js';
import { agentApp } from './sdk/agent.js';
import { connect } from './sdk/client.js';
import { listen } from './servers.js';
import { runEachOnce, runForever } from './traffic.js';

const AGENTS = { weather, travel, research };

/**
 * Starts the sample agents and a webhook, on ephemeral loopback ports. Given the `host` name under which other
 * containers reach this one, they listen there, on the ports of gateway.yaml.
 * `pace` is the milliseconds that a step of an agent's work takes on average.
 */
export async function startFleet({ host, pace = 400 } = {}) {
  const stopping = new AbortController();
  const pause = (steps, signal) => sleep(steps * pace * (0.5 + Math.random()), undefined, { signal, ref: false });

  const serve = (handler, port) => listen(handler, host && { host, port });
  let gatewayInUse;

  /** One agent calls another. Passing on the turn's trace context makes the new task a child of the turn's. */
  async function ask({ headers: { traceparent } }, agent, text, consumer) {
    const headers = { ...(traceparent && { traceparent }), ...(consumer && { 'x-api-key': keyOf(consumer) }) };
    const client = await connect(`${gatewayInUse}/agents/${agent}/`, { headers });
    const answer = { text: '', state: undefined };
    for await (const event of client.stream(text)) {
      answer.text += event.text;
      answer.state = event.state ?? answer.state;
    }
    return answer;
  }

  async function startAgent(definition, port) {
    const server = await serve((request, response) => app(request, response), port);
    const freshApp = () => agentApp({ ...definition, url: server.url });
    let app = freshApp();
    /** Drops every connection, forgets every task, and comes back once `whileDown` is done. */
    async function crash(whileDown) {
      await server.stop();
      try {
        await whileDown();
      } finally {
        app = freshApp();
        if (!stopping.signal.aborted) await server.start();
      }
    }
    return { ...server, definition, crash };
  }

  const webhook = await serve(flakyWebhook(), 9100);
  const agents = {};
  for (const [index, [name, define]] of Object.entries(AGENTS).entries()) {
    agents[name] = await startAgent(define({ pause, ask }), 9101 + index);
  }
  const context = (gatewayUrl) => ({
    gatewayUrl,
    agents,
    pause,
    webhookUrl: webhook.url,
    client: (agent, consumer, binding) => fleet.client(gatewayUrl, agent, consumer, binding),
  });

  const fleet = {
    agents,
    /** The config of a gateway at `gatewayUrl`, less its listeners and store. */
    config(gatewayUrl) {
      const config = parse(readFileSync(new URL('gateway.yaml', import.meta.url), 'utf8'));
      for (const [name, { url }] of Object.entries(agents)) config.agents[name].url = url;
      config.agents.research.push.callbackUrl = gatewayUrl;
      return { mcp: config.mcp, consumers: config.consumers, defaults: config.defaults, agents: config.agents };
    },
    /** An official client that calls `agent` through the gateway with the key of `consumer`, if one is named. */
    client(gatewayUrl, agent, consumer, binding) {
      gatewayInUse = gatewayUrl;
      const { version, security } = agents[agent].definition;
      const key = keyOf(consumer);
      const credential = security?.schemes.token ? { authorization: `Bearer ${key}` } : { 'x-api-key': key };
      return connect(`${gatewayUrl}/agents/${agent}/`, { version, binding, headers: consumer && credential });
    },
    /** Runs every scenario once, and rejects if one does not go as written. */
    round: (gatewayUrl) => runEachOnce(context(gatewayUrl)),
    /** Runs scenarios until the fleet stops. */
    traffic: (gatewayUrl) => runForever(context(gatewayUrl), stopping.signal),
    async stop() {
      stopping.abort();
      await Promise.all([webhook, ...Object.values(agents)].map((server) => server.stop()));
    },
  };
  return fleet;
}

export const keyOf = (consumer) => `demo-${consumer}-key`;

/** Refuses the first delivery and every twentieth after it, which the gateway then retries. */
function flakyWebhook() {
  let deliveries = 0;
  return (request, response) => {
    request.resume();
    response.writeHead(deliveries++ % 20 === 0 ? 503 : 204).end();
  };
}
