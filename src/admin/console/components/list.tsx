import type { ComponentChildren } from 'preact';
import { ANONYMOUS } from '../../history/callers.js';
import { linkTo, linkWith, type Query } from '../route.js';

const HOLD_AFTER_POINTER_MS = 1_500;
let pointedAt = Number.NEGATIVE_INFINITY;

/** A list is not refreshed while a row is focused, open or about to be clicked. */
export function isListInUse(): boolean {
  const inUse = '.list :is([data-row]:focus-visible, [aria-expanded="true"])';
  return performance.now() - pointedAt < HOLD_AFTER_POINTER_MS || document.querySelector(inUse) !== null;
}

export const hasFilter = ({ cursor: _cursor, ...filters }: Query) => Object.values(filters).some(Boolean);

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
          <PageLink href={query.cursor && linkWith({})}>← Newest</PageLink>
          <PageLink href={next && linkWith({ cursor: next })}>Older →</PageLink>
        </nav>
      )}
    </section>
  );
}

export function PageLink({ href, children }: { href: string | undefined; children: string }) {
  if (!href) return <span class="button disabled">{children}</span>;
  return (
    <a class="button" href={href} onClick={({ currentTarget }) => currentTarget.closest('.panel')?.scrollIntoView()}>
      {children}
    </a>
  );
}

export function CallerCell({ name }: { name: string | undefined }) {
  return (
    <td class="caller">
      <span class={name ? 'clip' : 'muted'}>{name ?? ANONYMOUS}</span>
    </td>
  );
}

/** A table row that acts, when clicked anywhere, as its `data-row` control does. */
export function Row({ children }: { children: ComponentChildren }) {
  return (
    <tr
      class="row"
      onClick={({ target, currentTarget }) => {
        if ((target as Element).closest('a, button') || getSelection()?.type === 'Range') return;
        currentTarget.querySelector<HTMLElement>('[data-row]')?.click();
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
