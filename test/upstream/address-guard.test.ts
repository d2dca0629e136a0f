import { expect, test } from 'vitest';
import { guardedConnector } from '../../src/upstream/connections/address-guard.js';
import { resolving } from '../support/dns.js';

/** What the guard lets a connector dial, or why not. The connector is a stand-in that opens nothing. */
function dial(source, hostname, port, host = hostname) {
  const connect = guardedConnector(
    { id: 't.yaml', kind: 'file', ports: [9464], ...source },
    ({ lookup }) =>
      (to, done) => {
        if (!to.hostname.endsWith('.test')) return done(null, to.hostname);
        lookup(to.hostname, { all: true }, (error, found) => done(error, found[0]?.address));
      },
  );
  return new Promise((resolve) =>
    connect({ protocol: 'http:', host: `${host}:${port}`, hostname, port }, (error, to) =>
      resolve(error?.message ?? to),
    ),
  );
}

test.each(['169.254.7.7', '::ffff:a9fe:707', 'fe80::7%eth0', '64:ff9b::a9fe:707'])(
  '%s is never dialled',
  async (address) => {
    resolving({ 'mixed.test': ['192.0.2.1', address] });
    const listed = { hosts: ['mixed.test', '0.0.0.0/0', '::/0'] };
    for (const name of [address, 'mixed.test']) expect(await dial(listed, name, '80')).toContain('link-local');
  },
);

test.each(['127.0.0.9', '0.0.0.0', '::1', '::ffff:127.0.0.1'])(
  "%s is refused on the gateway's ports alone",
  async (address) => {
    resolving({ 'self.test': [address] });
    for (const name of [address, 'self.test']) {
      expect(await dial({}, name, '9464')).toContain('own listeners');
      expect(await dial({}, name, '9000')).toBe(address);
    }
  },
);

test('allowHosts admits by name or by address', async () => {
  resolving({ 'a.teams.test': ['198.51.100.1'], 'in.test': ['192.0.2.1'], 'out.test': ['192.0.2.1', '198.51.100.1'] });
  const source = { hosts: ['*.teams.test', '192.0.2.0/24'] };
  expect(await dial(source, 'a.teams.test', '80')).toBe('198.51.100.1');
  expect(await dial(source, '198.51.100.1', '80', 'a.teams.test')).toBe('198.51.100.1');
  expect(await dial(source, 'in.test', '80')).toBe('192.0.2.1');
  for (const name of ['out.test', '198.51.100.1'])
    expect(await dial(source, name, '80')).toContain('sources.allowHosts');
});
