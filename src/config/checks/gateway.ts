import { listenAddress } from '../addresses.js';
import { MISSING, type Report } from '../problems.js';
import { at, textsOf } from '../raw.js';
import { configSchema } from '../schema.js';
import type { Settings } from '../settings.js';
import { allowKeyProblem } from '../sources/allowed-keys.js';

/** Listeners, sources, card signing and the store. */
export function checkGateway(config: unknown, report: Report): void {
  checkListeners(config, report);
  if (['agents', 'include', 'discovery'].every((key) => at(config, key) === undefined)) report(['agents'], MISSING);
  for (const [index, key] of textsOf(at(config, 'sources', 'allowKeys'))) {
    const problem = allowKeyProblem(key);
    if (problem) report(['sources', 'allowKeys', index], problem);
  }
  if (at(config, 'cardSigning') && at(config, 'publicUrl') === undefined) {
    report(['cardSigning'], "a signature covers the card's URLs, so they must be fixed; set publicUrl");
  }
  checkStore(at(config, 'store'), (path, message) => report(['store', ...path], message));
}

function checkListeners(config: unknown, report: Report): void {
  const typedAdmin = at(config, 'admin', 'listen');
  const data = configSchema.shape.listen.safeParse(at(config, 'listen')).data;
  const admin = typedAdmin ? listenAddress.safeParse(typedAdmin).data : configSchema.shape.admin.parse({}).listen;
  const grpc = listenAddress.safeParse(at(config, 'grpc', 'listen')).data;
  const refuse = (path: string[], names: string, port: number) =>
    report(path, `the ${names} listeners would share port ${port}; give them one each`);
  if (data && overlap(data, admin)) refuse(typedAdmin ? ['admin', 'listen'] : ['listen'], 'data and admin', data.port);
  if (grpc && overlap(grpc, data)) refuse(['grpc', 'listen'], 'data and gRPC', grpc.port);
  if (grpc && overlap(grpc, admin)) refuse(['grpc', 'listen'], 'admin and gRPC', grpc.port);
}

function overlap(one: Settings['listen'], other: Settings['listen'] | undefined): boolean {
  if (one.port === 0 || one.port !== other?.port) return false;
  return one.host === other.host || [one.host, other.host].some((host) => host === '0.0.0.0' || host === '::');
}

function checkStore(store: unknown, report: Report): void {
  const has = (key: string) => at(store, key) !== undefined && at(store, key) !== false;
  if (!has('redis')) {
    for (const key of ['cluster', 'sentinel', 'ca'].filter(has)) report([key], 'applies to Redis; set store.redis too');
    return;
  }
  const urls = textsOf([at(store, 'redis')].flat()).map(([, url]) => url);
  const encrypted = urls.filter((url) => url.startsWith('rediss:'));
  if (has('path')) report(['path'], 'the store is either embedded or Redis; remove path or redis');
  if (has('cluster') && has('sentinel')) report(['sentinel'], 'cannot be used with store.cluster; remove one of them');
  if (has('ca') && encrypted.length === 0) report(['ca'], 'applies to TLS; write store.redis as rediss://');
  if (urls.length > 1 && !has('cluster') && !has('sentinel')) {
    report(['redis'], 'lists several servers; set store.cluster or store.sentinel, or keep one URL');
  }
  if (encrypted.length > 0 && encrypted.length < urls.length) {
    report(['redis'], 'mixes redis:// and rediss://; use one of them throughout');
  }
  if (has('cluster') && urls.some((url) => Number(URL.parse(url)?.pathname.slice(1)) > 0)) {
    report(['redis'], 'a Cluster has only database 0; remove the number from the URL');
  }
  if (/[{}]/.test(String(at(store, 'prefix')))) {
    report(['prefix'], 'braces would put every key in one Cluster slot; remove them');
  }
}
