import { createServer } from 'node:net';
import { inspect } from 'node:util';
import { request } from 'undici';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { outboundDispatcher, proxyFor } from '../../src/util/outbound-proxy.js';
import { testCa } from '../support/certificates.js';
import { cleanUp } from '../support/cleanup.js';
import { behindProxy, forwardProxy } from '../support/forward-proxy.js';
import { freePort, server } from '../support/http.js';

const ca = testCa();
const hello = (_request, response) => response.end('hello');

afterEach(() => vi.unstubAllEnvs());

function setEnv(variables) {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
}

async function get(url, connect) {
  const dispatcher = outboundDispatcher({ connect });
  cleanUp(() => dispatcher.destroy());
  return (await request(url, { dispatcher })).body.text();
}

describe('the choice of proxy', () => {
  const chosen = (url) => proxyFor(new URL(url))?.url.origin;

  it('follows the scheme, prefers lower case, and skips an empty variable', () => {
    setEnv({ HTTP_PROXY: 'plain.test:3128' });
    expect([chosen('http://a.test'), chosen('https://a.test')]).toEqual(['http://plain.test:3128', undefined]);
    setEnv({ http_proxy: '', HTTPS_PROXY: 'http://upper.test', https_proxy: ' https://lower.test/ ' });
    expect([chosen('http://a.test'), chosen('https://a.test')]).toEqual([
      'http://plain.test:3128',
      'https://lower.test',
    ]);
  });

  it.each(['localhost', 'LOCALHOST.', 'a.localhost', '127.9.9.9', '[::1]', '[::ffff:127.0.0.1]', '0.0.0.0'])(
    'is none for %s, even when the variable is malformed',
    (host) => {
      setEnv({ HTTP_PROXY: 'socks5://proxy.test' });
      expect(chosen(`http://${host}:8080`)).toBeUndefined();
    },
  );

  it.each([
    ['corp.test', ['corp.test', 'a.b.corp.test:8443', 'corp.test.'], ['notcorp.test', 'corp.test.other.test']],
    ['.svc, *.Corp.Test,', ['a.ns.svc', 'a.corp.test', 'corp.test'], ['asvc', 'a.test', 'a.test.']],
    ['a.test:8443 b.test:443', ['a.test:8443', 'b.test'], ['a.test', 'b.test:8443']],
    ['192.0.2.0/25,2001:db8::/48', ['192.0.2.127', '[2001:db8::7]'], ['192.0.2.128', '[2001:db8:1::7]', 'a.test']],
    ['192.0.2.7,2.8,2001:db8:0::1', ['192.0.2.7', '[2001:db8::1]'], ['192.0.2.8', '[2001:db8::2]']],
    ['[2001:db8::1]:8443', ['[2001:db8::1]:8443'], ['[2001:db8::1]']],
    ['a.test,*', ['b.test', '192.0.2.1'], []],
  ])('under NO_PROXY=%s', (NO_PROXY, direct, proxied) => {
    setEnv({ HTTPS_PROXY: 'http://proxy.test', NO_PROXY });
    expect([...direct, ...proxied].filter((host) => chosen(`https://${host}`))).toEqual(proxied);
  });

  it.each([
    ['HTTPS_PROXY', 'socks5://user:s3cret@proxy.test'],
    ['HTTPS_PROXY', 'http://user:s3cret@proxy.test:port'],
    ['https_proxy', 'http://s3cret:123/x@proxy.test'],
    ['https_proxy', 'http://s3cret:#x@proxy.test'],
    ['no_proxy', '192.0.2.0/33'],
  ])('names a malformed %s=%s, without its credentials', (name, value) => {
    setEnv({ HTTPS_PROXY: 'http://proxy.test', [name]: value });
    expect(() => chosen('https://a.test')).toThrow(new RegExp(`^${name} (?!.*s3cret)`));
  });
});

describe('a request', () => {
  it('is tunnelled with the credentials, which the server never sees', async () => {
    const [proxy, site] = [await forwardProxy({ credentials: 'me:p@ss/%' }), await server(hello)];
    setEnv({ HTTP_PROXY: `http://me:p%40ss%2F%@${proxy.host}` });
    expect(await get(behindProxy(site.url, 'site'))).toBe('hello');
    expect(await get(site.url)).toBe('hello');
    expect(proxy.tunnels).toEqual([site.requests[0].headers.host]);
    expect(site.requests[0].headers).not.toHaveProperty('proxy-authorization');
  });

  it("checks the server's certificate through the tunnel", async () => {
    const [proxy, site] = [await forwardProxy(), await server(hello, { tls: ca.server(['DNS:site.test']) })];
    setEnv({ HTTPS_PROXY: proxy.url });
    expect(await get(behindProxy(site.url, 'site'), { ca: ca.ca })).toBe('hello');
    await expect(get(behindProxy(site.url, 'site'))).rejects.toMatchObject({ code: 'UNABLE_TO_VERIFY_LEAF_SIGNATURE' });
    await expect(get(behindProxy(site.url, 'other'), { ca: ca.ca })).rejects.toMatchObject({
      code: 'ERR_TLS_CERT_ALTNAME_INVALID',
    });
  });

  it.each([
    [407, /HTTP_PROXY .* answered 407: put the right user and password in HTTP_PROXY/],
    [403, /HTTP_PROXY .* answered 403: .*CONNECT to site.test:80.*NO_PROXY/],
    [502, /HTTP_PROXY .* could not reach site.test:80/],
  ])('names the variable when the proxy answers %i', async (status, message) => {
    setEnv({ HTTP_PROXY: `http://me:s3cret@${(await forwardProxy({ status })).host}` });
    const error = await get('http://site.test').catch((thrown) => thrown);
    expect(error.message).toMatch(message);
    expect(inspect(error, { depth: 9 })).not.toMatch(new RegExp(`s3cret|${btoa('me:s3cret')}`));
  });

  it.each([
    ['is down', undefined],
    ['hangs up', (socket) => socket.destroy()],
    ['never answers', (socket) => cleanUp(() => socket.destroy())],
  ])('fails when the proxy %s', async (_, accept) => {
    const port = await freePort();
    const proxy = accept && createServer(accept).listen(port, '127.0.0.1');
    cleanUp(() => void proxy?.close());
    setEnv({ HTTP_PROXY: `127.0.0.1:${port}` });
    await expect(get('http://site.test', { timeout: 500 })).rejects.toThrow(/HTTP_PROXY .* cannot be reached/);
  });
});
