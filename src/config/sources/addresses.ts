import { isIP } from 'node:net';
import { posix } from 'node:path';
import { consumerPrefix } from '../../model/source-status.js';
import { forbiddenAddress, isRange, listsHost } from '../../util/reach.js';
import { unbracketed } from '../../util/url.js';
import { FILE_NAME, hostNameOf } from '../addresses.js';
import type { KeyPath, Report } from '../problems.js';
import { at } from '../raw.js';
import type { AgentSource, Settings } from '../settings.js';

const OTHER_ADDRESSES = [
  ['card', 'url'],
  ['health', 'path'],
  ['endpoints', 'jsonrpc'],
  ['endpoints', 'rest'],
  ['endpoints', 'grpc'],
];

/** What can be told without resolving a name. `upstream/address-guard.ts` checks every connection. */
export function checkAddresses(agent: unknown, { id, kind }: AgentSource, main: Settings, report: Report): void {
  const host = hostNameOf(String(at(agent, 'host') ?? ''));
  if (host && ownHosts(main).includes(host)) report(['host'], "is the gateway's own host; give the agent another");
  for (const key of kind === 'service' ? ['url', 'resolve'] : []) {
    if (at(agent, key) !== undefined) report([key], "a Service's replicas are its own endpoints; remove it");
  }
  const urls = at(agent, 'url');
  const replicas: KeyPath[] = Array.isArray(urls)
    ? urls.flatMap((_, n) => [
        ['url', n],
        ['url', n, 'url'],
      ])
    : [['url'], ['url', 'url']];
  for (const path of [...replicas, ...OTHER_ADDRESSES]) {
    const url = urlAt(agent, path);
    if (!url) continue;
    const problem =
      kind === 'service'
        ? 'a Service reaches only its own endpoints; write no host here'
        : problemOf(url, main, allowedHosts(id, main));
    if (problem) report(path, problem);
  }
}

function urlAt(agent: unknown, path: KeyPath): URL | null {
  const value = at(agent, ...path);
  if (typeof value !== 'string') return null;
  const text = value.trim();
  if (path[1] === 'grpc') return URL.parse(text.includes('://') ? text.replace(/^grpc/i, 'http') : `http://${text}`);
  // As a URL parser reads it, to which "/\host" names a host too.
  const url = URL.parse(text, 'http://relative.invalid');
  return url?.host === 'relative.invalid' ? null : url;
}

export function ownPorts({ listen, admin, grpc }: Settings): number[] {
  return [listen, admin.listen, grpc?.listen].flatMap((listener) => listener?.port || []);
}

function ownHosts({ publicUrl, grpc, sourceDefaults }: Settings): unknown[] {
  const urls = [publicUrl, at(sourceDefaults, 'push', 'callbackUrl')];
  return [...urls.map((url) => URL.parse(String(url))?.hostname), hostNameOf(grpc?.publicAddress?.host ?? '')];
}

/** `sources.allowHosts` for one file. A pattern with `{file}` counts only where the file's name is one DNS label. */
export function allowedHosts(id: string, { sources }: Settings): string[] | undefined {
  const name = posix.basename(consumerPrefix(id)).toLowerCase();
  const isLabel = /^[a-z][\w-]*$/.test(name);
  return sources.allowHosts
    ?.filter((it) => isLabel || !it.includes(FILE_NAME))
    .map((it) => it.replace(FILE_NAME, name));
}

function problemOf(url: URL, main: Settings, allowHosts: string[] | undefined): string | undefined {
  const root = URL.parse(`${main.publicUrl}/`);
  if (root && `${url.href}/`.startsWith(root.href))
    return "is the gateway's own publicUrl; write the agent's own address";
  const host = unbracketed(url.hostname);
  const address = host === 'localhost' ? '127.0.0.1' : host;
  const port = Number(url.port || (url.protocol === 'https:' ? 443 : 80));
  const forbidden = isIP(address) && forbiddenAddress(address, port, ownPorts(main));
  if (forbidden) return `is ${forbidden}, which an included file cannot reach; write the agent's own address`;
  // A name may yet resolve into a listed range.
  if (!allowHosts || listsHost(allowHosts, host) || (!isIP(host) && allowHosts.some(isRange))) return undefined;
  return "is not among the main file's sources.allowHosts; use a host that is, or have this one added";
}
