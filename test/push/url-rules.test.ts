import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { addressProblem, urlProblem } from '../../src/push/url-rules.js';

// These are pure functions: nothing here is resolved or contacted.
const strict = { allowPrivate: false };
const lenient = { allowPrivate: true };
const local = { allowPrivate: false, allowLoopback: true };

describe('a webhook URL', () => {
  it.each(['fd12::7', '[fd12::7]', '[fd12::7]:443'])('is allowed by the IPv6 address %s', (entry) => {
    const rules = { ...lenient, allow: [entry] };
    expect(urlProblem('https://[fd12::7]/hook', rules)).toBeUndefined();
    expect(urlProblem('https://[fd12::8]/hook', rules)).toContain('push.allow');
  });

  it.each([
    'https://hooks.example.com/a2a?key=1#part',
    'HTTPS://Hooks.Example.com:8443',
    'https://user:p%40ss@hooks.example.com./é',
    'https://xn--bcher-kva.example/',
    'http://93.184.216.34/',
    'http://[2606:2800:220:1::1]:81/',
  ])('%s is public', (url) => {
    expect(urlProblem(url, strict)).toBeUndefined();
  });

  it.each([
    'http://localhost:3000/',
    'http://LOCALHOST./',
    'http://app.localhost/',
    'http://billing/',
    'http://hooks.default.svc.cluster.local/',
    'http://db.internal/',
    'http://hooks.billing.svc:8080/',
    'http://nas.lan/',
    'http://127.9.9.9/',
    'http://10.0.0.1/',
    'http://[::1]/',
    'http://[0:0:0:0:0:0:0:1]/',
    'http://[::ffff:7f00:1]/',
    'http://hooks.example.com@127.0.0.1/',
    'http://[::ffff:192.168.0.1]/',
  ])('%s needs allowPrivate', (url) => {
    expect(urlProblem(url, lenient)).toBeUndefined();
    expect(urlProblem(url, strict)).toContain('push.allowPrivate');
  });

  it.each([
    ['http://localhost:3000/', true],
    ['http://127.9.9.9/', true],
    ['http://[::1]/', true],
    ['http://[::ffff:7f00:1]/', true],
    ['http://[64:ff9b::7f00:1]/', false],
    ['http://[2002:7f00:1::1]/', false],
    ['http://10.0.0.1/', false],
    ['http://billing/', false],
    ['http://localhost.internal/', false],
  ])('where only loopback is allowed, %s passes: %s', (url, passes) => {
    expect(urlProblem(url, local)).toEqual(passes ? undefined : expect.stringContaining('push.allowPrivate'));
  });

  it.each([
    ['file:///etc/passwd', 'http://'],
    ['gopher://hooks.example.com/', 'http://'],
    ['/hook', 'http://'],
    [' https://hooks.example.com/', 'http://'],
    ['http:hooks.example.com', 'http://'],
    ['http:///hooks.example.com', 'plain ASCII'],
    ['http://hooks.example.com\\@169.254.0.1/', 'plain ASCII'],
    ['http://a@169.254.0.1@hooks.example.com/', 'plain ASCII'],
    ['http://hooks.example.com\t/', 'plain ASCII'],
    ['http://hooks.example.com/\r\nHost: other', 'plain ASCII'],
    ['http://hooks.example.com/\n', 'plain ASCII'],
    ['http://hooks.example.com/\ud800', 'plain ASCII'],
    ['http://%31%36%39.254.0.1/', 'plain ASCII'],
    ['http://１６９.254.0.1/', 'plain ASCII'],
    ['http://hoo\u212As.example.com/', 'plain ASCII'],
    ['http://[fe80::1%25eth0]/', 'plain ASCII'],
    ['http://hooks.example.com:99999/', 'plain ASCII'],
    ['http://2851995649/', 'four decimal'],
    ['http://0xa9.0xfe.0.1/', 'four decimal'],
    ['http://010.0.0.1/', 'four decimal'],
    ['http://127.1/', 'four decimal'],
    ['http://0x7f000001/', 'four decimal'],
    ['http://0177.0.0.1/', 'four decimal'],
    ['http://127.0.0.1./', 'four decimal'],
    ['http://169.254.0.1/', 'link-local'],
    ['http://[fe80::1]/', 'link-local'],
    ['http://[::ffff:169.254.0.1]/', 'link-local'],
    ['http://0.0.0.0/', 'unspecified'],
    ['http://Metadata.Google.Internal./', 'metadata'],
  ])('%j is refused whatever the settings', (url, why) => {
    expect(urlProblem(url, lenient)).toContain(why);
  });

  it('has a length limit', () => {
    expect(urlProblem(`https://hooks.example.com/${'a'.repeat(5000)}`, strict)).toContain('4096');
  });

  it.each([
    ['hooks.example.com', 'https://HOOKS.example.com.:8443/x', true],
    ['Hooks.Example.com', 'https://hooks.example.com/', true],
    ['bücher.example', 'https://xn--bcher-kva.example/', true],
    ['hooks.example.com', 'https://a.hooks.example.com/', false],
    ['hooks.example.com', 'https://hooks.example.com.other.example/', false],
    ['hooks.example.com', 'https://hooks.example.com@other.example/', false],
    ['*.example.com', 'https://a.b.example.com/', true],
    ['*.example.com', 'https://example.com/', false],
    ['*.example.com', 'https://notexample.com/', false],
    ['hooks.example.com:443', 'https://hooks.example.com/', true],
    ['hooks.example.com:443', 'http://hooks.example.com/', false],
    ['[0:0::1]:81', 'http://[::1]:81/', true],
    ['[::1]', 'http://[::2:0:0:1]/', false],
  ])('with allow: [%s], %s is allowed: %s', (entry, url, allowed) => {
    const problem = urlProblem(url, { ...lenient, allow: [entry] });
    expect(problem).toEqual(allowed ? undefined : expect.stringContaining('`push.allow`'));
  });

  it('is within an empty allow list never, and is not excused from the other rules by one', () => {
    expect(urlProblem('https://hooks.example.com/', { ...strict, allow: [] })).toContain('`push.allow`');
    expect(urlProblem('http://10.0.0.1/', { ...strict, allow: ['10.0.0.1'] })).toContain('push.allowPrivate');
    expect(urlProblem('http://169.254.0.1/', { ...lenient, allow: ['169.254.0.1'] })).toContain('link-local');
  });
});

