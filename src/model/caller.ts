import type { Method } from './call.js';

/** An authenticated caller. An anonymous caller is `undefined`. */
export interface Caller {
  /** What is stored: unique across consumers and issuers, and unchanged when an issuer is renamed. */
  readonly id: string;
  /** What is shown and what config refers to: a consumer's name, or `issuer:subject`. */
  readonly name: string;
  /** The consumer's or the issuer's name, so always one that the config holds. */
  readonly account: string;
  /** The name of the entry under `issuers`. Unset for a consumer. */
  readonly issuer?: string;
  /** A consumer's are bare. A token's start with its issuer's name, as in `corp:ops`. */
  readonly groups?: readonly string[];
  readonly team?: string;
  /** The included file that holds this consumer. */
  readonly source?: string;
}

/** An entry of `allow` or `seeAllTasks`: one caller's name, or the callers who have all that it lists. */
export type CallerSelector = string | { readonly issuer?: string; readonly group?: string; readonly team?: string };

/** Stands for the holder of that setting's token in `admin.operators`. No issuer's caller has this name. */
export const ADMIN_TOKEN = 'admin.token';
/** Stands there for anyone on the gateway's machine, while the admin listener asks for no token. */
export const LOCAL_USER = '(local)';

type Selectable = Pick<Caller, 'name' | 'issuer' | 'groups' | 'team'>;

/** A list can name thousands of consumers, so its names are kept in a set. */
const compiled = new WeakMap<object, { names: Set<string>; others: Exclude<CallerSelector, string>[] }>();

export function isSelected(selectors: readonly CallerSelector[], caller: Selectable): boolean {
  let list = compiled.get(selectors);
  if (!list) {
    const names = new Set(selectors.filter((selector) => typeof selector === 'string'));
    list = { names, others: selectors.filter((selector) => typeof selector !== 'string') };
    compiled.set(selectors, list);
  }
  if (list.names.has(caller.name)) return true;
  return list.others.some(
    ({ issuer, group, team }) =>
      (issuer === undefined || issuer === caller.issuer) &&
      (team === undefined || team === caller.team) &&
      (group === undefined || caller.groups?.includes(caller.issuer ? `${caller.issuer}:${group}` : group)),
  );
}

/** What is kept of a call, to check its access again after its credentials are gone. It holds no secret, and is stored as JSON. */
export interface AccessRecord {
  /** Unset for an anonymous caller. */
  readonly callerId?: string;
  /** The claims of the caller's token. A record without them is judged by `callerId` as far as it can be. */
  readonly claims?: Record<string, unknown>;
  /** Whose other credentials came with the call, such as a certificate beside a token. Older records lack it. */
  readonly otherCallerIds?: readonly string[];
  /** The ids of the API keys that came with the call. Older records lack it. */
  readonly keyIds?: readonly string[];
  readonly operation?: Method;
  readonly tenant?: string;
  readonly address?: string;
  /** The caller was in `seeAllTasks`, so the task may be someone else's. */
  readonly seesAllTasks?: boolean;
}

/** Such as `billing` or `group finance of corp`. */
export function describeSelector(selector: CallerSelector): string {
  if (typeof selector === 'string') return selector;
  const { issuer, group, team } = selector;
  const parts = [group && `group ${group}`, team && `team ${team}`].filter(Boolean).join(' in ') || 'any caller';
  return issuer ? `${parts} of ${issuer}` : parts;
}

/** What an anonymous caller is called. It cannot be a consumer's name or `issuer:subject`. */
export const ANONYMOUS_NAME = '(anonymous)';
