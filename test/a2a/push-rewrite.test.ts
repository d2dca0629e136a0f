import fc from 'fast-check';
import { expect, it } from 'vitest';
import { restorePushConfigs, swapPushConfig } from '../../src/a2a/json/push-rewrite.js';

const CALLBACK = 'https://gateway.example.com/push/TOKEN';
const own = { url: 'https://hooks.example.com/', token: 't', authentication: { scheme: 'Bearer', credentials: 'c' } };
const restore = (text, json, version = '1.0', readIn = version) =>
  restorePushConfigs(text, readIn, ({ url }) => (url === CALLBACK ? { json, version } : undefined));

it('changes no byte outside the config, there and back', () => {
  const around = (config) =>
    `{ "id": 12345678901234567890,\r\n\t"params": {"text":"é😀\\u00e9", "push\\u004eotification" : ${config} , "n": 1.0E+400}}`;
  const config = '{"id":"a","URL" : "https:\\/\\/hooks.example.com","vendorKey":98765432109876543210}';
  const { body, withheld } = swapPushConfig(Buffer.from(around(config)), ['params', 'pushNotification'], CALLBACK);
  expect(body.toString()).toBe(around(`{"id":"a","url":"${CALLBACK}"}`));
  expect(restore(body.toString(), withheld)).toBe(around(config));
});

it('shows the agent only ids, and restores whatever else a config held', () => {
  const extras = fc.dictionary(fc.stringMatching(/^x[a-z]{1,6}$/), fc.jsonValue());
  fc.assert(
    fc.property(extras, fc.nat(3), (extra, indent) => {
      const text = JSON.stringify({ task_id: 'T', ...extra, ...own, tenant: 'n' }, null, indent);
      const { body, withheld } = swapPushConfig(Buffer.from(text), [], CALLBACK);
      expect(JSON.parse(body)).toEqual({ task_id: 'T', tenant: 'n', url: CALLBACK });
      expect(JSON.parse(restore(body.toString(), withheld))).toEqual(JSON.parse(text));
    }),
    { seed: 7 },
  );
});

it("restores each relayed config of a list, keeps the agent's ids, and drops its empty defaults", () => {
  const other = { id: 'b', url: 'https://other.example.com/', token: 'u' };
  const reply = JSON.stringify({ configs: [{ id: 'a', url: CALLBACK, token: '', authentication: null }, other] });
  expect(JSON.parse(restore(reply, JSON.stringify(own))).configs).toEqual([{ id: 'a', ...own }, other]);
});

it('takes the config at its path, and no look-alike in the message', () => {
  const alike = { params: { config: { url: 'https://data.example.com/' } }, list: [{ config: { url: 'a' } }] };
  const call = (config) => ({ params: { message: alike, config, later: { url: 'b' } }, list: [{ url: 'c' }] });
  const { body } = swapPushConfig(Buffer.from(JSON.stringify(call(own))), ['params', 'config'], CALLBACK);
  expect(JSON.parse(body)).toEqual(call({ url: CALLBACK }));
});

it('restores a config that holds a copy of itself', () => {
  const copy = { url: CALLBACK };
  expect(JSON.parse(restore(JSON.stringify({ copy, url: CALLBACK }), JSON.stringify(own)))).toEqual({ copy, ...own });
});

it('spells authentication in the version that reads it', () => {
  const legacy = { ...own, authentication: { schemes: ['Bearer'], credentials: 'c' } };
  const reply = JSON.stringify({ url: CALLBACK });
  expect(JSON.parse(restore(reply, JSON.stringify(own), '1.0', '0.3'))).toEqual(legacy);
  expect(JSON.parse(restore(reply, JSON.stringify(legacy), '0.3', '1.0'))).toEqual(own);
});
