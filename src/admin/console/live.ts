import { createContext } from 'preact';
import { useContext, useEffect, useRef, useState } from 'preact/hooks';
import type { GatewayInfo } from '../api/schemas.js';
import { type Query, urlOf } from './route.js';

const REFRESH_MS = 1_000;
const TIMEOUT_MS = 15_000;
/** A gateway that answers slowly is asked less often, so that watching it never takes much of its time. */
const BACKOFF_FACTOR = 10;
const MAX_REFRESH_MS = 10_000;

export const Paused = createContext(false);
export const Gateway = createContext<GatewayInfo>(undefined as never);
export const useGateway = () => useContext(Gateway);

export interface Live<Data> {
  readonly data?: Data;
  /** Why the last request failed. `data` is then what was known before. */
  readonly error?: string;
  /** The HTTP status of that failure. Unset when the gateway did not answer. */
  readonly status?: number;
}

const refreshers = new Set<() => Promise<void>>();

/** All of a view is refreshed at once, so that a total agrees with the rows below it. */
export async function keepRefreshing(): Promise<void> {
  const began = performance.now();
  await Promise.all(Array.from(refreshers, (refresh) => refresh()));
  const backoff = Math.min(MAX_REFRESH_MS, BACKOFF_FACTOR * (performance.now() - began));
  setTimeout(keepRefreshing, Math.max(REFRESH_MS, backoff));
}

/** The answer of an API route, kept fresh while the page is visible and `isHeld` is false. */
export function useApi<Data>(path: readonly string[], query?: Query, isHeld?: () => boolean): Live<Data> {
  const url = urlOf(['api', ...path], query);
  const [live, setLive] = useState<Live<Data>>({});
  const isSuspended = useRef((): boolean => false);
  const paused = useContext(Paused);
  isSuspended.current = () => paused || document.hidden || isHeld?.() === true;

  useEffect(() => {
    const unmounted = new AbortController();
    async function refresh() {
      if (isSuspended.current()) return;
      const answer = await fetchApi<Data>(url, unmounted.signal);
      if (!unmounted.signal.aborted && !isSuspended.current()) setLive(({ data }) => ({ data, ...answer }));
    }
    void fetchApi<Data>(url, unmounted.signal).then((answer) => {
      if (unmounted.signal.aborted) return;
      setLive(answer);
      refreshers.add(refresh);
    });
    return () => {
      unmounted.abort();
      refreshers.delete(refresh);
    };
  }, [url]);
  return live;
}

async function fetchApi<Data>(url: string, unmounted: AbortSignal): Promise<Live<Data>> {
  try {
    // Not relative to the page's own URL: fetch refuses one that has a password in it.
    const response = await fetch(new URL(url, location.origin + location.pathname), {
      signal: AbortSignal.any([unmounted, AbortSignal.timeout(TIMEOUT_MS)]),
    });
    const body = await response.json();
    return response.ok ? { data: body } : { error: body.error, status: response.status };
  } catch {
    return { error: 'The gateway does not answer.' };
  }
}
