import { AgentCard, canonicalizeAgentCard } from '@a2a-js/sdk';
import { expect, test } from 'vitest';
import { payloadsOf, sdkForms, specificationForm } from '../../../src/a2a/card/canonical.js';
import { KEY, modernCard } from '../../cards/support.js';

const flow = { tokenUrl: 'https://t', authorizationUrl: 'https://a', refreshUrl: '', scopes: { a: '', b: 'B' } };

const CARDS = {
  plain: modernCard(),
  'with defaults and unknown fields': modernCard({
    description: '',
    iconUrl: '',
    documentation_url: 'https://docs',
    url: 'https://old',
    provider: { organization: 'Ünï', url: '', x: 1 },
    capabilities: {
      streaming: false,
      extensions: [{ uri: 'u', required: false, params: { a: [], b: 0, c: { d: false } } }],
    },
    skills: [
      {
        id: 's',
        tags: [],
        examples: [''],
        input_modes: ['a'],
        securityRequirements: [{ schemes: { k: { list: ['a'] } } }],
      },
    ],
    signatures: [{ protected: 'a', signature: 'b' }],
  }),
  'with every scheme': modernCard({
    securitySchemes: {
      old: KEY,
      key: { api_key_security_scheme: { location: 'header', name: 'K', description: '' } },
      http: { httpAuthSecurityScheme: { scheme: 'Bearer', bearerFormat: 'JWT' } },
      oidc: { openIdConnectSecurityScheme: { openIdConnectUrl: 'https://o' } },
      mtls: { mtlsSecurityScheme: {} },
      ...Object.fromEntries(
        ['authorizationCode', 'clientCredentials', 'implicit', 'password', 'deviceCode'].map((name) => [
          name,
          {
            oauth2SecurityScheme: {
              oauth2MetadataUrl: 'https://m',
              flows: { [name]: { ...flow, pkceRequired: true } },
            },
          },
        ]),
      ),
    },
    securityRequirements: [
      { schemes: { key: { list: [] } } },
      { schemes: { oidc: { list: ['a'] } } },
      { http: ['a'] },
      { schemes: { http: ['a'] } },
    ],
  }),
  'with nulls and wrong types': modernCard({
    version: 2,
    provider: null,
    defaultInputModes: 'text',
    capabilities: { streaming: 'yes', pushNotifications: null, extensions: null },
    skills: [{ id: 1, name: 'n', tags: [2024, 'a'], examples: [{ input: 'x' }] }, 'search'],
  }),
};

test.each(Object.entries(CARDS))("the SDKs' forms of a card %s are the official JS SDK's", (_name, card) => {
  const official = new Set([canonicalizeAgentCard(card), canonicalizeAgentCard(AgentCard.fromJSON(card))]);
  expect(payloadsOf(sdkForms(card))).toEqual([...official]);
});

test("the specification's form keeps required, optional and unknown fields, and drops other defaults", () => {
  const card = {
    name: 'N',
    supportedInterfaces: [{ url: 'u', protocolBinding: 'JSONRPC', protocolVersion: '1.0', tenant: '' }],
    capabilities: { streaming: false, extensions: [] },
    securitySchemes: {},
    skills: [],
    extra: [],
    signatures: [{}],
  };
  expect(specificationForm(card)).toEqual({
    name: 'N',
    description: '',
    version: '',
    supportedInterfaces: [{ url: 'u', protocolBinding: 'JSONRPC', protocolVersion: '1.0' }],
    capabilities: { streaming: false },
    defaultInputModes: [],
    defaultOutputModes: [],
    skills: [],
    extra: [],
  });
});
