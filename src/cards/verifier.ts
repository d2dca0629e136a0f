import { base64url, createLocalJWKSet, errors, flattenedVerify } from 'jose';
import { payloadsOf, sdkForms, specificationForm } from '../a2a/card/canonical.js';
import { readInterfaces } from '../a2a/card/interfaces.js';
import { resolveSecurity, strictestDeclaration } from '../a2a/card/security.js';
import { hasModernShape } from '../a2a/card/shape.js';
import { entriesFor, textFor, without } from '../a2a/card/spelling.js';
import { admitsAnonymous } from '../model/security.js';
import type { JsonObject } from '../util/json.js';
import { messageOf } from '../util/logger.js';
import { outboundDispatcher } from '../util/outbound-proxy.js';
import { type Advice, CardError } from './advice.js';
import { type CardDocument, decodeText, download, readTextFile } from './document.js';
import type { AgentLocation } from './endpoint-table.js';

const MAX_SIGNATURES = 16;
const SIGN_IN_FULL = 'Have the agent sign the whole card (JWS over JCS, section 8.4 of the specification)';

const PARTLY_COVERED: Advice = {
  message: "The card is signed in the official SDKs' form, which may leave its schemes and requirements uncovered.",
  remedy: 'State them in `security`, so that nothing unsigned decides who may call.',
};

const keyServers = outboundDispatcher();

type KeySet = ReturnType<typeof createLocalJWKSet>;

async function verifies(entry: JsonObject, payload: string, keys: KeySet): Promise<boolean> {
  // The unprotected header is left out: nothing unsigned may choose the key or the algorithm.
  const jws = { payload, protected: textFor(entry, 'protected'), signature: textFor(entry, 'signature') ?? '' };
  const tryKey = (key: Parameters<typeof flattenedVerify>[1]) => flattenedVerify(jws, key).then(() => true);
  try {
    return await tryKey(keys);
  } catch (error) {
    if (!(error instanceof errors.JWKSMultipleMatchingKeys)) return false;
    for await (const key of error) if (await tryKey(async () => key).catch(() => false)) return true;
    return false;
  }
}

async function isSigned(card: JsonObject, forms: readonly unknown[], keys: KeySet): Promise<boolean> {
  for (const text of payloadsOf(forms)) {
    const payload = base64url.encode(text);
    for (const entry of entriesFor(card, 'signatures').slice(0, MAX_SIGNATURES)) {
      if (await verifies(entry, payload, keys)) return true;
    }
  }
  return false;
}

/** Checks cards against `card.trustedKeys`. The keys come from the config alone; a signature's `jku` is ignored. */
export class CardVerifier {
  readonly #keysAt: string;
  readonly #agent: AgentLocation;
  #keys: { text: string; set: KeySet; results: WeakMap<JsonObject, Promise<Advice[]>> } | undefined;

  /** `keysAt` is a file or a URL. */
  constructor(keysAt: string, agent: AgentLocation) {
    this.#keysAt = keysAt;
    this.#agent = agent;
  }

  /** Reads the keys again, and keeps the documents that verify against them. Rejects when there is none. */
  async select(documents: readonly CardDocument[]): Promise<{ documents: CardDocument[]; warnings: Advice[] }> {
    await this.#loadKeys();
    const results = await Promise.allSettled(documents.map(({ card }) => this.verify(card)));
    const trusted = documents.filter((_, index) => results[index]?.status === 'fulfilled');
    if (trusted.length === 0) throw results.find((result) => result.status === 'rejected')?.reason;
    const warnings = results.flatMap((result, index) => {
      if (result.status === 'fulfilled') return result.value;
      const { source, generation } = documents[index] ?? {};
      const which = `The card at ${source} for ${generation === 'modern' ? '1.0' : 'older'} clients is not used.`;
      return { message: `${which} ${messageOf(result.reason)}`, remedy: `${SIGN_IN_FULL}, on every replica.` };
    });
    return { documents: trusted, warnings };
  }

  /** Resolves with warnings, or rejects with a CardError. */
  async verify(card: JsonObject): Promise<Advice[]> {
    const { set, results } = this.#keys ?? (await this.#loadKeys());
    const result = results.get(card) ?? this.#check(card, set);
    results.set(card, result);
    return result;
  }

  async #check(card: JsonObject, keys: KeySet): Promise<Advice[]> {
    if (entriesFor(card, 'signatures').length === 0) {
      throw new CardError('The card is not signed', 'Have the agent sign it, or remove `card.trustedKeys`.');
    }
    if (await isSigned(card, [specificationForm(card), without(card, 'signatures')], keys)) return [];
    if (!(await isSigned(card, sdkForms(card), keys))) {
      const remedy =
        "If the agent's key has changed, add the new one to `card.trustedKeys`. If not, the card was altered.";
      throw new CardError("The card's signature does not verify against a trusted key", remedy);
    }

    // The SDKs' form leaves out much that the gateway acts on, so a tampered card can verify.
    const signed = readInterfaces({ supportedInterfaces: card.supportedInterfaces ?? card.supported_interfaces });
    const isCovered = readInterfaces(card).every(({ url }) => signed.some((entry) => entry.url === url));
    if (!hasModernShape(card) || !isCovered) {
      const remedy = `${SIGN_IN_FULL}, or use \`card.file\` in place of \`card.trustedKeys\`.`;
      throw new CardError("The card's signature does not cover its URLs", remedy);
    }
    const security = resolveSecurity(strictestDeclaration([card]).declaration);
    if (this.#agent.settings.security || Object.keys(security.schemes).length === 0) return [];
    if (!admitsAnonymous(security)) return [PARTLY_COVERED];
    const remedy = `${SIGN_IN_FULL}, or state the requirements in \`security\`.`;
    throw new CardError("The card's signature does not cover the requirement that admits anonymous callers", remedy);
  }

  async #loadKeys() {
    try {
      const text = await this.#readKeys();
      if (this.#keys?.text !== text) this.#keys = { text, set: parseKeys(text), results: new WeakMap() };
      return this.#keys;
    } catch (error) {
      const remedy = 'Point `card.trustedKeys` at a JWKS, {"keys": [...]}, in a UTF-8 file or at a URL.';
      throw new CardError('The trusted keys cannot be read', remedy, messageOf(error));
    }
  }

  async #readKeys(): Promise<string> {
    if (!/^https?:\/\//i.test(this.#keysAt)) return readTextFile(this.#keysAt);
    const url = new URL(this.#keysAt);
    // The agent's own CA and `proxy` apply only to the agent's own origin.
    const replica = this.#agent.replicas.find(({ base }) => base.origin === url.origin);
    const { status, body } = await download(replica?.dispatcher() ?? keyServers, url, {});
    if (status !== 200) throw new Error(`the URL answered ${status}`);
    return decodeText(body);
  }
}

function parseKeys(text: string): KeySet {
  try {
    return createLocalJWKSet(JSON.parse(text));
  } catch {
    // The parser's message would quote the text, which may be a private key named by mistake.
    throw new Error('it is not a JWKS');
  }
}
