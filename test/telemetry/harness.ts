import { text } from 'node:stream/consumers';
import { settingsFrom } from '../../src/config/load.js';
import { createLog } from '../../src/telemetry/log/log.js';
import { startTelemetry } from '../../src/telemetry/telemetry.js';
import { cleanUp } from '../support/cleanup.js';
import { parseMetrics, sumOf } from '../support/metrics.js';

export const OPEN_METRICS = 'application/openmetrics-text;version=1.0.0,text/plain;q=0.5';

const AGENT = { url: 'http://127.0.0.1:9999' };
const DIALECT = { binding: 'jsonrpc', version: '1.0' };

/** Telemetry on its own, for an agent `echo` unless the config names others, fed with made-up calls. */
export async function telemetry(config = {}, sources = {}) {
  const settingsOf = (plain) => settingsFrom({ agents: { echo: AGENT }, ...plain });
  let settings = settingsOf(config);
  const logs = [];
  const log = createLog(settings.log, { write: (line) => logs.push(JSON.parse(line)) });
  const agents = () => Object.keys(settings.agents).map((name) => ({ name, replicas: [] }));
  const running = await startTelemetry(
    settings,
    {
      agents,
      configSources: () => [],
      consumers: () => settings.consumers,
      taskCounts: async () => new Map(),
      ...sources,
    },
    log,
  );
  cleanUp(running.shutdown);

  const page = async (accept) => text((await running.scrape(accept)).body);
  const samples = async () => parseMetrics(await page());
  return {
    ...running,
    logs,
    page,
    samples,
    metric: async (name, labels) => sumOf(await samples(), name, labels),
    reload(next) {
      settings = settingsOf(next);
      running.configure(settings);
    },
    /** Plays one call, and returns what `forwarding` did. With `events` it is a stream. The rest goes in its report. */
    call({ agent = 'echo', headers = {}, head, call: fields, origin, sentText, events, reply, ...report } = {}) {
      const info = arrivalAt(agent, head);
      const call = { method: events ? 'SendStreamingMessage' : 'SendMessage', dialect: DIALECT, ...fields };
      const observer = running.observeCall(info, headers);
      const forwarded = observer.forwarding(call, origin, sentText);
      if (reply) observer.event(reply);
      if (events) observer.streamOpened();
      for (const event of events ?? []) observer.event({ size: 10, ...event });
      const stream = events && { events: events.length, firstEventMs: 2, end: 'completed' };
      observer.finish({
        info,
        dialect: DIALECT,
        call,
        status: 200,
        outcome: 'ok',
        durationMs: 20,
        stream,
        ...report,
      });
      return forwarded;
    },
  };
}

export function arrivalAt(agent, fields) {
  return {
    agent,
    requestId: 'request-1',
    startedAt: Date.now(),
    httpMethod: 'POST',
    httpVersion: '1.1',
    path: `/agents/${agent}`,
    scheme: 'http',
    host: 'gateway.test:8080',
    address: '127.0.0.1',
    ...fields,
  };
}
