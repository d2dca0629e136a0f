import type { JsonObject } from '../../util/json.js';
import { type Generation, generationOf, hasModernShape } from './shape.js';
import { entriesFor, fold, textFor, valuesFor } from './spelling.js';

/** The bindings that the gateway serves, with the names that cards give them. */
export const BINDING_LABELS = { jsonrpc: 'JSONRPC', rest: 'HTTP+JSON', grpc: 'GRPC' } as const;

export type ServedBinding = keyof typeof BINDING_LABELS;

export const SERVED_BINDINGS: readonly ServedBinding[] = ['jsonrpc', 'rest', 'grpc'];

const BINDING_SPELLINGS = new Map<string, ServedBinding>([
  ['jsonrpc', 'jsonrpc'],
  ['jsonrpc2', 'jsonrpc'],
  ['jsonrpc20', 'jsonrpc'],
  ['httpjson', 'rest'],
  ['rest', 'rest'],
  ['grpc', 'grpc'],
]);

/** One way to reach an agent, as its card states it. */
export interface CardInterface {
  /** Undefined for a binding that the gateway does not serve. */
  readonly binding: ServedBinding | undefined;
  readonly label: string;
  /** May be empty, relative or a placeholder. */
  readonly url: string;
  readonly generation: Generation;
  readonly version: string | undefined;
  readonly tenant: string | undefined;
}

export function readBinding(entry: JsonObject): Pick<CardInterface, 'binding' | 'label'> {
  const label = textFor(entry, 'protocolBinding', 'transport', 'preferredTransport') ?? BINDING_LABELS.jsonrpc;
  return { binding: BINDING_SPELLINGS.get(fold(label)), label };
}

function readEntry(entry: JsonObject, generation: Generation, version: string | undefined): CardInterface {
  const url = textFor(entry, 'url')?.trim() ?? '';
  return { ...readBinding(entry), url, generation, version, tenant: textFor(entry, 'tenant') };
}

function readLists(card: JsonObject): CardInterface[] {
  const supported = entriesFor(card, 'supportedInterfaces').map((entry) => {
    const version = textFor(entry, 'protocolVersion');
    return readEntry(entry, version ? generationOf(version) : 'modern', version);
  });
  const version = textFor(card, 'protocolVersion');
  return [
    ...entriesFor(card, 'additionalInterfaces').map((entry) => readEntry(entry, 'legacy', version)),
    ...supported,
  ];
}

/** The interface behind the top-level `url`. A card that names no endpoint at all is taken to speak JSON-RPC. */
export function readMainInterface(card: JsonObject): CardInterface | undefined {
  const listed = readLists(card);
  // `authentication` went out with 0.1, which had no label.
  const is01 = !hasModernShape(card) && valuesFor(card, 'authentication').length > 0;
  const main = readEntry(card, 'legacy', textFor(card, 'protocolVersion') ?? (is01 ? '0.1' : undefined));
  if (listed.length > 0 && main.url === '') return undefined;
  if (textFor(card, 'preferredTransport')) return main;
  // Unlabelled, it would pass for JSON-RPC even where the lists show it to be the gRPC address.
  const sameUrl = listed.filter(({ url }) => url === main.url);
  const match = sameUrl.find(({ binding }) => binding === 'jsonrpc') ?? sameUrl[0];
  return match ? { ...main, binding: match.binding, label: match.label } : main;
}

export function readInterfaces(card: JsonObject): CardInterface[] {
  const main = readMainInterface(card);
  return main ? [main, ...readLists(card)] : readLists(card);
}

/** 0.1, in which callers pick task ids, had no version label. */
export function mayBeVersion01(card: JsonObject): boolean {
  return !hasModernShape(card) && readInterfaces(card).some(({ version }) => !version || /^0\.1\b/.test(version));
}
