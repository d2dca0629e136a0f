import { isA2aPath } from '../../a2a/bindings/rest-routes.js';
import { isA2aMethod } from '../../a2a/json/methods.js';
import { withoutTrailingSlash } from '../../util/url.js';
import { hostNameOf } from '../addresses.js';
import { readCardUrl } from '../card-url.js';
import type { Report } from '../problems.js';
import { at, entriesOf, textsOf } from '../raw.js';
import { nameProblem } from '../values.js';
import { checkAccess, knownCallers } from './access.js';

/** Every agent, with `defaults` merged in. */
export function checkAgents(config: unknown, reportAt: Report): void {
  const known = knownCallers(config);
  const hosts = new Map<string, string>();

  for (const [name, agent] of entriesOf(at(config, 'agents'))) {
    const report: Report = (path, ...rest) => reportAt(['agents', name, ...path], ...rest);
    const problem = nameProblem(name);
    if (problem) report([], problem);

    const host = hostNameOf(String(at(agent, 'host') ?? ''));
    if (hosts.has(host)) report(['host'], `is already the host of "${hosts.get(host)}"; give each agent its own`);
    else if (host) hosts.set(host, name);

    checkCardUrls(agent, report);
    checkUpstream(agent, report);
    checkExtras(agent, report);
    checkAccess(agent, known, report);
    if (at(config, 'publicUrl') === undefined) checkCallback(agent, report);
  }
}

const urlsOf = (agent: unknown) => textsOf([at(agent, 'url')].flat().map((entry) => at(entry, 'url') ?? entry));

function checkCardUrls(agent: unknown, report: Report): void {
  const cards = new Set(urlsOf(agent).flatMap(([, text]) => readCardUrl(text)?.card ?? []));
  if (cards.size > 1)
    report(['url'], 'names cards at different paths, and replicas share one; give each agent its own name');
  for (const key of ['url', 'file']) {
    if (cards.size > 0 && at(agent, 'card', key))
      report(['card', key], "url already names the card; remove this, or write the agent's base URL there");
  }
}

function checkUpstream(agent: unknown, report: Report): void {
  const replicas = new Set<string>();
  for (const [index, text] of urlsOf(agent)) {
    const url = URL.parse(readCardUrl(text)?.base ?? text);
    if (!url) continue;
    const replica = url.origin + withoutTrailingSlash(url.pathname);
    if (replicas.has(replica)) report(['url', index], 'lists a replica twice; remove this one');
    replicas.add(replica);
  }
  if (at(agent, 'card', 'url') && at(agent, 'card', 'file')) {
    report(['card', 'file'], 'a card has one source; remove card.url or card.file');
  }
  if (at(agent, 'resolve') === 'addresses' && at(agent, 'proxy') === true) {
    report(['resolve'], 'a proxy resolves host names itself; remove this or proxy');
  }
  const [cert, key] = [at(agent, 'tls', 'cert'), at(agent, 'tls', 'key')];
  if (cert && !key) report(['tls', 'cert'], 'needs its private key; set tls.key');
  if (key && !cert) report(['tls', 'key'], 'needs its certificate; set tls.cert');
}

function checkCallback(agent: unknown, report: Report): void {
  if (at(agent, 'push', 'mode') !== 'relay' || at(agent, 'push', 'callbackUrl') !== undefined) return;
  const remedy = 'set push.callbackUrl or publicUrl';
  report(['push', 'mode'], `relay needs the address at which agents reach the gateway; ${remedy}`);
}

function checkExtras(agent: unknown, report: Report): void {
  for (const key of at(agent, 'guardrails', 0) === undefined ? [] : ['extraMethods', 'passthrough']) {
    if (at(agent, key, 0) !== undefined)
      report([key], `would pass by the agent's guardrails, which read only A2A; remove it, or write ${key}: []`);
  }
  const bypass = 'is an A2A operation, which is served anyway and must not skip the ownership check; remove it';
  for (const [index, method] of textsOf(at(agent, 'extraMethods'))) {
    if (isA2aMethod(method)) report(['extraMethods', index], bypass);
  }
  for (const [index, path] of textsOf(at(agent, 'passthrough'))) {
    const refuse = (message: string) => report(['passthrough', index], message);
    if (!/^\/[^?#\s\\]*$/.test(path) || /\/\.\.?(\/|$)|\/\//.test(path)) {
      refuse('write a path such as /health, or a pattern such as /files/*, with no query or dot segments');
    } else if (path === '/' || isA2aPath(path.replaceAll('*', 'any'))) {
      refuse(bypass);
    } else if (/^\/rest(\/|$)/.test(path)) {
      refuse("/rest is where the gateway serves the agent's HTTP+JSON binding; remove it");
    }
  }
}
