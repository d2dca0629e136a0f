import { ADMIN_TOKEN, LOCAL_USER } from '../../model/caller.js';
import { isObject } from '../../util/json.js';
import type { Report } from '../problems.js';
import { at, entriesOf } from '../raw.js';
import { MIN_KEY_LENGTH } from '../schemas/consumer.js';

/** `admin.allow` and `admin.operators` name holders of issuers' tokens, and never consumers. */
export function checkAdmin(config: unknown, report: Report): void {
  const issuers = entriesOf(at(config, 'issuers')).map(([name]) => name);

  function problemOf(entry: unknown): string | undefined {
    if (entry === LOCAL_USER) {
      const operators = at(config, 'admin', 'operators');
      const isAlone = Array.isArray(operators) && operators.every((it) => it === LOCAL_USER);
      const asksForToken = !isAlone || ['token', 'allow'].some((key) => at(config, 'admin', key) !== undefined);
      return asksForToken
        ? 'holds only where nobody signs in; remove it, or remove admin.token, admin.allow and the other operators'
        : undefined;
    }
    if (entry === ADMIN_TOKEN) {
      const token = at(config, 'admin', 'token');
      if (token === undefined) return 'admin.token is not set; set it, or remove this';
      return [...String(token)].length < MIN_KEY_LENGTH
        ? `admin.token has under ${MIN_KEY_LENGTH} characters, so it can be guessed; set a longer one`
        : undefined;
    }
    if (typeof entry === 'string' && !entry.includes(':')) {
      return `write "issuer:subject", ${ADMIN_TOKEN}, or a mapping such as { group: sre }; a consumer cannot sign in`;
    }
    if (isObject(entry) && Object.keys(entry).length === 0)
      return 'would admit every token; name an issuer, group or team';
    return undefined;
  }

  /** Only a warning, since an error would stop the reload that removes an issuer. */
  function unknownIssuer(entry: unknown): string | undefined {
    if (entry === ADMIN_TOKEN || entry === LOCAL_USER) return undefined;
    if (issuers.length === 0) return 'no token can match this; add its issuer under `issuers`';
    const issuer = typeof entry === 'string' ? entry.split(':')[0] : at(entry, 'issuer');
    if (typeof issuer !== 'string' || issuers.includes(issuer)) return undefined;
    return `"${issuer}" is not under \`issuers\`; write one of ${issuers.join(', ')}`;
  }

  for (const key of ['allow', 'operators']) {
    const list = at(config, 'admin', key);
    for (const [index, entry] of Array.isArray(list) ? list.entries() : []) {
      const problem = problemOf(entry);
      const message = problem ?? unknownIssuer(entry);
      if (message) report(['admin', key, index], message, problem ? 'error' : 'warning');
    }
  }
}
