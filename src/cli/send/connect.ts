import { readFileSync } from 'node:fs';
import type { AgentCard } from '@a2a-js/sdk';
import {
  ClientFactory,
  DefaultAgentCardResolver,
  JsonRpcTransportFactory,
  RestTransportFactory,
  type TransportFactory,
} from '@a2a-js/sdk/client';
import { fetch as undiciFetch } from 'undici';
import { BINDING_LABELS } from '../../a2a/card/interfaces.js';
import { messageOf } from '../../util/logger.js';
import { outboundDispatcher } from '../../util/outbound-proxy.js';

const CARD_PATHS = ['.well-known/agent-card.json', '.well-known/agent.json'];
const CARD_TIMEOUT_MS = 30_000;
const legacyCompat = { enabled: true };
export const CREDENTIAL_HINT = 'Give a valid credential with --token or --api-key.';

export interface SendOptions {
  readonly token?: string;
  readonly apiKey?: string;
  readonly header?: readonly string[];
  readonly task?: string;
  readonly context?: string;
  readonly binding?: keyof typeof BINDING_LABELS;
  readonly stream: boolean;
  readonly json?: boolean;
}

/** The official client for the agent at `address`, and the headers that each of its calls needs. */
export async function connect(address: string, options: SendOptions) {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password) {
    throw new Error(
      'Give an http:// or https:// URL with no password in it, such as http://localhost:8080/agents/NAME.',
    );
  }
  const headers = headersOf(options);
  const key = options.apiKey && secretOf(options.apiKey, '--api-key');
  const query = new URLSearchParams();
  const needsTls = url.protocol === 'https:' && Boolean(key || Object.keys(headers).length > 0);
  function checkTls(target: string, source: string): void {
    if (!needsTls || !/^http:/i.test(target)) return;
    throw new Error(`${source} leads to ${target}, which would get your credential without TLS. Have it corrected.`);
  }
  // On a redirect, fetch drops Authorization but sends every other header on.
  const dispatcher = outboundDispatcher({ headersTimeout: 0, bodyTimeout: 0 }).compose((next) => (request, handler) => {
    checkTls(String(request.origin), 'A redirect');
    return next(request, handler);
  });
  const fetchImpl = ((input: string | URL, init?: object) => {
    const target = new URL(input);
    for (const [name, value] of query) target.searchParams.set(name, value);
    return undiciFetch(target, { ...init, dispatcher });
  }) as unknown as typeof fetch;

  const found = await fetchCard(url, { ...(key && { 'x-api-key': key }), ...headers }, fetchImpl);
  const chosen = chooseInterface(found, options.binding);
  const card = { ...found, supportedInterfaces: [chosen] };
  if (key) {
    const schemes = Object.values(card.securitySchemes ?? {}).map(({ scheme }) => scheme);
    const place = schemes.find((it) => it?.$case === 'apiKeySecurityScheme')?.value;
    if (place?.location === 'query') query.set(place.name, key);
    else if (place?.location === 'cookie')
      headers.cookie = [headers.cookie, `${place.name}=${key}`].filter(Boolean).join('; ');
    else headers[place?.name.toLowerCase() ?? 'x-api-key'] = key;
  }
  checkTls(chosen.url, 'The card');
  const transports: TransportFactory[] = [
    new JsonRpcTransportFactory({ fetchImpl, legacyCompat }),
    new RestTransportFactory({ fetchImpl, legacyCompat }),
  ];
  if (chosen.protocolBinding.toUpperCase() === BINDING_LABELS.grpc) {
    // A gRPC address seldom has a scheme. It then has TLS if its card had.
    transports.push(
      await grpcTransport(/^https?:/i.test(chosen.url) ? /^https/i.test(chosen.url) : url.protocol === 'https:'),
    );
    card.supportedInterfaces = [{ ...chosen, url: chosen.url.replace(/^(https?|grpc):\/\/|\/$/gi, '') }];
  }
  // The card has been read already, and reading it again would drop its security schemes.
  const cardResolver = { resolve: async () => card };
  return { client: await new ClientFactory({ transports, cardResolver }).createFromUrl(address), headers };
}

async function fetchCard(url: URL, headers: Record<string, string>, fetchImpl: typeof fetch): Promise<AgentCard> {
  const base = url.origin + url.pathname.replace(/\/?$/, '/');
  const places = url.pathname.endsWith('.json') ? [url.href] : CARD_PATHS.map((path) => base + path + url.search);
  for (const place of places) {
    try {
      const signal = AbortSignal.timeout(CARD_TIMEOUT_MS);
      const response = await fetchImpl(place, { headers: { 'a2a-version': '1.0', ...headers }, signal });
      if (response.status === 404) continue;
      if (!response.ok)
        throw new Error(`status ${response.status}${response.status === 401 ? `. ${CREDENTIAL_HINT}` : ''}`);
      return new DefaultAgentCardResolver({ legacyCompat }).normalizeAgentCard(await response.json());
    } catch (error) {
      throw new Error(`Cannot read the card at ${place}: ${messageOf((error as Error).cause ?? error)}`);
    }
  }
  throw new Error(`There is no card at ${places[0]}. Give the agent's address, or the URL of its card.`);
}

/** The card's first binding that is wanted, in its newest version. */
function chooseInterface(card: AgentCard, binding: SendOptions['binding']) {
  const wanted: string[] = binding ? [BINDING_LABELS[binding]] : Object.values(BINDING_LABELS);
  const all = card.supportedInterfaces ?? [];
  const usable = all.filter((it) => wanted.includes(it.protocolBinding?.toUpperCase()));
  const [first] = usable;
  if (!first) {
    const offered = [...new Set(all.map((it) => it.protocolBinding))].join(', ') || 'no interface';
    throw new Error(`The card offers ${offered}, and this call needs ${wanted.join(' or ')}.`);
  }
  return usable.find((it) => it.protocolBinding === first.protocolBinding && /^1/.test(it.protocolVersion)) ?? first;
}

async function grpcTransport(hasTls: boolean): Promise<TransportFactory> {
  const [{ GrpcTransportFactory }, { credentials }] = await Promise.all([
    import('@a2a-js/sdk/client/grpc'),
    import('@grpc/grpc-js'),
  ]);
  const grpcChannelCredentials = hasTls ? credentials.createSsl() : credentials.createInsecure();
  return new GrpcTransportFactory({ grpcChannelCredentials, legacyCompat });
}

function headersOf({ header = [], token }: SendOptions): Record<string, string> {
  const headers: Record<string, string> = token ? { authorization: `Bearer ${secretOf(token, '--token')}` } : {};
  for (const line of header.flatMap((value) => contentOf(value, '--header').split(/\r?\n/)).filter(Boolean)) {
    const [, name, value = ''] = /^([\w!#$%&'*+.^`|~-]+):\s*([ -~]*)$/.exec(line) ?? [];
    if (!name) throw new Error('Write each --header as "Name: value", in ASCII.');
    headers[name.toLowerCase()] = value;
  }
  return headers;
}

/** Checked here, because fetch would quote a bad value in its error. */
function secretOf(value: string, flag: string): string {
  const secret = contentOf(value, flag);
  if (!/^[ -~]+$/.test(secret)) throw new Error(`${flag} must be one line of ASCII text.`);
  return secret;
}

/** `trim` takes a byte order mark too. */
function contentOf(value: string, flag: string): string {
  try {
    return (value.startsWith('@') ? readFileSync(value.slice(1), 'utf8') : value).trim();
  } catch (error) {
    throw new Error(`Cannot read the file of ${flag}: ${messageOf(error)}`);
  }
}
