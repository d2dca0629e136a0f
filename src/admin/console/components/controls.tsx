import type { ComponentChildren } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { useGateway } from '../live.js';
import { linkWith, type Query } from '../route.js';
import { Icon } from './icon.js';

const TYPING_PAUSE_MS = 250;

interface FilterProps {
  name: string;
  label: string;
  query: Query;
}

/** A text field bound to the URL's parameter `name`. */
export function TextFilter({ name, label, query }: FilterProps) {
  const field = useRef<HTMLInputElement>(null);
  const timer = useRef<number | undefined>(undefined);
  const value = query[name] ?? '';
  useEffect(() => {
    const isTyping = timer.current !== undefined;
    if (field.current && !isTyping && field.current.value.trim() !== value) field.current.value = value;
  }, [value]);
  useEffect(() => () => clearTimeout(timer.current), []);

  function apply() {
    timer.current = undefined;
    location.replace(linkWith({ [name]: field.current?.value.trim() }));
  }
  return (
    <input
      ref={field}
      type="search"
      aria-label={label}
      placeholder={label}
      spellcheck={false}
      onInput={() => {
        clearTimeout(timer.current);
        timer.current = setTimeout(apply, TYPING_PAUSE_MS);
      }}
    />
  );
}

type Choices = readonly (readonly [value: string, label: string])[];

/** The choice with the empty value is the default. */
export function ChoiceFilter({ name, label, query, choices }: FilterProps & { choices: Choices }) {
  const value = query[name] ?? '';
  const all = choices.some(([known]) => known === value) ? choices : [...choices, [value, value]];
  return (
    <select
      aria-label={label}
      value={value}
      onChange={({ currentTarget }) => location.assign(linkWith({ [name]: currentTarget.value }))}
    >
      {all.map(([choice, text]) => (
        <option key={choice} value={choice}>
          {text}
        </option>
      ))}
    </select>
  );
}

export function AgentFilter({ query }: { query: Query }) {
  const choices = useGateway().agents.map((name) => [name, name] as const);
  return <ChoiceFilter name="agent" label="Agent" query={query} choices={[['', 'All agents'], ...choices]} />;
}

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
