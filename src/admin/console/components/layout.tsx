import type { ComponentChildren } from 'preact';
import { useEffect } from 'preact/hooks';
import type { Tone } from '../format.js';
import type { Live } from '../live.js';
import { linkBackTo } from '../navigation.js';
import { Icon } from './icon.js';

interface Parent {
  children?: ComponentChildren;
}

interface PageProps extends Parent {
  title: string;
  up?: { label: string; path: readonly string[] };
  badges?: ComponentChildren;
  lead?: ComponentChildren;
  actions?: ComponentChildren;
}

export function Page({ title, up, badges, lead, actions, children }: PageProps) {
  useEffect(() => {
    document.title = `${title} · a2a-gateway`;
  }, [title]);
  return (
    <>
      <header class="page-head">
        <div>
          {up && <a {...linkBackTo(up.path)}>← {up.label}</a>}
          <div class="headline">
            <h1>{title}</h1>
            {badges}
          </div>
          {lead && <p class="lead">{lead}</p>}
        </div>
        {actions && <div class="actions">{actions}</div>}
      </header>
      {children}
    </>
  );
}

export function Panel({ title, aside, children }: Parent & { title: string; aside?: ComponentChildren }) {
  return (
    <section class="panel" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {aside && <div class="aside">{aside}</div>}
      </header>
      {children}
    </section>
  );
}

export function Empty({ title, children }: Parent & { title: string }) {
  return (
    <div class="empty">
      <strong>{title}</strong>
      <div>{children}</div>
    </div>
  );
}

export function Notice({ tone, title, children }: Parent & { tone: Tone; title: ComponentChildren }) {
  return (
    <div class={`notice ${tone}`} role="status">
      <Icon name="alert" />
      <div>
        <strong>{title}</strong>
        <div>{children}</div>
      </div>
    </div>
  );
}

/** Labelled values. Those that are missing are left out. */
export function Facts({ of }: { of: Record<string, ComponentChildren> }) {
  return (
    <dl class="facts">
      {Object.entries(of)
        .filter(([, value]) => value)
        .map(([label, value]) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

/** The gateway's own advice, with what it puts in backticks shown as code. */
export function Prose({ text }: { text: string }) {
  return <>{text.split('`').map((part, nth) => (nth % 2 === 0 ? part : <code key={part}>{part}</code>))}</>;
}

/** Shows that data is loading, could not be loaded, or is out of date. */
export function Pending({ live: { data, error, status } }: { live: Live<unknown> }) {
  if (data) return error && status ? <Notice tone="warn" title={`This is out of date. ${error}`} /> : null;
  if (error) return <Empty title={status === 404 ? 'Not found' : 'This cannot be shown'}>{error}</Empty>;
  return <div class="empty loading">Loading…</div>;
}
