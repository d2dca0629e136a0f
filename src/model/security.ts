export interface KeyPlace {
  readonly in: 'header' | 'query' | 'cookie';
  readonly name: string;
}

export type Scheme =
  | ({ readonly kind: 'apiKey' } & KeyPlace)
  /** `oauth2` covers openIdConnect. Unlike `bearer`, it never accepts an API key. */
  | { readonly kind: 'basic' | 'bearer' | 'oauth2' | 'mtls' }
  | { readonly kind: 'unsupported'; readonly why: string };

export interface SchemeDemand {
  readonly name: string;
  readonly scheme: Scheme;
  readonly scopes: readonly string[];
}

/** What an agent's card, or its `security` setting, asks of callers. Plain JSON, so it can be stored. */
export interface DeclaredSecurity {
  readonly schemes: Readonly<Record<string, Scheme>>;
  /** Any one alternative, met in full, admits a caller; an empty one admits anyone. None at all: a public agent. */
  readonly alternatives: readonly (readonly SchemeDemand[])[];
  /** Why the declaration cannot be trusted, with the remedy. Every call is refused while this is set. */
  readonly problem?: string;
  /** What the agent's own card declares, when something else is enforced. */
  readonly own?: DeclaredSecurity;
  /** The card declares nothing, so these are the gateway's default requirements. */
  readonly byDefault?: boolean;
}

export function admitsAnonymous({ alternatives, problem }: DeclaredSecurity): boolean {
  return !problem && (alternatives.length === 0 || alternatives.some((demands) => demands.length === 0));
}

/** Where a scheme's credential is sent, such as `bearer` or `header x-api-key`. One credential answers every scheme of a form. */
export function formOf(scheme: Scheme): string {
  return scheme.kind === 'apiKey' ? keyForm(scheme) : scheme.kind;
}

export function keyForm({ in: where, name }: KeyPlace): string {
  return `${where} ${where === 'header' ? name.toLowerCase() : name}`;
}

/** A certificate's name or fingerprint, in the spelling in which it is compared. */
export function certificateName(name: string): string {
  if (name.startsWith('sha256:')) return `sha256:${name.slice(7).replaceAll(':', '').toLowerCase()}`;
  return name.startsWith('DNS:') ? `DNS:${name.slice(4).toLowerCase()}` : name;
}
