import { z } from 'zod';
import { httpUrl } from './addresses.js';
import { scopes, secret, text } from './values.js';

const SIGNATURE_ALGORITHMS = [
  ...['RS256', 'RS384', 'RS512', 'PS256', 'PS384', 'PS512'],
  ...['ES256', 'ES384', 'ES512', 'EdDSA', 'Ed25519'],
];

const clientAuth = z
  .enum(['basic', 'post'])
  .optional()
  .describe('How the client secret is sent. Unset: basic, unless the issuer offers only post.');

const tokenGrant = z.strictObject({
  issuer: text.optional().describe('A name under `issuers`, whose token endpoint is discovered.'),
  tokenUrl: httpUrl.optional().describe('The token endpoint, in place of `issuer`.'),
  clientId: text.describe("The gateway's OAuth client id."),
  clientSecret: secret.describe("The gateway's OAuth client secret."),
  clientAuth,
  scopes: scopes.prefault([]).describe('Scopes to ask for.'),
  audience: text.optional().describe('The `audience` parameter of the token request.'),
  resource: text.optional().describe('The `resource` parameter of the token request.'),
});

export const issuerSchema = z.strictObject({
  issuer: text.describe("The tokens' `iss`, exactly."),
  audience: z
    .union([text, z.array(text).min(1)], 'write an audience, or a list of them')
    .describe("A token's `aud` must hold one of these."),
  subjectClaim: text.default('sub').describe('Names the caller; then client_id. A token with neither is refused.'),
  jwksUri: httpUrl.optional().describe('Unset: discovered from `issuer`.'),
  algorithms: z.array(z.enum(SIGNATURE_ALGORITHMS)).min(1).optional().describe('Unset: every asymmetric algorithm.'),
  introspection: z
    .strictObject({
      clientId: text.describe("The gateway's OAuth client id."),
      clientSecret: secret.describe("The gateway's OAuth client secret."),
      clientAuth,
      url: httpUrl.optional().describe('Unset: discovered from `issuer`.'),
      requireAudience: z.boolean().default(true).describe('false: accept answers that carry no `aud`.'),
    })
    .optional()
    .describe('For opaque tokens.'),
});

export const upstreamAuthSchema = z
  .union(
    [
      z.enum(['none', 'declared', 'forward']),
      z.strictObject({ headers: z.record(z.string(), secret).describe('Fixed headers, by name.') }),
      z.strictObject({ clientCredentials: tokenGrant.describe("A token of the gateway's own.") }),
      z.strictObject({ tokenExchange: tokenGrant.describe("A token exchanged for the caller's.") }),
    ],
    'write none, declared, forward, or exactly one of headers, clientCredentials and tokenExchange',
  )
  .optional()
  .describe('The credential that the agent is sent. Unset: none, or forward under `auth: delegate`.');
