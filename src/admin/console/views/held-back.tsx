import type { SharesReport } from '../../api/schemas/share.js';
import { Badge } from '../components/badges.js';
import { Panel } from '../components/layout.js';
import { Row, Table } from '../components/list.js';
import { ago, humanize, number } from '../format.js';
import { useApi, useGateway } from '../live.js';
import { linkTo } from '../route.js';

const MAX_ROWS = 10;

const SHORT_OF: Record<SharesReport['shortages'][number]['resource'], string> = {
  bytes: 'Buffers',
  time: 'Processor time',
  heap: 'Heap',
  connections: 'Connections',
  calls: "The agent's calls at once",
  records: 'Room in the store',
  follow_ups: 'Follow-ups',
};

/** Who is being slowed or refused for taking too much, and why. Nothing is shown while no one is. */
export function HeldBack() {
  const shortages = useApi<SharesReport>(['shares']).data?.shortages ?? [];
  const { agents, now } = useGateway();
  if (shortages.length === 0) return null;
  return (
    <Panel title="Held back" aside="Heavy users who made way for others">
      <Table name="held-back" columns={['Caller', 'Agent', 'Was', 'Why', 'Last']} numbers={['Times']}>
        {shortages.slice(0, MAX_ROWS).map(({ agent, caller, resource, action, detail, count, lastAt }) => (
          <Row key={`${agent} ${resource} ${action} ${caller}`}>
            <td class="first">
              <span class="clip name">{caller}</span>
            </td>
            <td>
              {agents.includes(agent) ? (
                <a href={linkTo(['agents', agent])} data-row>
                  {agent}
                </a>
              ) : (
                'None'
              )}
            </td>
            <td class="status">
              <Badge tone={action === 'slowed' ? 'warn' : 'bad'}>{humanize(action)}</Badge>
            </td>
            <td class="whole">
              {SHORT_OF[resource]}: <span class="muted">{detail}</span>
            </td>
            <td>{ago(lastAt, now)}</td>
            <td class="number last">×{number(count)}</td>
          </Row>
        ))}
      </Table>
    </Panel>
  );
}
