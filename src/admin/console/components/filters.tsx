import { useLayoutEffect, useRef } from 'preact/hooks';
import { ANONYMOUS_NAME } from '../../../model/caller.js';
import { useGateway } from '../live.js';
import { navigate } from '../navigation.js';
import { linkWith, type Query } from '../route.js';

// Each control is bound to the URL's parameter `name`.

const TYPING_PAUSE_MS = 250;

interface FilterProps {
  name: string;
  label: string;
  query: Query;
}

/** What is typed in one visit to the field makes one history entry. */
export function TextFilter({ name, label, query, list }: FilterProps & { list?: string }) {
  const field = useRef<HTMLInputElement>(null);
  const timer = useRef<number | undefined>(undefined);
  const ownEntry = useRef<string | undefined>(undefined);
  const value = query[name] ?? '';

  function cancel() {
    clearTimeout(timer.current);
    timer.current = undefined;
  }
  function apply() {
    if (timer.current === undefined) return;
    cancel();
    const href = linkWith({ [name]: field.current?.value.trim() });
    navigate(href, { replace: ownEntry.current === location.hash });
    ownEntry.current = value === field.current?.value.trim() ? ownEntry.current : location.hash;
  }
  useLayoutEffect(() => {
    if (field.current && field.current.value.trim() !== value) field.current.value = value;
    return cancel;
  }, [value]);

  return (
    <input
      ref={field}
      type="search"
      aria-label={label}
      placeholder={label}
      spellcheck={false}
      list={list}
      onInput={() => {
        cancel();
        timer.current = setTimeout(apply, TYPING_PAUSE_MS);
      }}
      onBlur={() => {
        apply();
        ownEntry.current = undefined;
      }}
    />
  );
}

export function CallerFilter({ query }: { query: Query }) {
  return (
    <>
      <TextFilter name="caller" label="Caller" query={query} list="callers" />
      <datalist id="callers">
        <option value={ANONYMOUS_NAME} />
      </datalist>
    </>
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
      onChange={({ currentTarget }) => navigate(linkWith({ [name]: currentTarget.value }))}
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

export function FlagFilter({ name, label, query }: FilterProps) {
  return (
    <label>
      <input
        type="checkbox"
        checked={query[name] === 'true'}
        onChange={({ currentTarget }) => navigate(linkWith({ [name]: currentTarget.checked ? 'true' : '' }))}
      />
      {label}
    </label>
  );
}

export const RecentFilter = ({ query }: { query: Query }) => (
  <FlagFilter name="recent" label="Last five minutes" query={query} />
);
