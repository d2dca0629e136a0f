import { z } from 'zod';
import type { Settings } from '../../../config/settings.js';
import { type ApiKey, keyId, keyState, keysOf } from '../../../model/api-key.js';
import type { AdminSources } from '../../sources.js';
import { CONFIG_PAGE_SIZE } from '../page-sizes.js';
import { type Api, replies } from '../routing.js';
import { keyPage, sourcePage } from '../schemas/config.js';

const querystring = z.strictObject({
  q: z.string().default('').describe('Only those whose names hold this text.'),
  offset: z.coerce.number().int().min(0).default(0).describe(`How many to skip. A page has ${CONFIG_PAGE_SIZE}.`),
});

const sourcesSchema = {
  operationId: 'listSources',
  summary: 'The included files and Services, and their mistakes',
  querystring,
  response: replies(sourcePage),
};

const keysSchema = {
  operationId: 'listKeys',
  summary: "The consumers' API keys: whether each works, when it expires, and when it was last used",
  querystring,
  response: replies(keyPage),
};

function pageOf<Item>(items: Item[], { q, offset }: z.output<typeof querystring>, names: (item: Item) => unknown[]) {
  const wanted = q.trim().toLowerCase();
  const matches = wanted ? items.filter((item) => names(item).join(' ').toLowerCase().includes(wanted)) : items;
  return { page: matches.slice(offset, offset + CONFIG_PAGE_SIZE), total: matches.length };
}

/** Listing plain keys hashes each one, which is too slow to repeat at every refresh. */
const listed = new WeakMap<Settings['consumers'], (ApiKey & { consumer: string })[]>();

function allKeys(consumers: Settings['consumers']) {
  const keys =
    listed.get(consumers) ??
    Object.entries(consumers)
      .flatMap(([consumer, settings]) => keysOf(settings).map((key) => ({ consumer, ...key })))
      .sort((a, b) => (a.expires ?? Number.MAX_VALUE) - (b.expires ?? Number.MAX_VALUE));
  listed.set(consumers, keys);
  return [...keys.filter((key) => keyState(key) === 'active'), ...keys.filter((key) => keyState(key) !== 'active')];
}

export function configRoutes(api: Api, sources: AdminSources): void {
  api.get('/api/sources', { schema: sourcesSchema }, async ({ query }) => {
    const statuses = sources
      .configSources()
      .sort((a, b) => Number(b.problems.length > 0) - Number(a.problems.length > 0) || (a.id < b.id ? -1 : 1));
    const { page, total } = pageOf(statuses, query, ({ id, maintainer, agents }) => [id, maintainer, ...agents]);
    return { sources: page, total };
  });

  api.get('/api/keys', { schema: keysSchema }, async ({ query }) => {
    const { page, total } = pageOf(allKeys(sources.settings().consumers), query, (it) => [
      it.consumer,
      keyId(it.digest),
    ]);
    const times = await Promise.all(page.map(({ digest }) => sources.keyLastUsed(digest))).catch(() => undefined);
    const keys = page.map((key, index) => ({
      consumer: key.consumer,
      id: keyId(key.digest),
      state: keyState(key),
      expires: key.expires,
      lastUsedAt: times?.[index],
    }));
    return { keys, total, storeIsDown: !times };
  });
}
