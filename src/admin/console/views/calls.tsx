import { useState } from 'preact/hooks';
import { OUTCOME_LABELS } from '../../api/labels.js';
import type { Call, CallPage } from '../../api/schemas/call.js';
import { CallDetails, nameOf, OutcomeBadge } from '../components/call.js';
import { AgentFilter, CallerFilter, ChoiceFilter, RecentFilter, TextFilter } from '../components/filters.js';
import { Empty, Page, Pending } from '../components/layout.js';
import { CallerCell, hasFilter, List, Row, Table, useList } from '../components/list.js';
import { duration, number, plural, timeOfDay } from '../format.js';
import { useGateway } from '../live.js';
import type { Query } from '../route.js';

const CHOICES = [
  ['', 'All outcomes'] as const,
  ['failed', 'All failed'] as const,
  ['refused', 'All refused'] as const,
  ['errors', 'Refused or failed'] as const,
  ...Object.entries(OUTCOME_LABELS),
];

export function CallsView({ query }: { query: Query }) {
  const live = useList<CallPage>('calls', query);
  const { store, instance } = useGateway();
  const calls = live.data?.calls;
  const filters = (
    <>
      <TextFilter name="search" label="Search by status, id, method or reason" query={query} />
      <AgentFilter query={query} />
      <ChoiceFilter name="outcome" label="Outcome" query={query} choices={CHOICES} />
      <CallerFilter query={query} />
      <RecentFilter query={query} />
    </>
  );
  const lead =
    store === 'redis'
      ? `The recent calls of this process alone (${instance}), refusals included. Other gateways keep their own.`
      : 'Recent calls, refusals included. Open one to see what happened and what to do.';
  return (
    <Page title="Calls" lead={lead}>
      <List section="calls" query={query} next={live.data?.next} filters={filters}>
        <Pending live={live} />
        {live.data && live.data.total > 0 && <Total {...live.data} />}
        {calls && (calls.length > 0 ? <CallTable calls={calls} linked={query.search} /> : <NoCalls query={query} />)}
      </List>
    </Page>
  );
}

function Total({ total, kept, incomplete }: CallPage) {
  return (
    <p class="total">
      {plural(total, 'call')}
      {kept < total && `, of which the latest ${number(kept)} are kept. The access log has the rest.`}
      {incomplete && '. Earlier ones may match but are no longer kept; the access log has them.'}
    </p>
  );
}

function NoCalls({ query }: { query: Query }) {
  return hasFilter(query) || query.cursor ? (
    <Empty title="No recent call matches">
      Only the latest calls are kept; the access log has the rest. <a href="#/calls">Show all calls</a>
    </Empty>
  ) : (
    <Empty title="No calls yet">
      Each call shows up here when it ends. The URL to give a client is on its agent's page, under{' '}
      <a href="#/">Fleet</a>.
    </Empty>
  );
}

/** The call whose request id is `linked` starts out open. */
function CallTable({ calls, linked }: { calls: readonly Call[]; linked: string | undefined }) {
  return (
    <Table name="calls" columns={['Call', 'Outcome', 'Agent', 'Caller']} numbers={['Duration', 'Arrived']}>
      {calls.map((call) => (
        <CallRow key={call.sequence} call={call} isLinked={call.requestId === linked} />
      ))}
    </Table>
  );
}

function CallRow({ call, isLinked }: { call: Call; isLinked: boolean }) {
  const [chosen, choose] = useState<boolean | undefined>(undefined);
  const isOpen = chosen ?? isLinked;
  return (
    <>
      <Row>
        <td class="first">
          <button type="button" class="disclosure" aria-expanded={isOpen} onClick={() => choose(!isOpen)} data-row>
            <span class="clip">{nameOf(call)}</span>
          </button>
          {call.explanation && <span class="sub">{call.explanation}</span>}
        </td>
        <td class="status">
          <OutcomeBadge call={call} />
        </td>
        <td>{call.agent ?? <span class="muted">no agent</span>}</td>
        <CallerCell name={call.caller} />
        <td class="number">{duration(call.durationMs)}</td>
        <td class="number muted last">{timeOfDay(call.at)}</td>
      </Row>
      {isOpen && (
        <tr class="opened">
          <td colSpan={6}>
            <CallDetails call={call} />
          </td>
        </tr>
      )}
    </>
  );
}
