import { AgentCard } from '@a2a-js/sdk';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { statedDeclaration } from '../../../src/a2a/card/declaration.js';
import {
  resolveSecurity,
  securitySettingProblem,
  strictestDeclaration,
  writeSecurity,
} from '../../../src/a2a/card/security.js';
import { admitsAnonymous } from '../../../src/model/security.js';
import { KEY, legacyCard, modernCard } from '../../cards/support.js';

const read = (...cards) => resolveSecurity(strictestDeclaration(cards).declaration);
const demands = (...cards) =>
  read(...cards).alternatives.map((all) => Object.fromEntries(all.map(({ name, scopes }) => [name, scopes])));

const HEADER_KEY = { kind: 'apiKey', in: 'header', name: 'X-API-Key' };
const BEARER = { type: 'http', scheme: 'bearer' };
const securitySchemes = { key: KEY, token: BEARER };

describe('schemes', () => {
  const place = { location: 'header', name: 'X-API-Key' };

  test.each([
    [KEY, HEADER_KEY],
    [{ type: 'apiKey', ...place }, HEADER_KEY],
    [{ type: 'API_KEY', in: 'HEADER', name: 'X-API-Key' }, HEADER_KEY],
    [place, HEADER_KEY],
    [{ apiKeySecurityScheme: place }, HEADER_KEY],
    [{ api_key_security_scheme: place }, HEADER_KEY],
    [{ apiKeySecurityScheme: place, httpAuthSecurityScheme: null, ...KEY }, HEADER_KEY],
    [{ scheme: { $case: 'apiKeySecurityScheme', value: place } }, HEADER_KEY],
    [
      { in: 'query', name: 'k' },
      { kind: 'apiKey', in: 'query', name: 'k' },
    ],
    [
      { in: 'cookie', name: 'k' },
      { kind: 'apiKey', in: 'cookie', name: 'k' },
    ],
    [BEARER, { kind: 'bearer' }],
    [{ type: 'httpAuth', scheme: 'Bearer' }, { kind: 'bearer' }],
    [{ scheme: 'Bearer', bearerFormat: 'JWT' }, { kind: 'bearer' }],
    [{ httpAuthSecurityScheme: { scheme: 'Basic' } }, { kind: 'basic' }],
    [{ type: 'oauth2', flows: {} }, { kind: 'oauth2' }],
    [{ flows: { clientCredentials: {} } }, { kind: 'oauth2' }],
    [{ oauth2SecurityScheme: {} }, { kind: 'oauth2' }],
    [{ openIdConnectUrl: 'https://login.example' }, { kind: 'oauth2' }],
    [{ open_id_connect_security_scheme: {} }, { kind: 'oauth2' }],
    [{ type: 'mutualTLS' }, { kind: 'mtls' }],
    [{ mtlsSecurityScheme: {} }, { kind: 'mtls' }],
  ])('reads %j', (scheme, expected) => {
    expect(read({ securitySchemes: { s: scheme } }).alternatives).toEqual([
      [{ name: 's', scheme: expected, scopes: [] }],
    ]);
  });

  test.each([
    [null, 'cannot be told'],
    [{}, 'cannot be told'],
    [{ in: 'header', name: 'k', scheme: 'bearer' }, 'cannot be told'],
    [{ apiKeySecurityScheme: {}, mtlsSecurityScheme: {} }, 'cannot be told'],
    [{ type: 'x402' }, '"x402"'],
    [{ type: 'http', scheme: 'Digest' }, '"digest"'],
    [{ type: 'apiKey', name: 'k' }, 'which header'],
    [{ ...KEY, name: 'X Key\r\n' }, 'not a valid header name'],
  ])('keeps %j as a demand that nobody can meet', (scheme, why) => {
    const [[demand]] = read({ securitySchemes: { s: scheme } }).alternatives;
    expect(demand.scheme).toEqual({ kind: 'unsupported', why: expect.stringContaining(why) });
  });

  test('a scheme may be named like a wrapper, or "schemes"', () => {
    for (const name of ['apiKeySecurityScheme', 'schemes']) {
      for (const scopes of [[], {}, { list: [] }]) {
        expect(demands({ securitySchemes: { [name]: KEY }, security: [{ [name]: scopes }] })).toEqual([{ [name]: [] }]);
      }
    }
  });
});

