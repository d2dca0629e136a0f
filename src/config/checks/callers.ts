import { digestOf } from '../../model/api-key.js';
import { certificateName } from '../../model/security.js';
import { isObject } from '../../util/json.js';
import { httpUrl } from '../addresses.js';
import type { KeyPath, Report } from '../problems.js';
import { at, entriesOf, textsOf } from '../raw.js';
import { GRANT_KINDS } from '../schemas/oauth.js';
import { consumerNameProblem, nameProblem } from '../values.js';
import { checkAdmin } from './admin.js';

/** Entra's addresses for all tenants at once. No token has one as its `iss`. */
const ANY_TENANT = /(\{|%7B)tenant_?id(\}|%7D)|\/\/login\.microsoftonline\.\w+\/(common|organizations)(\/|$)/i;

/** Consumers, issuers, admins, and the gateway's own clients at issuers. */
export function checkCallers(config: unknown, report: Report): void {
  for (const [name] of entriesOf(at(config, 'consumers'))) {
    const problem = consumerNameProblem(name);
    if (problem) report(['consumers', name], problem);
  }
  checkUnshared(config, 'apiKeys', digestOf, report);
  checkUnshared(config, 'certificates', certificateName, report);

  for (const [name, issuer] of entriesOf(at(config, 'issuers'))) {
    const problem = nameProblem(name);
    if (problem) report(['issuers', name], problem);
    if (ANY_TENANT.test(String(at(issuer, 'issuer')))) {
      const remedy = 'list the tenants that you trust, each as an entry under `issuers` with its own tenant id';
      report(['issuers', name, 'issuer'], `stands for every tenant, and no token has it; ${remedy}`);
    }
    const keys = ['jwksUri', 'jwksFile'].filter((key) => at(issuer, key));
    if (keys.length > 1) report(['issuers', name, 'jwksFile'], 'keys have one source; remove jwksUri or jwksFile');
    const introspects = at(issuer, 'introspection') !== undefined;
    const discovers = introspects ? at(issuer, 'introspection', 'url') === undefined : keys.length === 0;
    if (discovers && !httpUrl.safeParse(at(issuer, 'issuer')).success) {
      const other = introspects ? 'introspection.url' : 'jwksUri or jwksFile';
      report(['issuers', name, 'issuer'], `write an http(s) URL with no user or password, or set ${other}`);
    }
  }
  checkAdmin(config, report);
  for (const path of clientPaths(config)) checkClient(at(config, ...path), path, report);
}

/** Where the config describes an OAuth client. */
export function clientPaths(config: unknown): KeyPath[] {
  const namesUnder = (key: string) => entriesOf(at(config, key)).map(([name]) => name);
  return [
    ...namesUnder('issuers').map((name) => ['issuers', name, 'introspection']),
    ...namesUnder('agents').flatMap((name) => GRANT_KINDS.map((kind) => ['agents', name, 'upstreamAuth', kind])),
  ].filter((path) => isObject(at(config, ...path)));
}

function checkClient(client: unknown, path: KeyPath, report: Report): void {
  const signs = at(client, 'clientAuth') === 'private_key_jwt';
  const needed = signs ? 'clientKey' : 'clientSecret';
  const remedy = signs ? 'name the file of the private key' : 'set it, or use clientAuth: private_key_jwt';
  if (at(client, needed) === undefined) report([...path, needed], `is required; ${remedy}`);
  for (const key of signs ? ['clientSecret'] : ['clientKey', 'clientKeyId', 'clientCertificate', 'assertionAudience']) {
    const message = `is not used ${signs ? 'with' : 'without'} clientAuth: private_key_jwt; change one of the two`;
    if (at(client, key) !== undefined) report([...path, key], message);
  }
}

function checkUnshared(config: unknown, key: string, identify: (text: string) => string, report: Report): void {
  const holders = new Map<string, string>();
  for (const [name, consumer] of entriesOf(at(config, 'consumers'))) {
    const entries = [at(consumer, key)].flat().map((entry) => at(entry, 'key') ?? entry);
    for (const [index, credential] of textsOf(entries)) {
      const identity = identify(credential);
      const holder = holders.get(identity) ?? name;
      holders.set(identity, holder);
      if (holder !== name) report(['consumers', name, key, index], `also identifies "${holder}"; give each its own`);
    }
  }
}
