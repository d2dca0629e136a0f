import pLimit from 'p-limit';
import { keyedLimit } from '../util/per-key.js';

// Nested, so that neither one slow URL nor one slow host can take every connection.
const MAX_PER_URL = 32;
const MAX_PER_PATH = 64;
const MAX_PER_ORIGIN = 128;
const MAX_OVERALL = 1_024;

/** Runs deliveries as connections come free. */
export function connectionLimits(): <T>(url: string, deliver: () => Promise<T>) => Promise<T> {
  const perUrl = keyedLimit(MAX_PER_URL);
  const perPath = keyedLimit(MAX_PER_PATH);
  const perOrigin = keyedLimit(MAX_PER_ORIGIN);
  const overall = pLimit(MAX_OVERALL);
  return (url, deliver) => {
    const { origin, pathname, search } = new URL(url);
    const path = origin + pathname;
    return perUrl(path + search, () => perPath(path, () => perOrigin(origin, () => overall(deliver))));
  };
}
