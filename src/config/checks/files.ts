import { createPrivateKey, X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { isAbsolute } from 'node:path';
import { digestOf } from '../../model/api-key.js';
import { isObject } from '../../util/json.js';
import { messageOf } from '../../util/logger.js';
import { signingAlgorithm } from '../../util/signing-algorithm.js';
import type { KeyPath, Report } from '../problems.js';
import { at, entriesOf } from '../raw.js';
import { apiKey, MIN_KEY_LENGTH } from '../schemas/consumer.js';
import type { ConsumerSettings, Settings } from '../settings.js';
import { clientPaths } from './callers.js';

/** What a file must hold. `accepts` may throw instead of answering no. */
interface FileKind {
  readonly wanted: string;
  accepts(text: string): unknown;
}

const CERTIFICATE: FileKind = { wanted: 'a PEM certificate', accepts: (text) => new X509Certificate(text) };
const PRIVATE_KEY: FileKind = { wanted: 'a PEM private key with no passphrase', accepts: privateKeyOf };
const SIGNING_KEY: FileKind = {
  wanted: 'a private key, as PEM with no passphrase or as a JWK',
  accepts: (text) => (text.trimStart().startsWith('{') ? JSON.parse(text).d : privateKeyOf(text)),
};
const CARD: FileKind = { wanted: 'an agent card in JSON', accepts: (text) => isObject(JSON.parse(text)) };
const KEY_SET: FileKind = { wanted: 'a JWKS: {"keys": [...]}', accepts: (text) => JSON.parse(text).keys.length > 0 };
const TOKEN: FileKind = { wanted: 'a token on one line', accepts: (text) => /^[!-~]+$/.test(text.trim()) };
const CLIENT_KEY: FileKind = {
  wanted: 'a PEM private key with no passphrase: RSA of 2048 bits or more, P-256, P-384, P-521 or Ed25519',
  accepts: (text) => signingAlgorithm(privateKeyOf(text)),
};

const API_KEY: FileKind = {
  wanted: `an API key of ${MIN_KEY_LENGTH} characters or more, or sha256: and its 64 hex digits, on one line`,
  accepts: (text) => apiKey.parse(text),
};

const KUBECONFIG: FileKind = { wanted: 'a kubeconfig', accepts: (text) => /\bclusters\b/.test(text) };

const GATEWAY_FILES: readonly [KeyPath, FileKind][] = [
  [['tls', 'cert'], CERTIFICATE],
  [['tls', 'key'], PRIVATE_KEY],
  [['tls', 'clientCa'], CERTIFICATE],
  [['store', 'ca'], CERTIFICATE],
  [['cardSigning', 'key'], SIGNING_KEY],
  [['discovery', 'kubernetes', 'kubeconfig'], KUBECONFIG],
];
const AGENT_FILES: readonly [KeyPath, FileKind][] = [
  [['tls', 'ca'], CERTIFICATE],
  [['tls', 'cert'], CERTIFICATE],
  [['tls', 'key'], PRIVATE_KEY],
  [['card', 'file'], CARD],
  [['card', 'trustedKeys'], KEY_SET],
];
const ISSUER_FILES: readonly [KeyPath, FileKind][] = [
  [['jwksFile'], KEY_SET],
  [['ca'], CERTIFICATE],
  [['tokenFile'], TOKEN],
];
const CLIENT_FILES: readonly [KeyPath, FileKind][] = [
  [['clientKey'], CLIENT_KEY],
  [['clientCertificate'], CERTIFICATE],
];

/** Every certificate, key and card file that the settings name. A token is read at each use, and needs no reload. */
export function filesOf(settings: Settings): string[] {
  return [...new Set(namedFiles(settings).flatMap(({ file, kind }) => (kind === TOKEN ? [] : file)))];
}

export function checkFiles(config: unknown, report: Report): void {
  // A file named in `defaults` is read once, not once for each agent.
  const verdicts = new Map<string, string | undefined>();
  const check = (path: KeyPath, subject: string, problemOf: () => string | undefined) => {
    if (!verdicts.has(subject)) verdicts.set(subject, problemOf());
    const problem = verdicts.get(subject);
    if (problem) report(path, problem);
  };
  for (const { path, file, kind } of namedFiles(config)) {
    check(path, kind.wanted + file, () => fileProblem(file, kind));
    const beside = (key: string) => at(config, ...path.slice(0, -1), key);
    const cert = kind === PRIVATE_KEY ? beside('cert') : kind === CLIENT_KEY && beside('clientCertificate');
    if (typeof cert === 'string') check(path, cert + file, () => pairProblem(cert, file));
  }
}

/** Puts each key file's content beside its name, both in the config as typed and in the parsed one. */
export function readKeyFiles(config: unknown, parsed: unknown, report: Report): void {
  for (const path of keyFileEntries(config)) {
    const file = String(at(config, ...path, 'file'));
    const key = attempt(() => apiKey.parse(read(file)));
    if (!key) report([...path, 'file'], fileProblem(file, API_KEY) ?? 'changed while it was read; save it again');
    else for (const root of [config, parsed]) Object.assign(at(root, ...path) ?? {}, { key });
  }
}

/** Those of these consumers with a key that its file no longer holds, without that key. */
export function withoutLostKeys(consumers: Settings['consumers']): Settings['consumers'] {
  const isHeld = (entry: ConsumerSettings['apiKeys'][number]) => {
    if (typeof entry === 'string' || entry.file === undefined) return true;
    const { file, key = '' } = entry;
    return attempt(() => digestOf(apiKey.parse(read(file)))) === digestOf(key);
  };
  const changed = Object.entries(consumers).flatMap(([name, consumer]) => {
    const apiKeys = consumer.apiKeys.filter(isHeld);
    return apiKeys.length < consumer.apiKeys.length ? [[name, { ...consumer, apiKeys }]] : [];
  });
  return Object.fromEntries(changed);
}

function keyFileEntries(config: unknown): KeyPath[] {
  return entriesOf(at(config, 'consumers')).flatMap(([name, consumer]) =>
    [at(consumer, 'apiKeys')]
      .flat()
      .flatMap((entry, index) =>
        typeof at(entry, 'file') === 'string' ? [['consumers', name, 'apiKeys', index]] : [],
      ),
  );
}

function namedFiles(config: unknown): { path: KeyPath; file: string; kind: FileKind }[] {
  const entries = (section: string) => entriesOf(at(config, section)).map(([name]) => [section, name]);
  const under = (parents: KeyPath[], files: typeof AGENT_FILES) =>
    parents.flatMap((parent) => files.map(([path, kind]): [KeyPath, FileKind] => [[...parent, ...path], kind]));
  return [
    ...GATEWAY_FILES,
    ...under(entries('agents'), AGENT_FILES),
    ...under(entries('issuers'), ISSUER_FILES),
    ...under(clientPaths(config), CLIENT_FILES),
    ...under(keyFileEntries(config), [[['file'], API_KEY]]),
  ].flatMap(([path, kind]) => {
    const file = at(config, ...path);
    return typeof file === 'string' && isAbsolute(file) ? [{ path, file, kind }] : [];
  });
}

function fileProblem(file: string, kind: FileKind): string | undefined {
  if (/-----BEGIN|[{\n]|[\w+]{60}/.test(file) && !attempt(() => read(file))) {
    return "takes the path of a file, not the file's content; save it to a file and name that";
  }
  try {
    const text = read(file);
    return attempt(() => kind.accepts(text)) ? undefined : `${file} cannot be used; it must hold ${kind.wanted}`;
  } catch (error) {
    const cause = messageOf(error).split(',')[0];
    return `${file} cannot be read (${cause}); a relative path starts at the config file's folder`;
  }
}

function pairProblem(cert: string, key: string): string | undefined {
  const matches = attempt(() => new X509Certificate(read(cert)).checkPrivateKey(privateKeyOf(read(key))));
  return matches === false ? 'is not the key of the certificate beside it; name a matching pair' : undefined;
}

function privateKeyOf(pem: string) {
  // With no passphrase at all, OpenSSL may ask for one on the terminal.
  return createPrivateKey({ key: pem, passphrase: '' });
}

function read(file: string): string {
  return new TextDecoder().decode(readFileSync(file));
}

function attempt(action: () => unknown): unknown {
  try {
    return action();
  } catch {
    return undefined;
  }
}
