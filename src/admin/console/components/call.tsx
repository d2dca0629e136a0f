import { VERDICT_OF } from '../../../model/verdict.js';
import { labelOf, reportsFailedTask } from '../../api/labels.js';
import type { Call } from '../../api/schemas/call.js';
import { dateTime, duration, humanize, plural, STATE_TONES, type Tone } from '../format.js';
import { linkTo } from '../route.js';
import { Badge } from './badges.js';
import { TraceLink } from './controls.js';
import { Facts, Prose } from './layout.js';

const BINDINGS = { jsonrpc: 'JSON-RPC', rest: 'HTTP+JSON', grpc: 'gRPC' };

export const nameOf = ({ method, httpMethod, path }: Call) => method ?? `${httpMethod} ${path}`;

function toneOf(call: Call): Tone {
  if (call.state && reportsFailedTask(call)) return STATE_TONES[call.state];
  if (call.outcome === 'ok') return 'good';
  return ({ ok: 'quiet', caller_error: 'warn', refused: 'warn', failed: 'bad' } as const)[VERDICT_OF[call.outcome]];
}

export const OutcomeBadge = ({ call }: { call: Call }) => <Badge tone={toneOf(call)}>{labelOf(call)}</Badge>;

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
          Guardrails: call.guardrails,
          Trace: call.traceId && <TraceLink id={call.traceId} />,
        }}
      />
    </div>
  );
}
