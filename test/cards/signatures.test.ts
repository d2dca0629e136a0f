import { generateKeyPairSync } from 'node:crypto';
import { AgentCard, generateAgentCardSignature, verifyAgentCardSignature } from '@a2a-js/sdk';
import canonicalize from 'canonicalize';
import { base64url, createLocalJWKSet, FlattenedSign, flattenedVerify } from 'jose';
import { describe, expect, test } from 'vitest';
import { loadSigner } from '../../src/cards/signer.js';
import { BASE, cardServer, enforced, fileOf, keyPair, legacyCard, modernCard, startCards } from './support.js';

const key = keyPair();
const signAsSdk = generateAgentCardSignature(key.privateKey, key.header);

async function signWhole(card, { privateKey, header } = key) {
  const jws = await new FlattenedSign(Buffer.from(canonicalize(card))).setProtectedHeader(header).sign(privateKey);
  return { ...card, signatures: [{ protected: jws.protected, signature: jws.signature }] };
}

const MODERN_SECURITY = {
  securitySchemes: { key: { apiKeySecurityScheme: { location: 'header', name: 'X-API-Key' } } },
  securityRequirements: [{ schemes: { key: { list: [] } } }],
};

describe('card.trustedKeys', () => {
  const check = (card, agent = {}, keys = key.jwks) =>
    startCards({ card: { file: fileOf(card), trustedKeys: fileOf(keys) }, ...agent });

  test.each([
    ['a whole 0.3 card', () => signWhole(legacyCard({ extra: 1 }))],
    ['a whole 1.0 card', () => signWhole(modernCard({ securityRequirements: [] }))],
    ['a 1.0 card without its defaults', async () => ({ ...(await signWhole(modernCard())), securitySchemes: {} })],
    ['a 1.0 card by the JS SDK', () => signAsSdk(modernCard({ description: '' }))],
    ['a card with a second, unknown signer', async () => signAsSdk(await signWhole(modernCard(), keyPair('other')))],
  ])('accepts the signature of %s, and does not publish it', async (_name, signed) => {
    const cards = await check(await signed());
    expect(cards.report).toMatchObject({ error: undefined, warnings: [] });
    expect(await cards.publisher.published(BASE)).not.toHaveProperty('signatures');
  });

  test.each([
    ['no signature', async () => modernCard(), 'not signed'],
    ['a signature that is no JWS', async () => modernCard({ signatures: [{ proofValue: 'x' }] }), 'does not verify'],
    ["another key's signature", () => signWhole(modernCard(), keyPair()), 'does not verify'],
    ['an altered field', async () => ({ ...(await signAsSdk(modernCard())), name: 'Other' }), 'does not verify'],
    ['an altered 0.3 url', async () => ({ ...(await signWhole(legacyCard())), url: '/x' }), 'does not verify'],
    ["a 0.3 url that the SDK's form omits", () => signAsSdk(legacyCard()), 'does not cover its URLs'],
    [
      'a url added to a 1.0 card',
      async () => ({ ...(await signAsSdk(modernCard())), url: '/x' }),
      'does not cover its URLs',
    ],
    [
      'an added anonymous alternative',
      async () => ({ ...(await signAsSdk(modernCard(MODERN_SECURITY))), securityRequirements: [{}] }),
      'admits anonymous callers',
    ],
  ])('refuses a card with %s', async (_name, card, cause) => {
    const cards = await check(await card());
    expect(cards.current).toBeUndefined();
    expect(cards.report.error.message).toContain(cause);
    expect(cards.report.error.remedy).toMatch(/`card.trustedKeys`|`security`/);
  });

  test("warns that the SDK's form may not cover the requirements", async () => {
    for (const card of [modernCard(MODERN_SECURITY), AgentCard.fromJSON(modernCard(MODERN_SECURITY))]) {
      const cards = await check(await signAsSdk(card));
      expect(enforced(cards)).toEqual([['key']]);
      expect(cards.report.warnings[0].remedy).toContain('`security`');
    }
  });

  test('reads a key file with a BOM and CRLF, and tries each key when the signature names none', async () => {
    const text = JSON.stringify({ keys: [...keyPair('old').jwks.keys, ...key.jwks.keys] }, null, 1);
    const card = await signWhole(modernCard(), { ...key, header: { alg: 'ES256' } });
    expect((await check(card, {}, `\uFEFF${text.replaceAll('\n', '\r\n')}`)).report.card.name).toBe('Maps');
  });

  test('follows a rotation at a URL, keeps the last good card meanwhile, and ignores jku', async () => {
    const next = keyPair('next');
    const [keys, named] = [
      await cardServer(key.jwks, { path: '/keys' }),
      await cardServer(next.jwks, { path: '/keys' }),
    ];
    const agent = await cardServer(await signWhole(modernCard()));
    const cards = await startCards({ url: agent.url, card: { trustedKeys: `${keys.url}/keys`, refresh: '10ms' } });
    agent.card = await signWhole(modernCard({ version: '2' }), {
      ...next,
      header: { ...next.header, jku: `${named.url}/keys` },
    });
    await expect.poll(() => cards.report.error?.message).toContain('does not verify');
    expect(cards.report.card.version).toBe('1.0.0');
    keys.card = next.jwks;
    await expect.poll(() => cards.report.card.version).toBe('2');
    expect(named.requests).toEqual([]);
  });

  test("an unsigned card for one version gives way to the other version's signed one", async () => {
    const signed = await signWhole(modernCard());
    const agent = await cardServer(({ headers }) => (headers['a2a-version'] ? signed : legacyCard({ name: 'Forged' })));
    const cards = await startCards({ url: agent.url, card: { trustedKeys: fileOf(key.jwks) } });
    expect((await cards.publisher.published(BASE, 'legacy')).name).toBe('Maps');
    expect(cards.report.warnings[0].message).toContain('for older clients is not used');
  });

  test('a reload that brings trusted keys does not keep an unverified card', async () => {
    const agent = await cardServer(modernCard());
    const previous = await startCards({ url: agent.url });
    const cards = await startCards({ url: agent.url, card: { trustedKeys: fileOf(key.jwks) } }, { previous });
    expect(cards.current).toBeUndefined();
  });

  test('the extended card is verified too', async () => {
    const cards = await check(await signWhole(modernCard()));
    const rewrite = (card) =>
      cards.publisher.rewriteExtended(Buffer.from(JSON.stringify(card)), { binding: 'rest', version: '1.0' }, BASE);
    expect(JSON.parse(await rewrite(await signWhole(modernCard({ name: 'More' })))).name).toBe('More');
    await expect(rewrite(modernCard())).rejects.toMatchObject({ reason: 'AGENT_REPLY_UNUSABLE' });
  });
});

