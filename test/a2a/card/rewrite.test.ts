import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readInterfaces } from '../../../src/a2a/card/interfaces.js';
import { disablePush, rewriteEndpoints } from '../../../src/a2a/card/rewrite.js';

const base = 'https://gw/agents/a';
const [RPC, REST] = [`${base}/`, `${base}/rest`];
const rewrite = (card, options = {}) =>
  rewriteEndpoints(card, { base, served: ['jsonrpc', 'rest'], added: [], ...options });

test.each([undefined, null, '', '/rpc', 'FILL_ME_IN', 'http://0.0.0.0:{{PORT}}/', 7])(
  'a url of %j is replaced',
  (url) => {
    expect(rewrite(url === undefined ? {} : { url })).toEqual({ url: RPC });
  },
);

test('every list in every spelling is rewritten, with the usual names for bindings', () => {
  const card = {
    url: 'http://inside/rest',
    preferred_transport: 'REST',
    additional_interfaces: [{ url: 'http://inside', transport: 'JSON-RPC' }],
    supportedInterfaces: [
      { url: 'http://inside', protocolBinding: 'jsonrpc', protocolVersion: '1.0', tenant: 't', x: 1 },
    ],
    supported_interfaces: [
      { url: 'http://inside', protocol_binding: 'http+json' },
      { url: 'inside:1', protocol_binding: 'GRPC' },
    ],
  };
  expect(rewrite(card)).toEqual({
    url: REST,
    preferred_transport: 'HTTP+JSON',
    additional_interfaces: [{ url: RPC, transport: 'JSONRPC' }],
    supportedInterfaces: [{ url: RPC, protocolBinding: 'JSONRPC', protocolVersion: '1.0', tenant: 't', x: 1 }],
    supported_interfaces: [{ url: REST, protocol_binding: 'HTTP+JSON' }],
  });
});

test.each([{ preferredTransport: 'GRPC' }, {}])(
  'a top-level gRPC address gives way to a served interface (%j)',
  (label) => {
    const additionalInterfaces = [
      { url: 'inside:1', transport: 'GRPC' },
      { url: 'http://inside', transport: 'HTTP+JSON' },
    ];
    expect(rewrite({ url: 'inside:1', additionalInterfaces, ...label })).toEqual({
      url: REST,
      preferredTransport: 'HTTP+JSON',
      additionalInterfaces: [{ url: REST, transport: 'HTTP+JSON' }],
    });
  },
);

test('a binding that only the config knows is added', () => {
  expect(rewrite({ url: '/' }, { added: ['rest'] }).additionalInterfaces).toEqual([
    { url: REST, transport: 'HTTP+JSON' },
  ]);
  const grpcOnly = { supportedInterfaces: [{ url: 'inside:1', protocolBinding: 'GRPC', protocolVersion: '1.0' }] };
  expect(rewrite(grpcOnly, { served: ['jsonrpc'] })).toEqual({
    supportedInterfaces: [{ url: RPC, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }],
  });
});

test('other fields are kept, other URLs among them', () => {
  const rest = {
    provider: { url: 'https://maker.example' },
    capabilities: { extensions: [{ uri: 'https://x.example' }] },
    _url: 'x',
    price: [1],
  };
  expect(rewrite({ url: 'http://inside', ...rest })).toEqual({ url: RPC, ...rest });
});

test('no mix of spellings and bindings leaves an address of the agent, or no way in', () => {
  const url = fc.constantFrom('http://inside/a', 'inside:50051', { href: 'inside' }, '', null);
  const label = fc.constantFrom('JSONRPC', 'rest', 'GRPC', 'WEBSOCKET', '', null);
  const some = (fields) => fc.record(fields, { requiredKeys: [] });
  const entry = some({ url, URL: url, transport: label, protocolBinding: label, protocol_binding: label });
  const list = fc.oneof(fc.array(fc.oneof(entry, url), { maxLength: 3 }), entry, url);
  const names = ['supportedInterfaces', 'supported_interfaces', 'additionalInterfaces', 'AdditionalInterfaces'];
  const lists = Object.fromEntries(names.map((name) => [name, list]));
  const cards = some({ url, Url: url, preferredTransport: label, ...lists });
  fc.assert(
    fc.property(cards, fc.constantFrom(['jsonrpc'], ['rest'], ['jsonrpc', 'rest']), (card, served) => {
      const result = rewrite(JSON.parse(JSON.stringify(card).replaceAll('"href"', '"url"')), { served });
      expect(JSON.stringify(result)).not.toContain('inside');
      expect(readInterfaces(result).length).toBeGreaterThan(0);
      for (const { binding, url } of readInterfaces(result)) {
        expect(served).toContain(binding);
        expect(url).toBe(binding === 'rest' ? REST : RPC);
      }
    }),
    { seed: 1, numRuns: 500 },
  );
});

test('push is turned off in whichever spelling the card has', () => {
  expect(disablePush({})).toEqual({ capabilities: { pushNotifications: false } });
  expect(disablePush({ capabilities: { push_notifications: true, streaming: true } })).toEqual({
    capabilities: { push_notifications: false, streaming: true },
  });
});
