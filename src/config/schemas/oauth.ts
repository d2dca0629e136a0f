import { z } from 'zod';
import { ASYMMETRIC_ALGORITHMS } from '../../util/signing-algorithm.js';
import { httpUrl } from '../addresses.js';
import { filePath, scopes, secret, text } from '../values.js';

const client = z.strictObject({
  clientId: text.describe("The gateway's OAuth client id."),
  clientSecret: secret.optional().describe("The gateway's OAuth client secret. Required, except with private_key_jwt."),
  clientAuth: z
    .enum(['basic', 'post', 'private_key_jwt'])
    .optional()
    .describe('How the client authenticates. Unset: basic, unless the issuer offers only post.'),
  clientKey: filePath.optional().describe('For private_key_jwt: the private key, in PEM.'),
  clientKeyId: text.optional().describe("For private_key_jwt: the key's `kid` at the issuer."),
  clientCertificate: filePath.optional().describe("For private_key_jwt at Entra: the key's certificate, in PEM."),
  assertionAudience: text.optional().describe("For private_key_jwt: the assertion's `aud`. Unset: the endpoint's URL."),
});

export type ClientSettings = z.output<typeof client>;
export type GrantSettings = z.output<typeof tokenGrant>;

/** The forms of `upstreamAuth` that get a token from an issuer. */
export const GRANT_KINDS = ['clientCredentials', 'tokenExchange', 'onBehalfOf'] as const;
export type GrantKind = (typeof GRANT_KINDS)[number];

const tokenGrant = z.strictObject({
  issuer: text.optional().describe('A name under `issuers`, whose token endpoint is discovered.'),
  tokenUrl: httpUrl.optional().describe('The token endpoint, in place of `issuer`.'),
  ...client.shape,
  scopes: scopes.prefault([]).describe('Scopes to ask for.'),
  audience: text.optional().describe('The `audience` parameter of the token request.'),
  resource: text.optional().describe('The `resource` parameter of the token request.'),
});

export const issuerSchema = z.strictObject({
  issuer: text.describe("The tokens' `iss`, exactly."),
  audience: z
    .union([text, z.array(text).min(1)], 'write an audience, or a list of them')
    .describe("A token's `audienceClaim` must hold one of these."),
  audienceClaim: text.default('aud').describe('The claim that holds the audience. Cognito: client_id.'),
  subjectClaim: text
    .default('sub')
    .describe("Names the caller. Without it, only a client's own token passes, as its client_id."),
  scopeClaims: z.array(text).default(['scope', 'scp']).describe('The claims that hold scopes. Entra: [scp, roles].'),
  scopePrefix: text.optional().describe("What a card's scopes start with and a token's do not, such as api://app/."),
  groupsClaim: text.optional().describe("The claim that lists the caller's groups: its name, or a dotted path."),
  teamClaim: text.optional().describe("The claim that names the caller's team."),
  jwksUri: httpUrl.optional().describe('Unset: discovered from `issuer`.'),
  jwksFile: filePath.optional().describe('A JWKS or a SPIFFE bundle, in place of `jwksUri`.'),
  ca: filePath.optional().describe("The CA that signed the issuer's TLS certificate. Unset: the system's."),
  tokenFile: filePath.optional().describe('Holds a bearer token with which to fetch the keys.'),
  algorithms: z.array(z.enum(ASYMMETRIC_ALGORITHMS)).min(1).optional().describe('Unset: every asymmetric algorithm.'),
  introspection: z
    .strictObject({
      ...client.shape,
      url: httpUrl.optional().describe('Unset: discovered from `issuer`.'),
      requireAudience: z.boolean().default(true).describe('false: accept answers that carry no `aud`.'),
      jwt: z.boolean().default(false).describe('true: ask the issuer about its JWTs too, in place of verifying them.'),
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
      z.strictObject({ onBehalfOf: tokenGrant.describe("The same, by Entra's on-behalf-of grant.") }),
    ],
    'write none, declared, forward, or exactly one of headers, clientCredentials, tokenExchange and onBehalfOf',
  )
  .optional()
  .describe('The credential that the agent is sent. Unset: none, or forward under `auth: delegate`.');
