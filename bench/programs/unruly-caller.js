// For the fairness scenario: the callers who take too much. It is a process of its own, so it delays no measured call.
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { Pool } from 'undici';
import { takeOrders } from './orders.js';

const MiB = 2 ** 20;
const RETRY_MS = 200;
const answers = {};
let site;

function request(part, { method = 'SendMessage', more = '' } = {}) {
  const message = `{"messageId":"m","role":"ROLE_USER","parts":[${part}]}`;
  return Buffer.from(`{"jsonrpc":"2.0","id":1,"method":"${method}","params":{"message":${message}${more}}}`);
}

const text = (bytes) => `{"text":"${'x'.repeat(bytes)}"}`;
const data = (item, bytes) => `{"data":{"a":[${`${item},`.repeat(bytes / (item.length + 1))}0]}}`;
const SMALL = request(text(2));
const STREAM = request(text(2), { method: 'SendStreamingMessage' });

function headersFor({ behave = 'complete', anonymous }) {
  const headers = { 'content-type': 'application/json', 'a2a-version': '1.0', 'x-behave': behave };
  return anonymous ? headers : { ...headers, authorization: `Bearer ${site.token}` };
}

function count(answer) {
  answers[answer] = (answers[answer] ?? 0) + 1;
}

async function call(body, options = {}) {
  try {
    const reply = await site.pool.request({ method: 'POST', path: site.path, headers: headersFor(options), body });
    reply.body.once('data', (start) =>
      count(reply.statusCode === 200 && isRpcError(start) ? 'error' : reply.statusCode),
    );
    await new Promise((resolve) => reply.body.on('error', resolve).on('close', resolve));
  } catch {
    count('closed');
  }
}

const isRpcError = (start) => /^[^{]*\{[^{]*"error"/.test(start.toString('latin1', 0, 60));

/** Writes `sent` bytes of a request, or nothing without one, and resolves when the gateway answers or hangs up. */
function hold({ body, sent = body?.length, unread, ...options }) {
  const socket = connect(site.port, '127.0.0.1').on('error', () => {});
  if (body) {
    const headers = Object.entries({ ...headersFor(options), host: 'gateway', 'content-length': body.length });
    socket.write(`POST ${site.path} HTTP/1.1\r\n${headers.map((pair) => `${pair.join(': ')}\r\n`).join('')}\r\n`);
    socket.write(body.subarray(0, sent));
  }
  count('opened');
  if (!unread) socket.on('data', () => socket.destroy());
  return new Promise((resolve) => socket.on('close', resolve)).then(() => sleep(RETRY_MS));
}

const times = (number, act) => Promise.all(Array.from({ length: number }, act));

/** Keeps `number` of them going until this process is stopped. */
function always(number, act, argument, options) {
  void times(number, async () => {
    for (;;) await act(argument, options);
  });
}

const LOADS = {
  pausedUploads() {
    const body = request(text(16 * MiB - 200));
    always(10, hold, { body, sent: body.length - 1, anonymous: true });
  },
  unreadStreams: () => always(80, hold, { body: STREAM, behave: 'large event', unread: true }),
  silentAgent: () => always(32, hold, { body: request(text(14 * MiB)), behave: 'hang' }),
  pairs: () => always(4, call, request(data('[12.5,48.1]', 15 * MiB))),
  malformed: () => always(4, call, request(data('[12.5,48.1]', 15 * MiB)).subarray(0, -1)),
  keys() {
    const more = Array.from({ length: 1_200_000 }, (_, index) => `,"k${index}":0`).join('');
    always(4, call, request(text(2), { more }));
  },
  largeReplies: () => always(2, call, SMALL, { behave: 'reply with pairs' }),
  tokens: () => always(8, call, STREAM, { behave: 'tokens' }),
  comments: () => always(8, call, STREAM, { behave: 'comments' }),
  smallSends: () => always(64, call, SMALL, { anonymous: true }),
  idleConnections: () => always(1100, hold, {}),
  largeEndings: () => void times(32, () => call(SMALL, { behave: 'end large' })),
  async lists() {
    await times(50, () => call(SMALL, { behave: 'be listed' }));
    always(2, call, '{"jsonrpc":"2.0","id":1,"method":"ListTasks","params":{}}');
  },
  notifications() {
    const more = `,"configuration":{"taskPushNotificationConfig":{"url":"${site.agentUrl}/webhook"}}`;
    return times(4, () => call(request(text(2), { more }), { behave: 'notify' }));
  },
  emptyObjects: () => call(request(data('{}', 15.9 * MiB))),
  largeReply: () => call(SMALL, { behave: 'reply with pairs' }),
  silentTasks(number) {
    let left = number;
    return times(32, async () => {
      while (left-- > 0) await call(SMALL, { behave: 'stay silent' });
    });
  },
};

takeOrders({
  async start({ load, argument, url, ...rest }) {
    site = { ...rest, port: new URL(url).port, pool: new Pool(url, { bodyTimeout: 0 }) };
    await LOADS[load](argument);
  },
  answers: () => answers,
});
