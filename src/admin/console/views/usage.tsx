import type { UsageReport } from '../../api/schemas/usage.js';
import { AgentFilter, ChoiceFilter, TextFilter } from '../components/filters.js';
import { Empty, Page, Pending } from '../components/layout.js';
import { List, Row, Table } from '../components/list.js';
import { humanize, number } from '../format.js';
import { useApi } from '../live.js';
import { linkWith, type Query, urlOf } from '../route.js';

const MONTHS = 14;
const MAX_SHOWN = 200;
const GROUPINGS = [
  ['', 'By team'],
  ['caller', 'By caller'],
  ['agent', 'By agent'],
  ['day', 'By day'],
] as const;
/** What a row opens into. */
const INSIDE = { team: 'caller', caller: 'agent', agent: 'day' } as const;

const monthName = new Intl.DateTimeFormat('en', { month: 'long', year: 'numeric', timeZone: 'UTC' });
const money = new Intl.NumberFormat('en', { minimumFractionDigits: 2, maximumFractionDigits: 4 });
const dateOf = (year: number, month: number, day: number) => new Date(Date.UTC(year, month, day));

function periods() {
  const now = new Date();
  return Array.from({ length: MONTHS }, (_, back) => {
    const first = dateOf(now.getUTCFullYear(), now.getUTCMonth() - back, 1);
    const last = dateOf(first.getUTCFullYear(), first.getUTCMonth() + 1, 0);
    const [from, to] = [first, last].map((date) => date.toISOString().slice(0, 10));
    const label = ['This month', 'Last month'][back] ?? monthName.format(first);
    return { value: back === 0 ? '' : first.toISOString().slice(0, 7), label, from, to };
  });
}

export function UsageView({ query }: { query: Query }) {
  const { by = 'team', month = '', team, caller, agent } = query;
  const months = periods();
  const { from, to } = months.find(({ value }) => value === month) ?? { from: `${month}-01`, to: `${month}-01` };
  const asked = { by, from, to, team, caller, agent };
  const live = useApi<UsageReport>(['usage'], asked);
  const filters = (
    <>
      <ChoiceFilter name="month" label="Month" query={query} choices={months.map((it) => [it.value, it.label])} />
      <ChoiceFilter name="by" label="Group" query={query} choices={GROUPINGS} />
      <TextFilter name="team" label="Team" query={query} />
      <TextFilter name="caller" label="Caller" query={query} />
      <AgentFilter query={query} />
    </>
  );
  return (
    <Page
      title="Usage"
      lead="What agents reported, charged to the caller at the root of each tree of tasks. Days are in UTC."
      actions={<a href={urlOf(['api', 'usage'], { ...asked, format: 'csv' })}>Download CSV</a>}
    >
      <List section="usage" query={query} next={undefined} filters={filters}>
        <Pending live={live} />
        {live.data && <UsageTable rows={live.data.rows} />}
      </List>
    </Page>
  );
}

function UsageTable({ rows }: Pick<UsageReport, 'rows'>) {
  const by = (['team', 'caller', 'agent', 'day'] as const).find((name) => rows[0]?.[name] !== undefined);
  if (!by) return <Empty title="No usage">No call was made in this period, or none that matches.</Empty>;
  return (
    <>
      <Table
        name="usage"
        columns={[humanize(by)]}
        numbers={['Calls', 'Tasks', 'Failed', 'Tokens in', 'Tokens out', 'Cost']}
      >
        {rows.slice(0, MAX_SHOWN).map((row) => {
          const tokens = row.inputTokens + row.outputTokens;
          const isReported = row.reported > 0 || tokens > 0;
          const cost = money.format(row.cost) + (row.unpricedTokens > 0 ? '+' : '');
          return (
            <Row key={row[by]}>
              <td class="first">
                {by === 'day' ? (
                  row.day
                ) : (
                  <a class="clip" href={linkWith({ [by]: row[by], by: INSIDE[by] })} data-row>
                    {row[by]}
                  </a>
                )}
              </td>
              <td class="number" data-label="Calls">
                {number(row.calls)}
              </td>
              <td class="number" data-label="Tasks">
                {number(row.tasks)}
              </td>
              <td class="number" data-label="Failed">
                {number(row.failed)}
              </td>
              <td class="number" data-label="In">
                {isReported ? number(row.inputTokens) : 'unreported'}
              </td>
              <td class="number" data-label="Out">
                {isReported ? number(row.outputTokens) : 'unreported'}
              </td>
              <td class="number" data-label="Cost" title={`${number(row.unpricedTokens)} tokens had no price`}>
                {!isReported ? '–' : tokens > 0 && row.unpricedTokens === tokens ? 'no price' : cost}
              </td>
            </Row>
          );
        })}
      </Table>
      {rows.length > MAX_SHOWN && (
        <Empty title={`${number(rows.length - MAX_SHOWN)} more rows`}>The CSV file has them all.</Empty>
      )}
    </>
  );
}
