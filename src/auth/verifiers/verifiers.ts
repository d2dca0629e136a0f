import { isDeepStrictEqual } from 'node:util';
import type { AgentSettings, ConsumerSettings, IssuerSettings, Settings } from '../../config/settings.js';
import { keyId, keyState, keysOf } from '../../model/api-key.js';
import type { AccessRecord } from '../../model/caller.js';
import type { Logger } from '../../util/logger.js';
import { Blocklist } from '../blocklist.js';
import { consumerHolder, type HeldCredential, tokenCaller } from '../credential.js';
import { FailureThrottle } from '../failure-throttle.js';
import { ApiKeys } from './api-key.js';
import { ClientCertificates } from './certificate.js';
import { Issuer } from './issuer.js';
import { KEY_SOURCE, KeySet } from './key-set.js';
import { scopesOf } from './scopes.js';

/** The keys, certificates and issuers that one config trusts. Unchanged issuers keep their caches across a reload. */
export class Verifiers {
  readonly apiKeys: ApiKeys;
  readonly certificates: ClientCertificates;
  readonly issuers = new Map<string, Issuer>();
  readonly throttle: FailureThrottle;
  readonly blocklist: Blocklist;
  readonly #consumers = new Map<string, ConsumerSettings>();

  constructor(settings: Settings, log: Logger, previous?: Verifiers) {
    this.apiKeys = new ApiKeys(previous?.apiKeys);
    this.replaceConsumers({}, settings.consumers);
    this.certificates = new ClientCertificates(settings, previous?.certificates);
    this.throttle = previous?.throttle ?? new FailureThrottle();
    this.blocklist = previous?.blocklist ?? new Blocklist();
    for (const [name, entry] of Object.entries(settings.issuers)) {
      const before = previous?.issuers.get(name);
      const kept = isDeepStrictEqual(before?.settings, entry) ? before : undefined;
      this.issuers.set(name, kept ?? new Issuer(name, entry, this.#keysFor(entry, previous) ?? new KeySet(entry, log)));
      // A change to the file causes a reload.
      if (entry.jwksFile) this.issuers.get(name)?.keys.expire();
    }
  }

  /** In place, so that no agent's authenticator is made anew. Only the main file's consumers have certificates. */
  replaceConsumers(before: Settings['consumers'], after: Settings['consumers']): void {
    for (const name of Object.keys(before)) this.#consumers.delete(name);
    for (const [name, consumer] of Object.entries(after)) this.#consumers.set(name, consumer);
    this.apiKeys.replace(before, after);
  }

  issuersOf(agent: AgentSettings): Issuer[] {
    return agent.issuers?.flatMap((name) => this.issuers.get(name) ?? []) ?? [...this.issuers.values()];
  }

  /** What this config trusts of the caller of an earlier call. Empty once the caller is revoked. */
  heldBy({ callerId = '', claims, keyIds }: AccessRecord, agent?: AgentSettings): HeldCredential[] {
    if (this.blocklist.ids.has(callerId)) return [];
    const [, kind, name = ''] = /^(consumer|token):(.*)$/s.exec(callerId) ?? [];
    const consumer = kind === 'consumer' && this.#consumers.get(name);
    if (consumer) {
      const keys = keysOf(consumer);
      const working = keys.filter((key) => keyState(key) === 'active');
      // A key that was only taken out of the list has been rotated, and its consumer goes on.
      const usedEndedKey = keys.some((key) => !working.includes(key) && keyIds?.includes(keyId(key.digest)));
      if (consumer.disabled || usedEndedKey) return [];
      const holder = consumerHolder(name, consumer);
      const lists = { key: working, certificate: consumer.certificates };
      return (['key', 'certificate'] as const).flatMap((kind) => (lists[kind].length > 0 ? { kind, ...holder } : []));
    }
    const subject = name.slice(name.indexOf(' ') + 1);
    for (const issuer of agent ? this.issuersOf(agent) : this.issuers.values()) {
      const caller = claims ? issuer.callerOf(claims) : tokenCaller(issuer.name, issuer.settings.issuer, subject);
      if (caller?.id === callerId)
        return [{ kind: 'token', caller, scopes: claims && scopesOf(claims, issuer.settings) }];
    }
    return [];
  }

  #keysFor(entry: IssuerSettings, previous: Verifiers | undefined): KeySet | undefined {
    const known = [...this.issuers.values(), ...(previous?.issuers.values() ?? [])].map(({ keys }) => keys);
    return known.find(({ source }) => KEY_SOURCE.every((key) => source[key] === entry[key]));
  }
}
