import type { PlainReply } from '../model/http.js';
import { Refusal } from '../model/refusal.js';
import type { AgentCards } from './agent-cards.js';
import type { CardSnapshot } from './snapshot.js';

const FILTERS = ['skill', 'tag', 'q'];
const MAX_TERMS = 16;
const CACHE_CONTROL = 'public, max-age=30';

/** What a card adds to its agent's entry, prepared once for each snapshot. Search terms are in lower case. */
interface Listing {
  readonly card: object | null;
  readonly skills: ReadonlySet<string>;
  readonly tags: ReadonlySet<string>;
  readonly text: string;
}

const NO_LISTING: Listing = { card: null, skills: new Set(), tags: new Set(), text: '' };

const listings = new WeakMap<CardSnapshot, Listing>();

function createListing(snapshot: CardSnapshot): Listing {
  const { name, description, version, versions, bindings, skills } = snapshot.summary;
  const lower = (words: readonly string[]) => new Set(words.map((word) => word.toLowerCase()));
  const words = skills.flatMap((skill) => [skill.id, skill.name, skill.description, ...skill.tags]);
  return {
    card: { name, description, version, protocolVersions: versions, bindings, skills },
    skills: lower(skills.flatMap((skill) => [skill.id, skill.name])),
    tags: lower(skills.flatMap((skill) => skill.tags)),
    text: [name, description, ...words].join('\n').toLowerCase(),
  };
}

/** A card that needs a credential is neither shown nor searched. */
function listingOf({ current: snapshot, settings }: AgentCards): Listing {
  if (!snapshot || settings.card.requireCredential) return NO_LISTING;
  const listing = listings.get(snapshot) ?? createListing(snapshot);
  listings.set(snapshot, listing);
  return listing;
}

function readFilter(query: string): (name: string, listing: Listing) => boolean {
  const params = new URLSearchParams(query);
  if ([...params.keys()].some((name) => !FILTERS.includes(name))) {
    throw new Refusal('INVALID_PARAMS', `The query has an unknown filter. Use ${FILTERS.join(', ')}.`);
  }
  const [skills = [], tags = [], texts = []] = FILTERS.map((filter) =>
    params.getAll(filter).flatMap((value) => value.trim().toLowerCase() || []),
  );
  const words = texts.flatMap((text) => text.split(/\s+/));
  if (skills.length + tags.length + words.length > MAX_TERMS) {
    throw new Refusal('INVALID_PARAMS', `Filter by at most ${MAX_TERMS} skills, tags and words in all.`);
  }
  return (name, listing) =>
    skills.every((skill) => listing.skills.has(skill)) &&
    tags.every((tag) => listing.tags.has(tag)) &&
    words.every((word) => listing.text.includes(word) || name.toLowerCase().includes(word));
}

function listedAgents(agents: Iterable<AgentCards>, publicRoot: string) {
  return [...agents]
    .filter(({ settings }) => settings.listed)
    .map((cards) => {
      const { name } = cards.settings;
      const url = `${publicRoot}/agents/${encodeURIComponent(name)}/`;
      return { cards, name, url, cardUrl: `${url}.well-known/agent-card.json` };
    });
}

/** GET /agents. `publicRoot` has no trailing slash, and `query` no `?`. */
export function serveCatalog(agents: Iterable<AgentCards>, publicRoot: string, query: string): PlainReply {
  const matches = readFilter(query);
  const entries = listedAgents(agents, publicRoot).flatMap(({ cards, ...entry }) => {
    const listing = listingOf(cards);
    return matches(entry.name, listing) ? { ...entry, card: listing.card } : [];
  });
  const headers = { 'content-type': 'application/json', 'cache-control': CACHE_CONTROL };
  return { status: 200, headers, body: JSON.stringify({ agents: entries }) };
}

/** GET /.well-known/api-catalog, as RFC 9727 defines it. */
export function serveApiCatalog(agents: Iterable<AgentCards>, publicRoot: string): PlainReply {
  const anchor = `${publicRoot}/.well-known/api-catalog`;
  const entries = listedAgents(agents, publicRoot);
  const linkset = [
    { anchor, item: entries.map(({ url, name }) => ({ href: url, title: name })) },
    ...entries.map(({ url, cardUrl }) => ({
      anchor: url,
      'service-desc': [{ href: cardUrl, type: 'application/json' }],
    })),
  ];
  const headers = {
    'content-type': 'application/linkset+json; profile="https://www.rfc-editor.org/info/rfc9727"',
    'cache-control': CACHE_CONTROL,
    link: `<${new URL(anchor).href}>; rel="api-catalog"`,
  };
  return { status: 200, headers, body: JSON.stringify({ linkset }) };
}
