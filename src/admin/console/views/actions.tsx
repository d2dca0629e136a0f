import type { AuditPage, AuditRecord, OverrideList } from '../../api/schemas/action.js';
import { Action } from '../components/action.js';
import { Empty, Page, Panel, Pending } from '../components/layout.js';
import { PageLink, Row, Table } from '../components/list.js';
import { dateTime, duration, plural } from '../format.js';
import { useApi, useGateway } from '../live.js';
import { linkTo, linkWith, type Query } from '../route.js';

const KINDS = { '': 'All', action: 'Actions', look: 'Looks', sign_in: 'Failed sign-ins' };

const LABELS: Record<AuditRecord['action'], string> = {
  cancel: 'Cancel task',
  cancel_tree: 'Cancel tree',
  block: 'Block',
  unblock: 'Unblock',
  drain: 'Drain',
  restore: 'Restore',
  read_reason: 'Read a reason',
  failed_sign_in: 'Failed sign-in',
};

const origin = ({ by, at, note }: { by: string; at: number; note?: string }) =>
  [`${by}, ${dateTime(at)}`, note].filter(Boolean).join(' · ');

/** Without `caller`, it asks for one. */
export function BlockAction({ caller }: { caller?: string }) {
  const path = (form: FormData) => ['callers', caller ?? String(form.get('caller')).trim(), 'block'];
  return (
    <Action label={caller ? 'Block caller' : 'Block a caller'} title={`Block ${caller ?? 'a caller'}?`} path={path}>
      <p>Every agent refuses it until it is unblocked. Its open calls and relayed webhooks end. Its tasks go on.</p>
      {!caller && (
        <input type="text" name="caller" aria-label="Caller" placeholder="Consumer, or issuer:subject" required />
      )}
    </Action>
  );
}

export function RestoreAction({ agent, replica }: { agent: string; replica: string }) {
  return (
    <Action label="Restore" title="Restore this replica?" path={['agents', agent, 'replicas', replica, 'restore']}>
      <p>
        <code>{replica}</code> gets new work again.
      </p>
    </Action>
  );
}

export function ActionsView({ query }: { query: Query }) {
  const { user } = useGateway();
  const live = useApi<OverrideList>(['overrides']);
  const { blocks, drains } = live.data ?? {};
  const rights = user.isOperator ? 'an operator' : 'and may only read. Those in admin.operators may act';
  return (
    <Page title="Actions" lead={`You are ${user.name}, ${rights}.`} actions={<BlockAction />}>
      <Pending live={live} />
      <Panel title="Blocked callers">
        {blocks?.length === 0 && <Empty title="Nobody is blocked" />}
        <ul class="items">
          {blocks?.map(({ caller, ...made }) => (
            <li key={caller}>
              <div>
                <a href={linkTo(['tasks'], { caller })}>{caller}</a>
                <span class="sub">{origin(made)}</span>
              </div>
              <Action label="Unblock" title={`Unblock ${caller}?`} path={['callers', caller, 'unblock']}>
                <p>It may call its agents again. Webhooks that the block ended stay ended.</p>
              </Action>
            </li>
          ))}
        </ul>
      </Panel>
      <Panel title="Drained replicas">
        {drains?.length === 0 && <Empty title="No replica is drained">An agent’s page has a button for each.</Empty>}
        <ul class="items">
          {drains?.map(({ agent, replica, ...made }) => (
            <li key={`${agent} ${replica}`}>
              <div>
                <a href={linkTo(['agents', agent])}>{agent}</a> <code>{replica}</code>
                <span class="sub">{origin(made)}</span>
              </div>
              <RestoreAction agent={agent} replica={replica} />
            </li>
          ))}
        </ul>
      </Panel>
      <Audit query={query} />
    </Page>
  );
}

function Audit({ query: { kind = '', cursor } }: { query: Query }) {
  const live = useApi<AuditPage>(['audit'], { kind, cursor });
  const { records = [], next, retentionMs } = live.data ?? {};
  return (
    <Panel title="Audit log" aside={retentionMs && `Kept for ${duration(retentionMs).replace(/ 0 \w+$/, '')}`}>
      <nav class="filters" aria-label="Kinds of record">
        {Object.entries(KINDS).map(([value, label]) =>
          value === kind ? (
            <strong key={value}>{label}</strong>
          ) : (
            <a key={value} href={linkWith({ kind: value })}>
              {label}
            </a>
          ),
        )}
      </nav>
      <Pending live={live} />
      {live.data && records.length === 0 && <Empty title="No records" />}
      {records.length > 0 && (
        <Table name="audit" columns={['What', 'Who', 'On', 'Result']} numbers={['When']}>
          {records.map(({ id, at, action, actor, address, agent, target, note, result, count }) => (
            <Row key={id}>
              <td class="first">
                {LABELS[action]}
                {note && <div class="muted">{note}</div>}
              </td>
              <td>
                {actor ?? address}
                {actor && <span class="sub">{address}</span>}
              </td>
              <td class="whole">
                {agent && target && action !== 'drain' && action !== 'restore' ? (
                  <a href={linkTo(['tasks', agent, target])}>{target}</a>
                ) : (
                  target
                )}
                {agent && <span class="sub">{agent}</span>}
              </td>
              <td>{count === undefined ? result : plural(count, 'time')}</td>
              <td class="number last">{dateTime(at)}</td>
            </Row>
          ))}
        </Table>
      )}
      {(cursor || next) && (
        <nav class="pager" aria-label="Pages of the audit log">
          <PageLink href={cursor && linkWith({})}>← Latest</PageLink>
          <PageLink href={next && linkWith({ cursor: next })}>Older →</PageLink>
        </nav>
      )}
    </Panel>
  );
}