describe('an address', () => {
  const reach = (address) =>
    addressProblem(address, lenient) ? 'never' : addressProblem(address, strict) ? 'private' : 'public';

  it.each(
    Object.entries({
      public: ['93.184.216.34', '172.32.0.1', '2606:2800:220:1::1', '::ffff:93.184.216.34', '64:ff9b::5db8:d822'],
      private: [
        '127.0.0.1',
        '172.31.0.1',
        '100.64.0.1',
        '198.18.0.1',
        '::1',
        'fd12::1',
        'fec0::1',
        '2001::1',
        '4000::1',
        '64:ff9b:1::5db8:d822',
      ],
      never: [
        '169.254.0.1',
        '0.1.2.3',
        '224.0.0.1',
        '255.255.255.255',
        '::',
        'fe80::1%eth0',
        'ff02::1',
        'fd00:ec2:0::254',
        '100.100.100.200',
        'a name',
        '',
      ],
    }),
  )('can be %s', (expected, addresses) => {
    for (const address of addresses) expect(reach(address), address).toBe(expected);
  });

  it('is judged by the IPv4 address that it wraps', () => {
    const byte = fc.nat(255);
    const start = fc.oneof(
      fc.constantFrom([169, 254], [127, 0], [10, 1], [192, 168]),
      fc.tuple(fc.integer({ min: 1, max: 255 }), byte),
    );
    fc.assert(
      fc.property(start, byte, byte, ([a, b], c, d) => {
        const hex = `${(a * 256 + b).toString(16)}:${(c * 256 + d).toString(16)}`;
        for (const wrapped of [`::ffff:${hex}`, `::${hex}`, `::ffff:0:${hex}`, `64:ff9b::${hex}`, `2002:${hex}::1`]) {
          expect(reach(wrapped), wrapped).toBe(reach(`${a}.${b}.${c}.${d}`));
        }
      }),
      { seed: 7 },
    );
  });
});
