import { expect, it } from 'vitest';
import { jsonRpcCodec } from '../../src/a2a/bindings/jsonrpc.js';
import { requireCheckedWebhook } from '../../src/pipeline/checked-webhook.js';

const [CHECKED, OTHER, CALLBACK] = ['https://checked.test/', 'https://other.test/', 'https://gateway.test/push/token'];

function send(url) {
  const params = { message: { messageId: 'm' }, configuration: { taskPushNotificationConfig: { url } } };
  const body = Buffer.from(JSON.stringify({ id: 1, method: 'SendMessage', params }));
  return jsonRpcCodec.decodeRequest({ method: 'POST', path: '', query: '', headers: {} }, body, {});
}

it.each([
  ['passthrough', CHECKED, CHECKED, true],
  ['passthrough', CHECKED, OTHER, false],
  ['passthrough', undefined, OTHER, false],
  ['relay', CHECKED, CALLBACK, true],
  ['relay', CHECKED, CHECKED, false],
  ['relay', undefined, CALLBACK, false],
])('in %s mode, a request checked with %s may be sent with %s: %s', (mode, before, after, passes) => {
  const request = send(before);
  const services = { push: { callbackBase: () => 'https://gateway.test/push/' } };
  const context = { call: request.facts, request, route: { agent: { settings: { push: { mode } } } }, services };
  const check = () => requireCheckedWebhook(context, send(after));
  if (passes) expect(check).not.toThrow();
  else expect(check).toThrow(/another webhook/);
});