describe('requirements', () => {
  test.each([
    [{ security: [{ token: ['a'] }] }, [{ token: ['a'] }]],
    [{ security: [{ schemes: { token: { list: ['a'] } } }] }, [{ token: ['a'] }]],
    [{ securityRequirements: [{ token: ['a'] }] }, [{ token: ['a'] }]],
    [{ securityRequirements: [{ schemes: { token: ['a'] } }] }, [{ token: ['a'] }]],
    [{ security_requirements: [{ schemes: { token: { list: ['a'] } } }] }, [{ token: ['a'] }]],
    [{ securityRequirements: [{ schemes: { token: {}, key: null } }] }, [{ token: [], key: [] }]],
    [{ security: [{ key: [] }, {}] }, [{ key: [] }, {}]],
    [{ securityRequirements: [{ schemes: {} }] }, [{}]],
    [{}, [{ key: [] }, { token: [] }]],
    [{ security: [], securityRequirements: null }, [{ key: [] }, { token: [] }]],
    [{ security: [{ key: [] }], securityRequirements: [] }, [{ key: [] }]],
    [{ security: [{ key: [] }], securityRequirements: [{}] }, [{ key: [] }]],
  ])('reads %j', (fields, expected) => {
    expect(demands({ securitySchemes, ...fields })).toEqual(expected);
  });

  test.each([
    {},
    { securitySchemes: {}, security: [] },
    { securitySchemes: null },
    { authentication: {} },
    { authentication: { schemes: [] } },
    { authentication: { schemes: ['none'] } },
  ])('%j is public', (card) => expect(read(card)).toEqual({ schemes: {}, alternatives: [] }));

  test.each([
    [{ security: [{ key: [] }] }, '"key", which is not defined'],
    [{ securitySchemes, security: [{ toString: [] }] }, '"toString", which is not defined'],
    [{ securitySchemes, security: [{}, { gone: [] }] }, '"gone"'],
    [{ securitySchemes, security: { key: [] } }, 'list of security requirements'],
    [{ securitySchemes, security: ['key'] }, 'a security requirement'],
    [{ securitySchemes, security: [{ key: 'read' }] }, 'list of scopes'],
    [{ securitySchemes, security: [{ key: { scopes: ['a'] } }] }, 'list of scopes'],
    [{ securitySchemes: [KEY] }, 'securitySchemes'],
    [{ securitySchemes, security_schemes: { key: BEARER } }, 'two definitions'],
    [{ authentication: 'Bearer' }, 'authentication'],
    [{ authentication: { required: true } }, 'authentication'],
  ])('%j is a problem that names its remedy', (card, cause) => {
    expect(read(card).problem).toContain(cause);
    expect(read(card).problem).toMatch(/`security`.*`auth: delegate`/);
  });

  test.each([
    [{ schemes: ['Bearer', 'Basic', 'OAuth2'] }, [{ kind: 'bearer' }, { kind: 'basic' }, { kind: 'oauth2' }]],
    [{ schemes: ['ApiKey'], credentials: '{"in": "header", "name": "X-API-Key"}' }, [HEADER_KEY]],
    [{ schemes: ['apiKey'], apiKeyHeader: 'X-API-Key' }, [HEADER_KEY]],
    [{ type: 'bearer', header: 'Authorization' }, [{ kind: 'bearer' }]],
    [{ schemes: ['ApiKey'], credentials: 'ask us' }, [expect.objectContaining({ kind: 'unsupported' })]],
  ])("reads 0.1's authentication %j", (authentication, schemes) => {
    expect(read({ authentication }).alternatives.map(([{ scheme }]) => scheme)).toEqual(schemes);
  });

  test('no value beside a scheme opens the agent, but for an empty alternative', () => {
    const isEmpty = (entry) => ['{}', '{"schemes":{}}'].includes(JSON.stringify(entry));
    const entry = fc.oneof(fc.jsonValue(), fc.dictionary(fc.constantFrom('key', 'schemes', 'list'), fc.jsonValue()));
    fc.assert(
      fc.property(fc.oneof(fc.jsonValue(), fc.array(entry)), (security) => {
        const isOpen = admitsAnonymous(read({ securitySchemes, security }));
        expect(isOpen && !security.some(isEmpty)).toBe(false);
      }),
      { seed: 1, numRuns: 500 },
    );
  });
});

