import { useLayoutEffect, useState } from 'preact/hooks';
import { currentRoute, linkTo, type Route } from './route.js';

// Moving between views. All of it is done before the browser handles the next key, so that no keystroke lands in the
// view before, or has its field taken away: hence popstate and layout effects, not hashchange and passive effects.

const MAX_PLACES = 50;
/** The state of a history entry that has been shown. One that a link has just made has none. */
const VISITED = 'visited';

/** Where the operator was on leaving a view. */
interface Place {
  readonly scrollY: number;
  /** The link of the row that had the focus. */
  readonly row: string | undefined;
}

/** By fragment, the last one left last. */
const places = new Map<string, Place>();
let shown = location.hash || '#/';
let returnLink: string | undefined;
let returnedTo: Place | undefined;

const pathOf = (href: string) => href.split('?')[0];

export function navigate(href: string, { replace = false } = {}): void {
  if (href === shown) return;
  history[replace ? 'replaceState' : 'pushState'](null, '', href);
  dispatchEvent(new PopStateEvent('popstate'));
}

/** The props of a link to a view as it was last left: its filters, page, scroll position and row. */
export function linkBackTo(path: readonly string[]) {
  const href = [...places.keys()].findLast((left) => pathOf(left) === linkTo(path)) ?? linkTo(path);
  return {
    href,
    onClick() {
      returnLink = href;
    },
  };
}

/** Whether the view was reached by Back, Forward or `linkBackTo`. */
export const isReturning = () => returnedTo !== undefined;

function rememberPlace(): void {
  places.delete(shown);
  places.set(shown, { scrollY, row: document.querySelector('a[data-row]:focus')?.getAttribute('href') ?? undefined });
  if (places.size > MAX_PLACES) places.delete(places.keys().next().value as string);
}

function takePlace({ scrollY, row }: Place): void {
  const link = row && document.querySelector<HTMLElement>(`a[data-row][href="${CSS.escape(row)}"]`);
  (link || document.querySelector('main'))?.focus({ preventScroll: true });
  scrollTo(0, scrollY);
}

/** The view to show. The page's scroll position and focus follow it. */
export function useRoute(): Route {
  const [{ route, place }, setVisit] = useState<{ route: Route; place?: Place }>(() => ({ route: currentRoute() }));
  useLayoutEffect(() => {
    function follow() {
      const href = location.hash || '#/';
      const isOtherView = pathOf(href) !== pathOf(shown);
      rememberPlace();
      returnedTo = history.state === VISITED || href === returnLink ? places.get(href) : undefined;
      returnLink = undefined;
      shown = href;
      history.replaceState(VISITED, '');
      const top = isOtherView ? { scrollY: 0, row: undefined } : undefined;
      setVisit({ route: currentRoute(), place: returnedTo ?? top });
    }
    history.scrollRestoration = 'manual';
    history.replaceState(VISITED, '');
    addEventListener('popstate', follow);
    return () => removeEventListener('popstate', follow);
  }, []);
  useLayoutEffect(() => {
    if (place) takePlace(place);
  }, [place]);
  return route;
}
