import type { ComponentChildren } from 'preact';
import type { Tone } from '../format.js';
import { linkTo, type Query } from '../route.js';

// The lists behind the figures. They take the figures' own window, so that a count equals its list.

export const recentCalls = (query: Query) => linkTo(['calls'], { ...query, recent: 'true' });
export const failedTasks = (agent: string | undefined) => linkTo(['tasks'], { agent, state: 'failed', recent: 'true' });
export const openTasks = (agent: string | undefined) => linkTo(['tasks'], { agent, open: 'true' });

interface CountProps {
  of: number;
  href: string;
  tone?: Tone;
  children: ComponentChildren;
}

/** A count that links to what it counts, unless that is nothing. */
export function Count({ of, href, tone, children }: CountProps) {
  if (of === 0) return <span>{children}</span>;
  return (
    <a class={tone ? `count toned ${tone}` : 'count'} href={href}>
      {children}
    </a>
  );
}
