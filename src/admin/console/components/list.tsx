import type { ComponentChildren } from 'preact';
import { ANONYMOUS_NAME } from '../../../model/caller.js';
import { number } from '../format.js';
import { type Live, useApi } from '../live.js';
import { linkTo, linkWith, type Query } from '../route.js';

const PAGE_SIZE = 25;
const MAX_NEWER_PAGES = 20;
const HOLD_AFTER_POINTER_MS = 1_500;
let pointedAt = Number.NEGATIVE_INFINITY;

/** A list is not refreshed while a row is focused, open or about to be clicked. */
function isListInUse(): boolean {
  const inUse = '.list :is(a[data-row]:focus, [data-row]:focus-visible, [aria-expanded="true"])';
  return performance.now() - pointedAt < HOLD_AFTER_POINTER_MS || document.querySelector(inUse) !== null;
}

/** The page of a list that the URL asks for. */
export function useList<Page>(section: string, { newer: _newer, ...query }: Query): Live<Page> {
  return useApi<Page>([section], { ...query, limit: `${PAGE_SIZE}` }, isListInUse);
}

export const hasFilter = ({ cursor: _cursor, newer: _newer, ...filters }: Query) =>
  Object.values(filters).some(Boolean);

// A cursor leads only to older pages, so the URL's `newer` keeps those of the pages on the way here.

export function olderPage({ cursor, newer }: Query, next: string): string {
  const passed = [...(newer?.split('.') ?? []), cursor].filter(Boolean);
  return linkWith({ cursor: next, newer: passed.slice(-MAX_NEWER_PAGES).join('.') });
}

function newerPage({ newer }: Query): string {
  const passed = newer?.split('.') ?? [];
  return linkWith({ cursor: passed.pop(), newer: passed.join('.') });
}

interface ListProps {
  section: string;
  query: Query;
  /** The cursor of the next page. */
  next: string | undefined;
  filters: ComponentChildren;
  children: ComponentChildren;
}

/** The frame of a live list, with its filters and its paging. */
export function List({ section, query, next, filters, children }: ListProps) {
  return (
    <section class="panel list">
      <search class="filters">
        {filters}
        {hasFilter(query) && <a href={linkTo([section])}>Clear</a>}
      </search>
      <div
        onPointerMove={() => {
          pointedAt = performance.now();
        }}
      >
        {children}
      </div>
      {(query.cursor || next) && (
        <nav class="pager" aria-label="Pages">
          <PageLink href={query.cursor && newerPage(query)}>← Newer</PageLink>
          {query.newer && <PageLink href={linkWith({})}>Newest</PageLink>}
          <PageLink href={next && olderPage(query, next)}>Older →</PageLink>
        </nav>
      )}
    </section>
  );
}

export function PageLink({ href, children }: { href: string | undefined; children: string }) {
  if (!href) return <span class="button disabled">{children}</span>;
  // Once the link has been followed, so that Back finds the page before as it was left.
  const showTop = (panel: Element | null) => requestAnimationFrame(() => panel?.scrollIntoView());
  return (
    <a class="button" href={href} onClick={({ currentTarget }) => showTop(currentTarget.closest('.panel'))}>
      {children}
    </a>
  );
}

interface OffsetPagerProps {
  label: string;
  offset: number;
  pageSize: number;
  total: number;
  /** Further parameters of its links. */
  query?: Query;
}

/** The paging of a list whose length is known. */
export function OffsetPager({ label, offset, pageSize, total, query }: OffsetPagerProps) {
  if (total <= pageSize) return null;
  const from = (start: number) => linkWith({ ...query, offset: `${Math.max(0, start)}` });
  return (
    <nav class="pager" aria-label={label}>
      <PageLink href={offset > 0 ? from(offset - pageSize) : undefined}>← Previous</PageLink>
      <span>
        {offset + 1}–{Math.min(offset + pageSize, total)} of {number(total)}
      </span>
      <PageLink href={offset + pageSize < total ? from(offset + pageSize) : undefined}>Next →</PageLink>
    </nav>
  );
}

export function CallerCell({ name }: { name: string | undefined }) {
  return (
    <td class="caller">
      <span class={name ? 'clip' : 'muted'}>{name ?? ANONYMOUS_NAME}</span>
    </td>
  );
}

/** A table row that acts, when clicked anywhere, as its `data-row` control does. */
export function Row({ children }: { children: ComponentChildren }) {
  return (
    <tr
      class="row"
      onClick={({ target, currentTarget }) => {
        if (getSelection()?.type === 'Range') return;
        const control = currentTarget.querySelector<HTMLElement>('[data-row]');
        // The focus is how Back finds the row again.
        control?.focus({ preventScroll: true });
        if (!(target as Element).closest('a, button')) control?.click();
      }}
    >
      {children}
    </tr>
  );
}

interface TableProps {
  name: string;
  columns: readonly string[];
  /** Further columns, aligned to the right. */
  numbers: readonly string[];
  children: ComponentChildren;
}

export function Table({ name, columns, numbers, children }: TableProps) {
  return (
    <table class={name}>
      <thead>
        <tr>
          {[...columns, ...numbers].map((title) => (
            <th key={title} class={numbers.includes(title) ? 'number' : undefined}>
              {title}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>{children}</tbody>
    </table>
  );
}
