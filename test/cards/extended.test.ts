import { expect, test } from 'vitest';
import { DIALECTS } from '../../src/a2a/dialects.js';
import { Losses } from '../../src/a2a/translate/losses.js';
import { BASE, fileOf, modernCard, startCards } from './support.js';

test('an extended card has the same limit on values whether or not it is translated', async () => {
  const { publisher } = await startCards({ card: { file: fileOf(modernCard()) } });
  const card = modernCard({ padding: Array(100_000).fill(0) });
  const refusal = { reason: 'AGENT_REPLY_UNUSABLE', detail: 'it has more than 100000 keys and values' };
  const bytes = Buffer.from(JSON.stringify(card));
  await expect(publisher.rewriteExtended(bytes, DIALECTS.rest['1.0'], BASE)).rejects.toMatchObject(refusal);
  const translating = publisher.translateExtended(card, DIALECTS.jsonrpc['0.3'], BASE, new Losses());
  await expect(translating.then(() => 'accepted')).rejects.toMatchObject(refusal);
});
