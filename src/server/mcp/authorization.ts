import { BadCredential, type VerifiedCredential, type VerifiedToken } from '../../auth/credential.js';
import { CredentialReader } from '../../auth/credential-reader.js';
import { peerOf } from '../../auth/verifiers/certificate.js';
import { claimAt, quote } from '../../auth/verifiers/claims.js';
import type { IssuerSettings } from '../../config/settings.js';
import type { PlainReply } from '../../model/http.js';
import { Refusal } from '../../model/refusal.js';
import type { Scheme } from '../../model/security.js';
import type { RequestContext } from '../../pipeline/context.js';
import type { Snapshot } from '../../registry/snapshot.js';
import { MCP_METADATA_PATH, MCP_PATH, publicRootOf } from '../router.js';

type Request = Pick<RequestContext, 'info' | 'head' | 'snapshot'>;

const SCHEMES: Scheme[] = [{ kind: 'apiKey', in: 'header', name: 'X-API-Key' }, { kind: 'bearer' }];

/** A page that has rebound its own name to this address also chooses the Host, so only configured origins count. */
export function checkOrigin({ head, snapshot }: Request): void {
  const { origin } = head.headers;
  const { origins } = snapshot.settings.cors;
  if (origin === undefined || origin === snapshot.publicUrl?.origin) return;
  if (origins.includes('*') || origins.includes(String(origin))) return;
  throw new Refusal('CALLER_NOT_ALLOWED', 'This web origin may not use MCP. The operator lists those under `cors`.', {
    detail: `The Origin ${quote(origin)} is not in cors.origins.`,
  });
}

/** The caller's credentials, the strongest first. Which agents they open is for each agent's requirements to say. */
export async function authenticate(request: Request): Promise<VerifiedCredential[]> {
  const { head, info, snapshot } = request;
  const { verifiers, settings } = snapshot;
  const schemes = SCHEMES.map((scheme) => ({ scheme, gap: undefined }));
  const reader = new CredentialReader(schemes, verifiers, [...verifiers.issuers.values()]);
  const credentials: VerifiedCredential[] = [];
  try {
    for (const { credential } of await reader.read({ ...head, address: info.address })) {
      if (credential.kind === 'token') checkAudience(credential, audienceOf(request));
      else if (credentials.some(({ caller }) => caller.id !== credential.caller.id)) {
        throw new BadCredential('The keys belong to different consumers. Send those of one.');
      }
      credentials.unshift(credential);
    }
  } catch (error) {
    if (!(error instanceof BadCredential)) throw error;
    const options = { headers: challenge(request, true), detail: error.detail };
    throw (
      verifiers.throttle.failed(info.address, error.message) ??
      new Refusal('CREDENTIAL_INVALID', error.message, options)
    );
  }
  const peer = verifiers.certificates.configured && peerOf(head.socket);
  try {
    if (peer) credentials.push(verifiers.certificates.verify(peer));
  } catch (error) {
    // Most agents never look at a certificate, so one that names no consumer only counts as none.
    if (!(error instanceof BadCredential)) throw error;
  }
  for (const { caller } of credentials) verifiers.blocklist.check(caller);
  // A client signs its user in only after a 401.
  const canSignIn = Object.values(settings.issuers).some((issuer) => serves(issuer, audienceOf(request)));
  if (credentials.length === 0 && canSignIn) throw needsCredential(request);
  return credentials;
}

export function needsCredential(request: Request): Refusal {
  const message = 'This endpoint needs an access token, or an API key in the X-API-Key header or as a bearer token.';
  return new Refusal('CREDENTIAL_MISSING', message, { headers: challenge(request, false) });
}

/** RFC 9728. */
export function resourceMetadata(request: Request): PlainReply {
  const { issuers, mcp } = request.snapshot.settings;
  const all = Object.values(issuers);
  const serving = all.filter((issuer) => serves(issuer, audienceOf(request)));
  // With none, a client still gets a token, whose refusal tells the operator what to add.
  const servers = new Set((serving.length > 0 ? serving : all).map(({ issuer }) => issuer));
  const body = JSON.stringify({
    resource: resourceOf(request),
    authorization_servers: servers.size > 0 ? [...servers] : undefined,
    scopes_supported: mcp.scopes.length > 0 ? mcp.scopes : undefined,
    bearer_methods_supported: ['header'],
    resource_name: 'a2a-gateway',
  });
  return { status: 200, headers: { 'content-type': 'application/json' }, body };
}

export function knowsCallers({ verifiers }: Snapshot): boolean {
  return verifiers.apiKeys.configured || verifiers.certificates.configured || verifiers.issuers.size > 0;
}

function resourceOf({ snapshot, info }: Request): string {
  return publicRootOf(snapshot, info) + MCP_PATH;
}

function audienceOf(request: Request): string {
  return request.snapshot.settings.mcp.audience ?? resourceOf(request);
}

function serves(issuer: IssuerSettings, audience: string): boolean {
  return [issuer.audience].flat().includes(audience);
}

/** With no `publicUrl` the caller's Host names the resource, so the issuer's entry must name it too. */
function checkAudience({ claims, settings, caller }: VerifiedToken, audience: string): void {
  const held = claimAt(claims, settings.audienceClaim);
  if ([held].flat().includes(audience) && serves(settings, audience)) return;
  throw new BadCredential(
    'The token was not issued for this MCP endpoint.',
    `The token's ${settings.audienceClaim} is ${quote(held)}. For MCP, both it and issuers.${caller.issuer}.audience must ` +
      `hold ${quote(audience)}. If the issuer names this endpoint otherwise, set mcp.audience.`,
  );
}

function challenge({ snapshot, info }: Request, wasBad: boolean) {
  const parameters = {
    error: wasBad ? 'invalid_token' : '',
    resource_metadata: publicRootOf(snapshot, info) + MCP_METADATA_PATH + MCP_PATH,
    scope: snapshot.settings.mcp.scopes.join(' '),
  };
  const quoted = Object.entries(parameters).flatMap(([name, value]) =>
    value ? `${name}="${value.replace(/[^ -~]|["\\]/gu, encodeURIComponent)}"` : [],
  );
  return { 'www-authenticate': `Bearer ${quoted.join(', ')}` };
}