describe('one set for several cards', () => {
  const card = (...security) => ({ securitySchemes, security });

  test.each([
    ['a public one', card({ key: [] }), {}],
    ['one with optional credentials', card({ key: [] }), card({ key: [] }, {})],
    ['a public one, though its own credential is optional', card({ key: [] }, {}), card({})],
    ['one with fewer scopes', card({ token: ['a', 'b'] }), card({ token: ['a'] })],
    ['one with more alternatives', card({ key: [] }), card({ key: [] }, { token: [] })],
    ['one that asks for less', card({ key: [], token: [] }), card({ token: [] })],
  ])('a stricter card wins over %s, in either order', (_name, strict, lax) => {
    expect(demands(strict, lax)).toEqual(strict.security);
    expect(demands(lax, strict)).toEqual(strict.security);
    expect(strictestDeclaration([lax, strict]).unanimous).toBe(false);
  });

  test('an unreadable card wins over all, and the first of two that cannot be compared', () => {
    expect(read(card({ key: [] }), card({ gone: [] })).problem).toContain('"gone"');
    expect(demands(card({ token: [] }), card({ key: [] }))).toEqual([{ token: [] }]);
  });

  test('the names of schemes make no difference', () => {
    expect(strictestDeclaration([card({ key: [] }), { securitySchemes: { other: KEY } }]).unanimous).toBe(true);
  });
});

describe('the security setting', () => {
  const flows = { clientCredentials: { tokenUrl: 'https://login.example/token', scopes: { a: 'All' } } };
  const stated = statedDeclaration({
    schemes: { key: KEY, corp: { type: 'oauth2', flows } },
    requirements: [{ key: [] }, { corp: ['a'] }],
  });
  const old = { securitySchemes: { token: BEARER }, security_requirements: [{ token: [] }] };

  test.each([
    ['0.1', legacyCard({ authentication: { schemes: ['Basic'] } })],
    ['0.3', legacyCard(old)],
    ['1.0', modernCard(old)],
    ['hybrid', modernCard({ ...old, url: '/' })],
  ])('replaces what a %s card declares', (_shape, card) => {
    expect(read(JSON.parse(JSON.stringify(writeSecurity(card, stated, false))))).toEqual(resolveSecurity(stated));
  });

  test("is spelled as each version's clients read it", () => {
    expect(writeSecurity(legacyCard({ authentication: {} }), stated, false)).toMatchObject({
      securitySchemes: { key: KEY },
      security: [{ key: [] }, { corp: ['a'] }],
      authentication: { schemes: ['ApiKey', 'OAuth2'], credentials: '{"in":"header","name":"X-API-Key"}' },
    });
    expect(AgentCard.fromJSON(writeSecurity(modernCard(), stated, false))).toMatchObject({
      securitySchemes: {
        key: { scheme: { value: { location: 'header', name: 'X-API-Key' } } },
        corp: { scheme: { value: { flows: { flow: { value: flows.clientCredentials } } } } },
      },
      securityRequirements: [{ schemes: { key: { list: [] } } }, { schemes: { corp: { list: ['a'] } } }],
    });
  });

  test('an empty list of requirements means public, and is published so', () => {
    for (const schemes of [{}, { key: KEY }]) {
      const open = statedDeclaration({ schemes, requirements: [] });
      expect(admitsAnonymous(resolveSecurity(open))).toBe(true);
      expect(admitsAnonymous(read(writeSecurity(legacyCard(old), open, false)))).toBe(true);
    }
  });

  test('is checked', () => {
    expect(securitySettingProblem({ schemes: { key: KEY } })).toBeUndefined();
    expect(securitySettingProblem({ schemes: {}, requirements: [{ key: [] }] })).toContain('add it under `schemes`');
    expect(securitySettingProblem({ schemes: { key: { type: 'apikey' } } })).toContain('which header');
  });
});
