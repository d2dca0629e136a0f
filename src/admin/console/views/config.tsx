import type { ComponentChildren } from 'preact';
import { CONFIG_PAGE_SIZE } from '../../api/page-sizes.js';
import type { KeyPage, SourcePage } from '../../api/schemas/config.js';
import { Badge } from '../components/badges.js';
import { TextFilter } from '../components/filters.js';
import { Empty, Notice, Page, Panel, Pending } from '../components/layout.js';
import { OffsetPager, Row, Table } from '../components/list.js';
import { ago, dateTime, humanize, number, plural, type Tone } from '../format.js';
import { useApi, useGateway } from '../live.js';
import { linkTo, type Query } from '../route.js';

const MAX_AGENTS_NAMED = 3;
/** As in the alert A2AKeyExpiring. */
const SOON_MS = 14 * 86_400_000;

export function ConfigView({ query }: { query: Query }) {
  const search = <TextFilter name="q" label="Find a source or key" query={query} />;
  // A new search starts on the first page, since `linkWith` drops `offset`.
  const offsetOf = (list: string) => (query.list === list ? Number(query.offset ?? 0) : 0);
  return (
    <Page title="Config" actions={search}>
      <Sources q={query.q} offset={offsetOf('sources')} />
      <Keys q={query.q} offset={offsetOf('keys')} />
    </Page>
  );
}

interface ListProps {
  q: string | undefined;
  offset: number;
}

function Sources({ q, offset }: ListProps) {
  const live = useApi<SourcePage>(['sources'], { q, offset: `${offset}` });
  const { now } = useGateway();
  const { sources = [], total = 0 } = live.data ?? {};
  return (
    <Panel title="Sources" aside="Included files and Services">
      <Pending live={live} />
      {live.data && total === 0 && <Empty title={q ? 'No source matches' : 'Only the main file is served'} />}
      {sources
        .filter(({ problems }) => problems.length > 0)
        .map(({ id, problems, agents, brokenSince = now }) => (
          <Notice key={id} tone="bad" title={`${id} has ${plural(problems.length, 'mistake')}`}>
            First seen {ago(brokenSince, now)}.{' '}
            {agents.length > 0 ? 'Its last good agents are served.' : 'No agent is served from it.'}
            <pre>{problems.join('\n')}</pre>
          </Notice>
        ))}
      {sources.length > 0 && (
        <Table name="sources" columns={['Source', 'State', 'Maintainer', 'Agents']} numbers={['Consumers']}>
          {sources.map(({ id, problems, warnings, maintainer, agents, consumers }) => (
            <Row key={id}>
              <td class="first">
                <span class="clip name">{id}</span>
              </td>
              <td class="status">
                <Badge tone={problems.length > 0 ? 'bad' : 'good'}>{problems.length > 0 ? 'Broken' : 'Served'}</Badge>
              </td>
              <td>
                <span class="clip">{maintainer}</span>
              </td>
              <td class="whole">
                {agents.slice(0, MAX_AGENTS_NAMED).map((name, nth) => (
                  <span key={name}>
                    {nth > 0 && ', '}
                    <a href={linkTo(['agents', name])}>{name}</a>
                  </span>
                ))}
                {agents.length > MAX_AGENTS_NAMED && ` and ${number(agents.length - MAX_AGENTS_NAMED)} more`}
                {warnings[0] && <div class="muted">{warnings[0]}</div>}
              </td>
              <td class="number last">{plural(consumers, 'consumer')}</td>
            </Row>
          ))}
        </Table>
      )}
      <Pager list="sources" offset={offset} total={total} />
    </Panel>
  );
}

function Keys({ q, offset }: ListProps) {
  const live = useApi<KeyPage>(['keys'], { q, offset: `${offset}` });
  const { now } = useGateway();
  const { keys = [], total = 0, storeIsDown } = live.data ?? {};
  return (
    <Panel title="API keys" aside="Each is shown by the start of its SHA-256">
      <Pending live={live} />
      {live.data && total === 0 && <Empty title={q ? 'No key matches' : 'No consumer has a key'} />}
      {keys.length > 0 && (
        <Table name="keys" columns={['Consumer', 'State', 'Key', 'Expiry']} numbers={['Last used']}>
          {keys.map(({ consumer, id, state, expires, lastUsedAt }) => {
            const endsSoon = state === 'active' && expires !== undefined && expires - now < SOON_MS;
            const tone: Tone = endsSoon ? 'warn' : state === 'active' ? 'good' : 'quiet';
            return (
              <Row key={`${consumer} ${id}`}>
                <td class="first">
                  <span class="clip name">{consumer}</span>
                </td>
                <td class="status">
                  <Badge tone={tone}>{endsSoon ? 'Expires soon' : humanize(state)}</Badge>
                </td>
                <td>
                  <code>{id}</code>
                </td>
                <td>{expires === undefined ? <Muted>No expiry</Muted> : dateTime(expires)}</td>
                <td class="number last">
                  {lastUsedAt ? (
                    ago(lastUsedAt, now)
                  ) : (
                    <Muted>{storeIsDown ? 'The store is down' : 'No use seen'}</Muted>
                  )}
                </td>
              </Row>
            );
          })}
        </Table>
      )}
      <Pager list="keys" offset={offset} total={total} />
    </Panel>
  );
}

const Muted = ({ children }: { children: ComponentChildren }) => <span class="muted">{children}</span>;

const Pager = ({ list, ...page }: { list: string; offset: number; total: number }) => (
  <OffsetPager label={`Pages of ${list}`} pageSize={CONFIG_PAGE_SIZE} query={{ list }} {...page} />
);