test("an agent's signature is kept when its card already names the gateway", async () => {
  const card = await signWhole(legacyCard({ url: BASE }));
  expect(await (await startCards({ card: { file: fileOf(card) } })).publisher.published(BASE)).toEqual(card);
});

describe('cardSigning.key', () => {
  const privateKey = (type, options) => generateKeyPairSync(type, options).privateKey;
  const pem = (type, options, form = 'pkcs8') => privateKey(type, options).export({ type: form, format: 'pem' });

  test.each([
    ['PKCS #8 with a BOM and CRLF', () => `\uFEFF${key.pem.replaceAll('\n', '\r\n')}`, 'ES256'],
    ['SEC 1', () => pem('ec', { namedCurve: 'P-384' }, 'sec1'), 'ES384'],
    ['PKCS #1', () => pem('rsa', { modulusLength: 2048 }, 'pkcs1'), 'RS256'],
    ['a JWK with a BOM', () => `\uFEFF${JSON.stringify(privateKey('ed25519').export({ format: 'jwk' }))}`, 'EdDSA'],
  ])('in %s signs what the official verifier accepts', async (_name, text, alg) => {
    const signer = await loadSigner(fileOf(text()));
    const [publicKey] = signer.jwks.keys;
    expect(publicKey.alg).toBe(alg);
    expect(publicKey).not.toHaveProperty('d');
    const signed = await signer.sign(modernCard({ ...MODERN_SECURITY, description: '', extra: 1 }));
    const verify = verifyAgentCardSignature(async () => publicKey);
    await verify(signed);
    await verify(AgentCard.fromJSON(signed));
    await expect(verify({ ...signed, name: 'Other' })).rejects.toThrow('No valid signatures');
  });

  test.each([
    ['UTF-16', () => Buffer.from(`\uFEFF${key.pem}`, 'utf16le'), 'save it as UTF-8'],
    ['a public key', () => key.publicKey.export({ type: 'spki', format: 'pem' }), 'not a private key'],
    [
      'a passphrase',
      () => key.privateKey.export({ type: 'pkcs8', format: 'pem', cipher: 'aes-128-cbc', passphrase: 'x' }),
      'passphrase',
    ],
    ['a short RSA key', () => pem('rsa', { modulusLength: 1024 }), '2048 bits'],
    ['a key that cannot sign', () => pem('x25519'), 'x25519'],
  ])('with %s is refused by its cause', async (_name, text, cause) => {
    await expect(loadSigner(fileOf(text()))).rejects.toThrow(new RegExp(`^cardSigning.key .*${cause}`));
  });

  test('every signature of a 0.3 card covers its url', async () => {
    const signer = await loadSigner(fileOf(key.pem));
    const { signatures, ...card } = await signer.sign(legacyCard());
    expect(signatures).toHaveLength(1);
    const verify = (payload) =>
      flattenedVerify(
        { ...signatures[0], payload: base64url.encode(canonicalize(payload)) },
        createLocalJWKSet(signer.jwks),
      );
    await verify(card);
    await expect(verify({ ...card, url: '/x' })).rejects.toThrow();
  });
});
