import { isDeepStrictEqual } from 'node:util';
import type { AgentSettings, IssuerSettings, Settings } from '../config/settings.js';
import type { AccessRecord, Caller } from '../model/caller.js';
import type { Logger } from '../util/logger.js';
import { ApiKeys } from './api-key.js';
import { ClientCertificates } from './certificate.js';
import { consumerCaller, tokenCaller } from './credential.js';
import { FailureThrottle } from './failure-throttle.js';
import { Issuer } from './issuer.js';
import { KEY_SOURCE, KeySet } from './key-set.js';

/** Whom one config trusts. It takes over from the previous config whatever is still trusted in the same way. */
export class Verifiers {
  readonly apiKeys: ApiKeys;
  readonly certificates: ClientCertificates;
  readonly issuers = new Map<string, Issuer>();
  readonly throttle: FailureThrottle;
  readonly #consumers: Settings['consumers'];

  constructor(settings: Settings, log: Logger, previous?: Verifiers) {
    this.#consumers = settings.consumers;
    this.apiKeys = new ApiKeys(settings.consumers);
    this.certificates = new ClientCertificates(settings, previous?.certificates);
    this.throttle = previous?.throttle ?? new FailureThrottle();
    for (const [name, entry] of Object.entries(settings.issuers)) {
      const before = previous?.issuers.get(name);
      const kept = isDeepStrictEqual(before?.settings, entry) ? before : undefined;
      this.issuers.set(name, kept ?? new Issuer(name, entry, this.#keysFor(entry, previous) ?? new KeySet(entry, log)));
      // A change to the file causes a reload.
      if (entry.jwksFile) this.issuers.get(name)?.keys.expire();
    }
  }

  issuersOf(agent: AgentSettings): Issuer[] {
    return agent.issuers?.flatMap((name) => this.issuers.get(name) ?? []) ?? [...this.issuers.values()];
  }

  /** The caller of an earlier call as this config sees it. Undefined once it is revoked. */
  callerOf({ callerId = '', claims }: AccessRecord, agent?: AgentSettings): Caller | undefined {
    const [, kind, name = ''] = /^(consumer|token):(.*)$/s.exec(callerId) ?? [];
    if (kind === 'consumer') {
      const consumer = Object.hasOwn(this.#consumers, name) ? this.#consumers[name] : undefined;
      const hasCredential = consumer && consumer.apiKeys.length + consumer.certificates.length > 0;
      return hasCredential ? consumerCaller(name, consumer) : undefined;
    }
    const subject = name.slice(name.indexOf(' ') + 1);
    const issuers = agent ? this.issuersOf(agent) : [...this.issuers.values()];
    // Entries for one issuer differ by audience.
    const isAudience = ({ settings }: Issuer) =>
      [claims?.[settings.audienceClaim]].flat().some((it) => [settings.audience].flat().includes(String(it)));
    return [...issuers.filter(isAudience), ...issuers]
      .map((it) => (claims ? it.callerOf(claims) : tokenCaller(it.name, it.settings.issuer, subject)))
      .find((caller) => caller?.id === callerId);
  }

  #keysFor(entry: IssuerSettings, previous: Verifiers | undefined): KeySet | undefined {
    const known = [...this.issuers.values(), ...(previous?.issuers.values() ?? [])].map(({ keys }) => keys);
    return known.find(({ source }) => KEY_SOURCE.every((key) => source[key] === entry[key]));
  }
}
