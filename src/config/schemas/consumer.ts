import { z } from 'zod';
import { filePath, scopes, secret, text, textAs } from '../values.js';

export const MIN_KEY_LENGTH = 16;

export const apiKey = secret
  .refine(
    (key) => !/^sha256:/i.test(key) || /^sha256:[\da-fA-F]{64}$/.test(key),
    'write a hashed key as sha256: and 64 hex digits; `a2a-gateway keys new` prints one',
  )
  .refine(
    (key) => key === '' || /^sha256:/i.test(key) || [...key].length >= MIN_KEY_LENGTH,
    `has under ${MIN_KEY_LENGTH} characters, so it can be guessed; make one with \`a2a-gateway keys new\``,
  );

// A time with no offset would be another moment on each gateway.
const isoMoment = z.union([z.iso.date(), z.iso.datetime({ offset: true })]);

/** Epoch milliseconds. */
const moment = textAs((text, refuse) =>
  isoMoment.safeParse(text).success
    ? Date.parse(text)
    : refuse('write a date such as 2027-03-01, or a time with its offset such as 2027-03-01T17:00:00Z'),
);

const keyEntry = z
  .strictObject({
    key: apiKey.optional().describe('The key, plain or as sha256:<hex>.'),
    file: filePath.optional().describe('A file that holds the key, in place of `key`.'),
    expires: moment.optional().describe('When the key stops working. A date alone means 00:00 UTC.'),
    disabled: z.boolean().default(false).describe('Refuse this key.'),
  })
  .refine(({ key, file }) => (key === undefined) !== (file === undefined), 'write exactly one of key and file');

const certificate = text.regex(
  /^(?:(?:CN=|DNS:|URI:).+|sha256:(?:[\da-fA-F]{2}:?){32})$/,
  'write CN=name, DNS:name, URI:name, or sha256: and the 64 hex digits of a fingerprint',
);

export const consumerSchema = z.strictObject({
  apiKeys: z
    .array(z.union([apiKey, keyEntry], 'write a key, or a mapping such as { key: KEY, expires: 2027-03-01 }'))
    .prefault([])
    .describe("Plain or sha256:<hex>. Each is also the consumer's Basic password."),
  certificates: z
    .array(certificate)
    .prefault([])
    .describe('Client certificates: CN=name, DNS:name, URI:name or sha256:<fingerprint>.'),
  scopes: scopes.prefault([]).describe('The scopes that this consumer holds.'),
  groups: z
    .array(text.regex(/^[^:]*$/, 'cannot hold ":", which marks the group of an issuer; choose another name'))
    .prefault([])
    .describe('The groups that this consumer is in.'),
  team: text.optional().describe('The team that this consumer belongs to.'),
  disabled: z.boolean().default(false).describe("Refuse all of this consumer's keys and certificates."),
});
