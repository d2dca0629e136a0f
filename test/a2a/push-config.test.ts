import { describe, expect, it } from 'vitest';
import { findPushConfig, readPushConfig, webhookHeaders } from '../../src/a2a/json/push-config.js';

const url = 'https://hooks.example.com/';
const [SEND, STREAM, CREATE] = ['SendMessage', 'SendStreamingMessage', 'CreateTaskPushNotificationConfig'];
const nest = (path, value) => path.reduceRight((inner, key) => ({ [key]: inner }), value);
const find = (method, json, binding = 'rest') => findPushConfig({ method, dialect: { binding, version: '1.0' } }, json);

describe.each(
  ['jsonrpc', 'rest'].flatMap((binding) => [
    [binding, []],
    [binding, ['Params']],
  ]),
)('over %s, under %j', (binding, wrapper) => {
  it.each([
    [SEND, 'configuration.taskPushNotificationConfig.url'],
    [STREAM, 'configuration.task_push_notification_config.url'],
    [SEND, 'configuration.pushNotificationConfig.url'],
    [SEND, 'configuration.push_notification.url'],
    [STREAM, 'pushNotification.url'],
    [SEND, 'Configuration.PUSHNOTIFICATIONCONFIG.URL'],
    [SEND, 'configuration.pu\u017fhNotificationConfig.Url'],
    [SEND, 'message.configuration.pushNotificationConfig.url'],
    [SEND, 'request.configuration.pushNotification.url'],
    [CREATE, 'url'],
    [CREATE, 'pushNotificationConfig.url'],
    [CREATE, 'config.url'],
    [CREATE, 'config.push_notification_config.url'],
  ])('finds the config of %s at %s', (method, place) => {
    const keys = [...wrapper, ...place.split('.')];
    expect(find(method, nest(keys, url), binding)).toMatchObject({ url, path: keys.slice(0, -1) });
  });
});

it.each([
  { configuration: null },
  { configuration: { pushNotificationConfig: null } },
  { configuration: { pushNotificationConfig: {} } },
  { configuration: { pushNotificationConfig: { url: '', token: '' } } },
  { metadata: { pushNotificationConfig: { url } }, message: { parts: [{ url }] } },
])('finds none in %j', (json) => {
  expect(find(SEND, json)).toBeUndefined();
});

it.each([
  [SEND, { configuration: { pushNotificationConfig: { url }, pushNotification: { url } } }, 'more than one'],
  [CREATE, { url, pushNotificationConfig: { url } }, 'more than one'],
  [SEND, { configuration: { pushNotificationConfig: { url: [url] } } }, 'must be a string'],
  [SEND, { configuration: { pushNotificationConfig: [{ url }] } }, 'must be an object'],
  [SEND, { configuration: { pushNotificationConfig: url } }, 'must be an object'],
  [SEND, { configuration: [{ pushNotificationConfig: { url } }] }, 'must be an object'],
  [SEND, { configuration: { pushNotificationConfig: { token: 'secret' } } }, 'needs a `url`'],
  [CREATE, { taskId: 't' }, 'needs a `url`'],
  [CREATE, { params: { taskId: 't' }, url }, 'inside `params`'],
  [SEND, { pushNotification: { url }, params: { pushNotification: { url } } }, 'more than one'],
  [CREATE, undefined, 'needs a `url`'],
])('refuses %s with %j', (method, json, why) => {
  expect(() => find(method, json)).toThrow(why);
});

describe('the headers for a webhook', () => {
  const headersOf = (config) => webhookHeaders(readPushConfig({ url, ...config }));

  it('carry the token and the authentication of either version', () => {
    expect(headersOf({ token: 't', authentication: { scheme: 'Bearer', credentials: 'c' } })).toEqual({
      'x-a2a-notification-token': 't',
      authorization: 'Bearer c',
    });
    expect(headersOf({ authentication: { schemes: ['Basic', 'Bearer'], credentials: 'c' } })).toEqual({
      authorization: 'Basic c',
    });
    expect(headersOf({ token: null, authentication: { schemes: ['Bearer'] } })).toEqual({});
  });

  it.each([
    [{ token: 'a\r\nX-Other: b' }, 'printable ASCII'],
    [{ token: 7 }, 'must be a string'],
    [{ authentication: 'Bearer c' }, 'must be an object'],
    [{ authentication: { credentials: 'c' } }, 'Name the scheme'],
  ])('cannot be made from %j', (config, why) => {
    expect(() => headersOf(config)).toThrow(why);
  });
});
