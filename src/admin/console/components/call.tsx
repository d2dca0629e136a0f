import type { Call } from '../../api/schemas.js';
import { dateTime, duration, humanize, plural, type Tone } from '../format.js';
import { linkTo } from '../route.js';
import { Badge } from './badges.js';
import { TraceLink } from './controls.js';
import { Facts, Prose } from './layout.js';

export const OUTCOMES: Record<Call['outcome'], readonly [string, Tone]> = {
  ok: ['OK', 'good'],
  unauthenticated: ['Unauthenticated', 'warn'],
  forbidden: ['Forbidden', 'warn'],
  rate_limited: ['Over a limit', 'warn'],
  invalid: ['Invalid', 'warn'],
  not_found: ['Not found', 'warn'],
  caller_error: ['Caller’s mistake', 'warn'],
  agent_error: ['Agent error', 'bad'],
  upstream_failure: ['Agent failure', 'bad'],
  unavailable: ['Unavailable', 'bad'],
  client_closed: ['Caller left', 'quiet'],
};

const BINDINGS = { jsonrpc: 'JSON-RPC', rest: 'HTTP+JSON' };

export const nameOf = ({ method, httpMethod, path }: Call) => method ?? `${httpMethod} ${path}`;

export function OutcomeBadge({ call: { outcome, status } }: { call: Call }) {
  const [label, tone] = OUTCOMES[outcome];
  // JSON-RPC sends errors with 200, and "200 Not found" would only confuse.
  return <Badge tone={tone}>{status >= 400 && status !== 499 ? `${status} ${label}` : label}</Badge>;
}

export function CallDetails({ call }: { call: Call }) {
  const { agent, taskId, binding, streamEnd } = call;
  return (
    <div class="call-details">
      {(call.detail || call.remedy) && (
        <div class="advice">
          <Facts of={{ Detail: call.detail, 'What to do': call.remedy && <Prose text={call.remedy} /> }} />
        </div>
      )}
      <Facts
        of={{
          'Request id': <a href={linkTo(['calls'], { search: call.requestId })}>{call.requestId}</a>,
          Arrived: dateTime(call.at),
          Request: `${call.httpMethod} ${call.path}`,
          Reply: [`HTTP ${call.status}`, call.reason, duration(call.durationMs)].filter(Boolean).join(' · '),
          Protocol: binding !== 'http' && `A2A ${call.version} over ${BINDINGS[binding]}`,
          Client: [call.address, call.userAgent].filter(Boolean).join(' · '),
          Agent: agent && <a href={linkTo(['agents', agent])}>{agent}</a>,
          Replica: call.replica,
          Task: agent && taskId && <a href={linkTo(['tasks', agent, taskId])}>{taskId}</a>,
          'Last state': call.state && humanize(call.state),
          Stream: streamEnd && `${plural(call.streamEvents ?? 0, 'event')} · ${humanize(streamEnd)}`,
          Trace: call.traceId && <TraceLink id={call.traceId} />,
        }}
      />
    </div>
  );
}
