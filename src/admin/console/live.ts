import { createContext } from 'preact';
import { useContext, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { GatewayInfo } from '../api/schemas/fleet.js';
import { isReturning } from './navigation.js';
import { type Query, urlOf } from './route.js';

const REFRESH_MS = 1_000;
const TIMEOUT_MS = 15_000;
/** `/api/gateway` reads only memory, so a gateway that takes this long over it is in trouble. */
const OVERDUE_MS = 2_000;
/** A gateway that answers slowly is asked less often, so that watching it never takes much of its time. */
const BACKOFF_FACTOR = 10;
const MAX_REFRESH_MS = 10_000;
const MAX_REMEMBERED = 20;
const NO_ANSWER = { error: 'The gateway does not answer.' };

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
/** What each route last showed, so that Back finds the same rows in the same place. */
const remembered = new Map<string, unknown>();
let wasOffline = false;

/** All of a view is refreshed at once. */
export async function keepRefreshing(): Promise<void> {
  const began = performance.now();
  wasOffline = false;
  await Promise.all(Array.from(refreshers, (refresh) => refresh()));
  const backoff = wasOffline ? 0 : Math.min(MAX_REFRESH_MS, BACKOFF_FACTOR * (performance.now() - began));
  setTimeout(keepRefreshing, Math.max(REFRESH_MS, backoff));
}

/** The gateway's own state. It is asked apart from the views, whose requests can be slow for good reasons. */
export function useHeartbeat(paused: boolean): Live<GatewayInfo> {
  const [live, setLive] = useState<Live<GatewayInfo>>({});
  useLayoutEffect(() => {
    if (paused && live.data) return;
    const stopped = new AbortController();
    function show(answer: Live<GatewayInfo>) {
      if (stopped.signal.aborted) return;
      wasOffline ||= answer === NO_ANSWER;
      setLive(({ data }) => ({ data, ...answer }));
    }
    async function beat() {
      const overdue = setTimeout(show, OVERDUE_MS, NO_ANSWER);
      show(await fetchApi('api/gateway', stopped.signal));
      clearTimeout(overdue);
      if (!paused) next();
    }
    function next() {
      if (!stopped.signal.aborted) setTimeout(() => (document.hidden ? next() : beat()), REFRESH_MS);
    }
    void beat();
    return () => stopped.abort();
  }, [paused]);
  return live;
}

/** The answer of an API route, kept fresh while the page is visible and `isHeld` is false. */
export function useApi<Data>(path: readonly string[], query?: Query, isHeld?: () => boolean): Live<Data> {
  const url = urlOf(['api', ...path], query);
  const [live, setLive] = useState<Live<Data> & { url?: string }>({});
  const isSuspended = useRef((): boolean => false);
  const paused = useContext(Paused);
  isSuspended.current = () => paused || document.hidden || isHeld?.() === true;
  const known = live.url !== url && isReturning() ? (remembered.get(url) as Data | undefined) : undefined;

  useLayoutEffect(() => {
    const unmounted = new AbortController();
    let data = known;
    function show(answer: Live<Data>) {
      if (unmounted.signal.aborted) return;
      data = answer.data ?? data;
      remember(url, data);
      setLive({ ...answer, data, url });
      refreshers.add(refresh);
    }
    async function refresh() {
      if (isSuspended.current()) return;
      const answer = await fetchApi<Data>(url, unmounted.signal);
      if (!isSuspended.current()) show(answer);
    }
    if (known) show({});
    else void fetchApi<Data>(url, unmounted.signal).then(show);
    return () => {
      unmounted.abort();
      refreshers.delete(refresh);
    };
  }, [url]);
  return known ? { data: known } : live;
}

/** The answer of an API route that is asked only once, and a function that asks again. */
export function useOnce<Data>(path: readonly string[]): [Live<Data>, () => void] {
  const url = urlOf(['api', ...path]);
  const [live, setLive] = useState<Live<Data>>({});
  const [tries, setTries] = useState(0);
  useLayoutEffect(() => {
    const stopped = new AbortController();
    setLive({});
    void fetchApi<Data>(url, stopped.signal).then((answer) => stopped.signal.aborted || setLive(answer));
    return () => stopped.abort();
  }, [url, tries]);
  return [live, () => setTries(tries + 1)];
}

function remember(url: string, data: unknown): void {
  remembered.delete(url);
  remembered.set(url, data);
  if (remembered.size > MAX_REMEMBERED) remembered.delete(remembered.keys().next().value as string);
}

/** An action. It has no deadline, since cancelling a large tree takes a while. */
export async function post<Data>(path: readonly string[], body: object): Promise<Live<Data>> {
  const init = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) };
  const answer = await request<Data>(urlOf(['api', ...path]), init);
  return answer === NO_ANSWER ? { error: 'The gateway did not answer. The audit log shows whether it acted.' } : answer;
}

function fetchApi<Data>(url: string, unmounted: AbortSignal): Promise<Live<Data>> {
  return request(url, { signal: AbortSignal.any([unmounted, AbortSignal.timeout(TIMEOUT_MS)]) });
}

async function request<Data>(url: string, init: RequestInit): Promise<Live<Data>> {
  try {
    // Not relative to the page's own URL: fetch refuses one that has a password in it.
    const response = await fetch(new URL(url, location.origin + location.pathname), init);
    const body = await response.json();
    return response.ok ? { data: body } : { error: body.error, status: response.status };
  } catch {
    return NO_ANSWER;
  }
}
