import { expect, test } from 'vitest';
import { cardServer, legacyCard, startCards } from './support.js';

test('an endpoint outside the standard fields is warned of, and the addresses of others are not', async () => {
  const agent = await cardServer(
    legacyCard({
      interfaces: [{ type: 'jsonrpc', baseUrl: 'https://agent.example.com/a2a' }],
      'x-vendor': { serviceEndpoint: 'http://localhost:9999', homepage: 'https://example.com/' },
      documentationUrl: 'https://agent.example.com/docs',
      provider: { organization: 'Acme', url: 'https://example.com/' },
    }),
  );
  const { seen } = await startCards({ url: agent.url });
  expect(seen.logs.map(({ msg }) => msg)).toEqual([
    expect.stringContaining('address in interfaces.0.baseUrl, x-vendor.serviceEndpoint. '),
  ]);
});

test('a card within the size limit is refused if its tree would be huge', async () => {
  const agent = await cardServer(legacyCard({ vendor: Array(100_000).fill({}) }));
  const { report } = await startCards({ url: agent.url });
  expect(report.error.message).toContain('more than 100000 keys and values');
});
