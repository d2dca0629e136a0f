import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import forge from 'node-forge';
import { cleanUpAfterFile } from './cleanup.js';

/** PEM text for Node's TLS options, and the same in files for a config. */
interface TestCertificate {
  cert: string;
  key: string;
  certFile: string;
  keyFile: string;
}

const DAY_MS = 86_400_000;

function issue(subject: Record<string, string>, extensions: object[], signer?: TestCertificate): TestCertificate {
  const { pki, md } = forge;
  const pair = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const key = pair.privateKey.export({ type: 'pkcs8', format: 'pem' }).toString();
  const names = Object.entries(subject).map(([shortName, value]) => ({ shortName, value }));

  const certificate = pki.createCertificate();
  certificate.publicKey = pki.publicKeyFromPem(pair.publicKey.export({ type: 'spki', format: 'pem' }));
  certificate.serialNumber = `01${randomUUID().replaceAll('-', '')}`;
  certificate.validity = { notBefore: new Date(Date.now() - DAY_MS), notAfter: new Date(Date.now() + 2 * DAY_MS) };
  certificate.setSubject(names);
  const issuer = signer ? pki.certificateFromPem(signer.cert) : certificate;
  certificate.setIssuer(issuer.subject.attributes);
  certificate.setExtensions([
    ...extensions,
    { name: 'subjectKeyIdentifier' },
    { name: 'authorityKeyIdentifier', keyIdentifier: issuer.generateSubjectKeyIdentifier().getBytes() },
  ]);
  certificate.sign(pki.privateKeyFromPem(signer?.key ?? key), md.sha256.create());
  const cert = pki.certificateToPem(certificate).replaceAll('\r', '');

  const folder = mkdtempSync(join(tmpdir(), 'a2a-gateway-certificates-'));
  cleanUpAfterFile(() => rmSync(folder, { recursive: true, force: true }));
  const [keyFile, certFile] = ['key', 'crt'].map((end) => join(folder, `${randomUUID()}.${end}`));
  writeFileSync(keyFile, key);
  writeFileSync(certFile, cert);
  return { cert, key, certFile, keyFile };
}

function altName(text: string) {
  const [kind, value] = text.split(/:(.*)/);
  return kind === 'IP' ? { type: 7, ip: value } : { type: kind === 'DNS' ? 2 : 6, value };
}

/** A fresh certificate authority. Its files last until the test file ends. */
export function testCa(name = 'Test CA') {
  const root = issue({ CN: name }, [
    { name: 'basicConstraints', critical: true, cA: true },
    { name: 'keyUsage', critical: true, keyCertSign: true },
  ]);
  const leaf = (commonName: string, usage: string, altNames: string[]) => {
    const names = altNames.length > 0 ? [{ name: 'subjectAltName', altNames: altNames.map(altName) }] : [];
    return issue({ O: 'Tests', CN: commonName }, [{ name: 'extKeyUsage', [usage]: true }, ...names], root);
  };
  return {
    ca: root.cert,
    caFile: root.certFile,
    server: (altNames = ['DNS:localhost', 'IP:127.0.0.1', 'IP:::1']) => leaf('Test server', 'serverAuth', altNames),
    /** `altNames` as OpenSSL writes them: `DNS:name`, `URI:name`. */
    client: (commonName: string, altNames: string[] = []) => leaf(commonName, 'clientAuth', altNames),
  };
}
