import { type ReplicaEntry, specOf } from '../model/replica-spec.js';

/** A card's own URL, written where an agent's base URL goes. */
interface CardUrl {
  readonly base: string;
  /** Relative to the base, as `card.url` takes it. */
  readonly card: string;
}

/** The base is what precedes /.well-known/, or else the host's root. Undefined when the URL is not a card's. */
export function readCardUrl(text: string): CardUrl | undefined {
  const url = URL.parse(text);
  if (!url) return undefined;
  const { origin, pathname, search } = url;
  const wellKnown = pathname.indexOf('/.well-known/');
  if (wellKnown < 0 && !/(agent|card)\.json$/i.test(pathname)) return undefined;
  const end = Math.max(0, wellKnown);
  return { base: origin + pathname.slice(0, end), card: `.${pathname.slice(end)}${search}` };
}

/** An agent's settings with a card's URL in `url` taken apart into `url` and `card.url`. */
export function withBaseUrls<Agent extends { url: ReplicaEntry[]; card: { url?: string } }>(agent: Agent): Agent {
  const card = agent.url.map((entry) => readCardUrl(specOf(entry).url)).find(Boolean)?.card;
  if (card === undefined) return agent;
  const baseOf = (url: string) => readCardUrl(url)?.base ?? url;
  const url = agent.url.map((it) => (typeof it === 'string' ? baseOf(it) : { ...it, url: baseOf(it.url) }));
  return { ...agent, url, card: { ...agent.card, url: card } };
}
