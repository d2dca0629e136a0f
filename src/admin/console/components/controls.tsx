import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import { useGateway } from '../live.js';
import { Icon } from './icon.js';

function CopyButton({ text, label }: { text: string; label: string }) {
  const [copied, setCopied] = useState(false);
  // Browsers give the clipboard only to pages on HTTPS or loopback.
  if (!isSecureContext) return null;
  async function copy() {
    await navigator.clipboard.writeText(text);
    setCopied(true);
    setTimeout(setCopied, 1_500, false);
  }
  return (
    <button type="button" class="plain" title={copied ? 'Copied' : label} onClick={copy}>
      <Icon name={copied ? 'check' : 'copy'} />
    </button>
  );
}

export function Snippet({ text, label }: { text: string; label: string }) {
  return (
    <div class="snippet">
      <code>{text}</code>
      <CopyButton text={text} label={label} />
    </div>
  );
}

/** A link if `admin.traceUrl` is set, else the id to look up. */
export function TraceLink({ id, children }: { id: string; children?: ComponentChildren }) {
  const { traceUrl } = useGateway();
  if (!traceUrl) return children ? null : <code>{id}</code>;
  return (
    <a href={traceUrl.replaceAll('{traceId}', encodeURIComponent(id))} target="_blank" rel="noreferrer">
      {children ?? <code>{id}</code>} <Icon name="external" />
    </a>
  );
}
