// The whole view is in the fragment, so any view can be linked to, also behind a proxy that adds a path.

export type Query = Record<string, string | undefined>;

export interface Route {
  readonly path: readonly string[];
  readonly query: Query;
}

/** The tabs, each with the first path segments that belong to it. */
export const SECTIONS = [
  { label: 'Fleet', path: [], matches: [undefined, 'agents'] },
  { label: 'Tasks', path: ['tasks'], matches: ['tasks'] },
  { label: 'Calls', path: ['calls'], matches: ['calls'] },
  { label: 'Config', path: ['config'], matches: ['config'] },
  { label: 'Usage', path: ['usage'], matches: ['usage'] },
  { label: 'Actions', path: ['actions'], matches: ['actions'] },
];

/** A relative URL, with every segment escaped and empty parameters left out. */
export function urlOf(path: readonly string[], query: Query = {}): string {
  const set = Object.entries(query).filter((entry): entry is [string, string] => Boolean(entry[1]));
  const segments = path.map((segment) => encodeURIComponent(segment.toWellFormed()));
  return segments.join('/') + (set.length > 0 ? `?${new URLSearchParams(set)}` : '');
}

export const linkTo = (path: readonly string[], query?: Query) => `#/${urlOf(path, query)}`;

export function currentRoute(): Route {
  const [, path = '', query] = /^#?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { path: path.split('/').filter(Boolean).map(decode), query: Object.fromEntries(new URLSearchParams(query)) };
}

function decode(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

/** A link to this view with some parameters changed, on its first page unless the change names another. */
export function linkWith(changes: Query): string {
  const { path, query } = currentRoute();
  return linkTo(path, { ...query, cursor: undefined, newer: undefined, offset: undefined, ...changes });
}
