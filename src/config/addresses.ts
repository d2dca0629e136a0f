import { isIP } from 'node:net';
import { domainToASCII } from 'node:url';
import { z } from 'zod';
import { withoutTrailingSlash } from '../util/url.js';
import { textAs } from './values.js';

function urlOf(text: string, schemes = /^https?:\/\/[^/]/i): URL | null {
  return schemes.test(text) && !/\s/.test(text) ? URL.parse(text) : null;
}

function checkedUrl(problemOf: (url: URL) => string | false) {
  return textAs((text, refuse) => {
    const url = urlOf(text);
    if (!url) return refuse('write a URL that starts with http:// or https://, with no spaces');
    const problem = problemOf(url);
    return problem ? refuse(problem) : text;
  });
}

export const isHttpUrl = (text: string) => urlOf(text) !== null;

const hasUser = (url: URL) => url.username !== '' || url.password !== '';

export const httpUrl = checkedUrl(
  (url) => hasUser(url) && 'remove the user and password from the URL; they are not sent',
);

export const agentUrl = checkedUrl(
  (url) => hasUser(url) && 'remove the user and password from the URL, and send them with upstreamAuth.headers',
);

/** A URL to which the gateway appends its own paths. */
export const rootUrl = checkedUrl(
  (url) => (hasUser(url) || /[?#]/.test(url.href)) && 'write only the scheme, host, port and path',
).transform(withoutTrailingSlash);

export const pathOrUrl = textAs((text, refuse) => {
  const url = urlOf(text);
  if (url ? !hasUser(url) : /^(?![a-z][\w+.-]*:|\/\/)\S+$/i.test(text)) return text;
  return refuse('write a path such as /a2a, or an http(s) URL with no user or password');
});

export const redisUrl = textAs((text, refuse) =>
  urlOf(text, /^rediss?:\/\/[^/]/)?.pathname.match(/^(\/\d*)?$/)
    ? text
    : refuse('write redis://[user:password@]host[:port][/db], or rediss:// for TLS; percent-encode the password'),
);

export const listenAddress = textAs((text, refuse) => {
  const [, ipv6, host, port] = /^(?:\[([\da-f:.]+)\]|([\w.-]+)):(\d+)$/i.exec(text) ?? [];
  if (port && Number(port) < 65_536) return { host: ipv6 ?? host ?? '', port: Number(port) };
  return refuse('write HOST:PORT, such as 127.0.0.1:8080, 0.0.0.0:8080 or "[::1]:8080"');
});

export const publicAddress = listenAddress.refine(
  ({ host, port }) => port > 0 && host !== '0.0.0.0' && host !== '::',
  'write the HOST:PORT that clients dial, such as grpc.example.com:443',
);

export const grpcAddress = textAs((text, refuse) => {
  const [, scheme, host, port] = /^((?:https?|grpcs?):\/\/)?(\[[\da-f:.]+\]|[\w.-]*)(?::(\d+))?\/?$/i.exec(text) ?? [];
  if (port ? Number(port) > 0 && Number(port) < 65_536 : scheme && host) return text;
  return refuse('write HOST:PORT, or ":PORT" for each replica\'s own host; put grpcs:// before it for TLS');
});

/** As it appears in a Host header: lower case, and in Punycode. Empty when it is not a host name. */
export function hostNameOf(text: string): string {
  const name = /[/:?#@\\]/.test(text) ? '' : domainToASCII(text.trim()).replace(/\.$/, '');
  return /^[\w-]+(\.[\w-]+)*$/.test(name) ? name : '';
}

export const hostName = textAs(
  (text, refuse) =>
    hostNameOf(text) || refuse('write a host name alone, such as weather.example.com: no scheme or port'),
);

export const webhookHost = textAs((text, refuse) => {
  const host = text.replace(/^\*\./, '').replace(/:\d+$/, '');
  if (hostNameOf(host) || isIP(text) || isIP(host.replace(/^\[(.*)\]$/, '$1'))) return text;
  return refuse('write a host such as hooks.example.com or *.example.com, with no scheme or path');
});

export const origin = textAs((text, refuse) => {
  if (text === '*') return text;
  const url = text.includes('*') ? null : urlOf(text);
  if (url && url.href === `${url.origin}/`) return url.origin;
  return refuse('write an origin such as https://app.example.com, with no path, or "*" alone');
});

function isAddressOrRange(text: string): boolean {
  const [, address = '', bits = 0] = /^([^/]+)(?:\/(\d+))?$/.exec(text) ?? [];
  return isIP(address) !== 0 && Number(bits) <= (isIP(address) === 4 ? 32 : 128);
}

export const proxyRange = textAs((text, refuse) => {
  if (!isAddressOrRange(text)) return refuse('write an address or a CIDR range, such as 10.0.0.0/8');
  return /\/0+$/.test(text) ? refuse("would let anyone forge their address; name your proxies' own range") : text;
});

/** As a label of a `hostPattern`, it stands for the name of the included file. */
export const FILE_NAME = '{file}';

export const hostPattern = textAs((text, refuse) => {
  if (isAddressOrRange(text)) return text;
  const labels = text.replace(/^\*\./, '').split('.');
  const nth = labels.indexOf(FILE_NAME);
  const checked = hostNameOf(labels.map((label, at) => (at === nth ? 'file' : label)).join('.'));
  const name = checked
    .split('.')
    .map((label, at) => (at === nth ? FILE_NAME : label))
    .join('.');
  if (checked && !isIP(checked)) return text.startsWith('*.') ? `*.${name}` : name;
  return refuse(
    'write a host name, a pattern such as *.{file}.svc.cluster.local, an address or a CIDR range, with no port',
  );
});

export const traceUrl = z
  .string()
  .trim()
  .refine(
    (text) => /^https?:\/\//i.test(text) && text.includes('{traceId}'),
    'write an http(s) URL with {traceId} in it, such as "http://localhost:16686/trace/{traceId}"',
  );
