// A guardrail that redacts secrets with secretlint. Run `node examples/guardrail.js [PORT]`; see docs/guardrails.md.
import { json } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { isDeepStrictEqual } from 'node:util';
import { lintSource } from '@secretlint/core';
import { secretLintProfiler } from '@secretlint/profiler';
import { rules } from '@secretlint/secretlint-rule-preset-recommend';
import { listen } from './servers.js';

// secretlint would keep the timings of every check for as long as the process runs.
secretLintProfiler.mark = () => {};

// Without the rule that lets a comment in the text switch the others off.
const config = {
  rules: rules.filter(({ meta }) => !meta.id.endsWith('filter-comments')).map((rule) => ({ id: rule.meta.id, rule })),
};

async function redactText(content) {
  const source = { content, filePath: 'part.txt', ext: '.txt', contentType: 'text' };
  const { messages } = await lintSource({ source, options: { config, noPhysicFilePath: true } });
  let [redacted, at] = ['', 0];
  for (const [start, end] of messages.map(({ range }) => range).sort(([a], [b]) => a - b)) {
    if (start >= at) redacted += `${content.slice(at, start)}[redacted]`;
    at = Math.max(at, end);
  }
  return redacted + content.slice(at);
}

/** Every string of a JSON value, keys included. */
async function redact(value) {
  if (typeof value === 'string') return redactText(value);
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return Promise.all(value.map(redact));
  return Object.fromEntries(await Promise.all(Object.entries(value).map(redact)));
}

/** A file is read byte by byte, since a chunk of it may begin or end inside a character. */
async function redactPart(given) {
  const part = await redact(given);
  if (!part.raw) return part;
  const bytes = Buffer.from(part.raw, 'base64').toString('latin1');
  const redacted = await redactText(bytes);
  return redacted === bytes ? part : { ...part, raw: Buffer.from(redacted, 'latin1').toString('base64') };
}

async function check({ parts }) {
  const redacted = await Promise.all(parts.map(redactPart));
  return isDeepStrictEqual(redacted, parts) ? { action: 'pass' } : { action: 'replace', parts: redacted };
}

export function startGuardrail(port) {
  const answer = async (request, response) => {
    try {
      const body = JSON.stringify(await check(await json(request)));
      response.writeHead(200, { 'content-type': 'application/json' }).end(body);
    } catch {
      response.writeHead(400).end();
    }
  };
  return listen(answer, { port });
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const { url } = await startGuardrail(Number(process.argv[2] ?? 7000));
  console.log(`The guardrail is at ${url}/check`);
}
